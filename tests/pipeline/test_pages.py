import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from helpers import evaluate_result, render_page
from wildtext import Pipeline
from wildtext.evaluation.detection import ImageEvaluation, to_annotations
from wildtext.evaluation.lines import evaluate_whole_lines
from wildtext.structures.annotations import Annotation

PAGES = Path(__file__).with_name("pages")


def compute_named_line_recall(name, pipeline):
    """Return the fraction of a page's lines that a region of the right script contains whole."""
    lines = json.loads((PAGES / f"{name}.json").read_text())["lines"]
    regions = pipeline(PAGES / f"{name}.png").regions
    images = [
        ImageEvaluation(
            [Annotation(np.array(line["polygon"])) for line in lines if line["script"] == script],
            to_annotations(region for region in regions if region.script == script),
        )
        for script in {line["script"] for line in lines}
    ]
    return evaluate_whole_lines(images).recall


@pytest.mark.parametrize("name", sorted(path.stem for path in PAGES.glob("*.json")))
def test_pipeline_finds_and_names_whole_lines(pipeline, name):
    assert compute_named_line_recall(name, pipeline) >= 0.95


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_pipeline_finds_whole_lines_at_other_qualities(quality):
    assert compute_named_line_recall("tibetan-pecha-a", Pipeline.load(quality=quality)) == 1


@pytest.mark.parametrize(
    ("name", "word_count"),
    [
        ("a4-300dpi-8pt-45words.png", 45),
        ("short-letter-9pt-30words.pdf", 30),
        ("screen-4k-14px-200words.png", 200),
    ],
)
def test_pipeline_finds_sparse_small_print(pipeline, name, word_count):
    scripts = [region.script for region in pipeline(PAGES / name).regions]
    assert 0.95 * word_count <= scripts.count("latin") <= len(scripts) <= word_count


def test_pipeline_finds_three_words_of_7_pt_on_a3(pipeline):
    page, boxes = render_page((3508, 4961), 29, row_count=1, column_count=3)
    assert evaluate_result(boxes, pipeline(page)).f1 == 1


@pytest.mark.parametrize(("speck_count", "has_rules"), [(800, False), (0, True)])
def test_pipeline_finds_nothing_on_empty_page(pipeline, speck_count, has_rules):
    page = Image.new("L", (1240, 1754), 245)
    draw, rng = ImageDraw.Draw(page), np.random.default_rng(0)
    for center in (rng.random((speck_count, 2)) * page.size).tolist():
        draw.circle(center, rng.uniform(0.5, 2.5), int(rng.integers(120)))
    for y in range(100, 1700, 60) if has_rules else ():
        for x in range(100, 1140, 8):
            draw.line((x, y, x + 2, y), 0, width=2)
    assert pipeline(page).regions == []
