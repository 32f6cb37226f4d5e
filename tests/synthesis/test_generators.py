import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import EXAMPLES, invoke_cli, run_cli
from wildtext import WildtextError
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.geometry import ribbons
from wildtext.geometry.polygons import pairwise_iou, to_geometries
from wildtext.structures.scripts import SCRIPTS
from wildtext.synthesis import layouts
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.generators import GENERATORS
from wildtext.synthesis.page_canvas import PageCanvas
from wildtext.synthesis.pages import PAGE_LAYOUTS, generate_page, render_page
from wildtext.synthesis.text_masks import render_line


@pytest.fixture(scope="module", autouse=True)
def assets():
    """Only missing fonts skip these tests, and not in CI. Any other error fails them."""
    try:
        return SynthesisAssets.load()
    except WildtextError as error:
        is_missing = "no font supports" in str(error) or not shutil.which("fc-list")
        if is_missing and "CI" not in os.environ:
            pytest.skip(str(error))
        raise


@pytest.fixture(scope="module")
def samplers(assets):
    return {sampler.language.code: sampler for sampler in assets.text_samplers}


def compute_covered_fraction(mask):
    """Return the fraction of a mask's coverage that lies inside its annotations."""
    is_inside = np.zeros_like(mask.coverage)
    for annotation in mask.to_annotations():
        cv2.fillPoly(is_inside, [annotation.polygon.round().astype(np.int32)], 1)
    return (mask.coverage * is_inside).sum() / mask.coverage.sum()


@pytest.mark.parametrize("seed", range(25))
def test_render_sign_annotates_all_of_its_text(assets, seed):
    assert compute_covered_fraction(layouts.render_sign(assets, np.random.default_rng(seed))) > 0.97


def test_column_annotation_gives_a_ribbon_along_the_column(samplers):
    font, _ = samplers["zh-cn"].sample_texts(1, np.random.default_rng(0))
    mask = render_line(["山川门口天水"], font, "chinese", gap_em=0, vertical=True)
    (column,) = mask.to_annotations()
    ribbon = ribbons.from_polygon(column.polygon, 5)
    assert ribbons.compute_length(ribbon) > 5 * ribbons.compute_height(ribbon)
    fitted, annotated = (
        to_geometries([ribbons.to_polygons(ribbon)]),
        to_geometries([column.polygon]),
    )
    assert pairwise_iou(fitted, annotated).item() > 0.99


def test_font_reports_missing_glyphs(samplers):
    font = samplers["bo"].font_collections[0][0][0]
    assert (font.has_glyphs("བོད"), font.has_glyphs("བོད한")) == (True, False)


def test_assets_error_names_the_font_packages():
    with pytest.raises(WildtextError, match="bo, ko: install fonts-monlam fonts-noto-cjk"):
        SynthesisAssets.load(["bo", "ko"], system_fonts=False)


def test_text_sampler_uses_real_text_except_with_missing_glyphs(tmp_path, samplers):
    font, _ = samplers["zh-cn"].sample_texts(1, np.random.default_rng(0))
    missing = next(c for c in map(chr, range(0x9FFF, 0x4E00, -1)) if not font.has_glyphs(c))
    words = [f"{first}{second}" for first in "山川门口天水火" for second in "店市区"]
    (tmp_path / "words.txt").write_text("\t9\r".join(words + [f"山{missing}"] * 10), "utf-8-sig")
    assets = SynthesisAssets.load(["zh-cn"], [Path(font.path)], [tmp_path], system_fonts=False)
    (sampler,) = assets.text_samplers
    used_font, texts = sampler.sample_texts(200, np.random.default_rng(0))
    assert used_font.path == font.path
    assert f"山{missing}" in sampler.phrases
    assert len(set(texts) & set(words)) > 10
    assert missing not in "".join(texts)


@pytest.mark.parametrize("kind", GENERATORS)
def test_generator_depends_only_on_seed_and_index(assets, kind):
    first, repeated, other = (GENERATORS[kind].generate(assets, seed, 3) for seed in (0, 0, 1))
    assert first.image == repeated.image != other.image


@pytest.mark.parametrize("name", PAGE_LAYOUTS)
def test_page_layout_annotates_its_script_inside_the_page(assets, name):
    layout, scripts = PAGE_LAYOUTS[name], set()
    for seed in range(2):
        pixels, annotations = render_page(assets, np.random.default_rng(seed), layout)
        scripts |= {annotation.script for annotation in annotations}
        for annotation in annotations:
            assert annotation.polygon.shape == (4, 2)
            assert ((annotation.polygon >= 0) & (annotation.polygon <= pixels.shape[1::-1])).all()
    assert bool(scripts) == (name not in ("empty", "ruled"))
    assert layout.required_script in (None, *scripts)


def test_page_layout_annotates_all_text_and_no_rule(samplers):
    by_script = {sampler.language.script: sampler for sampler in samplers.values()}
    text, rules = PageCanvas(600, 300), PageCanvas(600, 300)
    PAGE_LAYOUTS["spaced-labels"].fill(text, by_script, 20, np.random.default_rng(0))
    PAGE_LAYOUTS["ruled"].fill(rules, by_script, 20, np.random.default_rng(0))
    assert compute_covered_fraction(text.to_mask()) > 0.99
    assert compute_covered_fraction(rules.to_mask()) == 0


def test_generate_page_uses_only_the_selected_languages(samplers):
    assets = SynthesisAssets([samplers["ko"]], [], [])
    pages = [generate_page(assets, 0, index) for index in range(8)]
    assert {annotation.script for page in pages for annotation in page.annotations} == {"other"}


def test_synth_gives_the_same_crops_on_ray_and_in_process(tmp_path):
    arguments = "synth", "crops", "--count", 202, "--val-share", 0
    invoke_cli(*arguments, "--out", tmp_path / "local", check=True)
    run_cli(*arguments, "--out", tmp_path / "ray", "--workers", 1, check=True)
    local, on_ray = (
        list(ShardedDataset.open(tmp_path / name).read_samples("train"))
        for name in ("local", "ray")
    )
    assert [sample.image for sample in local] == [sample.image for sample in on_ray]
    assert {sample.annotations[0].script for sample in local} == set(SCRIPTS)


@pytest.mark.parametrize("is_sharded", [True, False])
def test_synth_composites_every_script_into_backgrounds(tmp_path, is_sharded):
    backgrounds = tmp_path / "backgrounds" if is_sharded else EXAMPLES
    if is_sharded:
        invoke_cli("prepare", "text-free", EXAMPLES, "--out", backgrounds, "--val-share", 0)
    arguments = "--count", 8, "--backgrounds", backgrounds, "--out", tmp_path / "scenes"
    invoke_cli("synth", "scenes", *arguments, check=True)
    samples = ShardedDataset.open(tmp_path / "scenes").read_samples("train")
    scripts = {annotation.script for sample in samples for annotation in sample.annotations}
    assert scripts == {"tibetan", "chinese", "latin", "other"}
