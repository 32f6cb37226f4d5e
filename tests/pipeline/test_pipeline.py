import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw, ImageFont

from helpers import EXAMPLES, encode_image, evaluate_result, render_page
from wildtext import ImageError, Pipeline, Region, WildtextError
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY
from wildtext.geometry import ribbons
from wildtext.geometry.polygons import make_rectangle
from wildtext.pipeline.stages import DetectedImage
from wildtext.structures.detections import Detections

SHOPFRONT = EXAMPLES / "shopfront.jpg"


def count_scripts(result):
    return Counter(region.script for region in result.regions)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shopfront.jpg", {"tibetan": 1, "chinese": 2, "latin": 4}),
        ("road_sign.jpg", {"tibetan": 1, "chinese": 1, "latin": 3}),
        ("badge.jpg", {"latin": 3}),
    ],
)
@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
def test_pipeline_labels_examples(name, expected, quality):
    assert count_scripts(Pipeline.load(quality=quality)(EXAMPLES / name)) == expected


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_pipeline_handles_dense_and_blank_pages_at_other_qualities(quality):
    pipeline = Pipeline.load(quality=quality)
    page, boxes = render_page((1700, 2200), 28, row_count=40, column_count=13)
    assert evaluate_result(boxes, pipeline(page)).f1 > 0.98
    for size in (1, 1), (4000, 2), (640, 480):
        assert pipeline(Image.new("RGB", size)).regions == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("quality", "high"),
        ("threshold", 1.5),
        ("dpi", 0),
        ("max_megapixels", np.inf),
        ("tile_megapixels", -1),
    ],
)
def test_load_rejects_invalid_option(name, value):
    with pytest.raises(WildtextError, match=f"{name}: .* got {value!r}"):
        Pipeline.load(**{name: value})


def test_pipeline_fits_curved_polygon(pipeline):
    geometries = [
        shapely.Polygon(region.polygon) for region in pipeline(EXAMPLES / "badge.jpg").regions
    ]
    arch = min(geometries, key=lambda geometry: geometry.bounds[1])
    assert arch.area < 0.8 * arch.convex_hull.area


def test_pipeline_accepts_every_source_type(pipeline):
    image = Image.open(SHOPFRONT)
    expected = pipeline(SHOPFRONT)
    for source in (str(SHOPFRONT), SHOPFRONT.read_bytes(), image, np.asarray(image)):
        assert pipeline(source) == expected
    with SHOPFRONT.open("rb") as file:
        assert pipeline(file) == expected
        assert not file.closed


def test_batch_is_independent_of_order(pipeline):
    images = [*sorted(EXAMPLES.glob("*.jpg")), Image.new("RGB", (30, 900))]
    results = pipeline.batch(images)
    assert [len(result.regions) for result in results] == [3, 5, 7, 0]
    assert pipeline.batch(images[::-1]) == results[::-1]
    assert pipeline.batch([]) == []


def test_pipeline_returns_full_resolution_coordinates(pipeline):
    large = pipeline(encode_image(Image.open(SHOPFRONT).resize((6000, 4500)), "JPEG"))
    expected = [5 * np.array(region.polygon) for region in pipeline(SHOPFRONT).regions]
    assert (large.width, large.height, evaluate_result(expected, large).f1) == (6000, 4500, 1)


def test_extract_crops_decodes_again_for_small_text(pipeline):
    image = pipeline.decoder(encode_image(Image.open(SHOPFRONT).resize((6000, 4500)), "JPEG"))
    assert image.get_pixels(0).shape[1] < 3000
    pipeline.classifier.extract_crops(image, ribbons.from_box((0, 0, 200, 40), 5)[None])
    assert image.get_pixels(0).shape[1] == 3000


def test_pipeline_clips_truncated_text(pipeline):
    result = pipeline(Image.open(SHOPFRONT).crop((450, 130, 800, 420)))
    assert result.regions
    for region in result.regions:
        assert shapely.Polygon(region.polygon).is_valid
        assert shapely.box(0, 0, 350, 290).covers(shapely.Polygon(region.polygon))


@pytest.mark.parametrize(
    ("size", "font_size"), [((1700, 2200), 28), ((2480, 3508), 42), ((1000, 1300), 16)]
)
def test_pipeline_finds_every_word_of_dense_page(pipeline, size, font_size):
    page, boxes = render_page(size, font_size, row_count=40, column_count=13)
    result = pipeline(page)
    assert evaluate_result(boxes, result).recall == 1
    assert evaluate_result(boxes, result).precision > 0.99
    assert count_scripts(result)["latin"] > 0.98 * len(boxes)


@pytest.mark.parametrize("background", [Image.new("RGB", (1, 1), "white"), Image.open(SHOPFRONT)])
def test_pipeline_finds_small_text_block(pipeline, background):
    block, boxes = render_page((900, 480), 16, row_count=16, column_count=12)
    image = background.resize((2400, 1800))
    image.paste(block)
    assert evaluate_result(boxes, pipeline(image)).recall > 0.98


@pytest.mark.parametrize(("font_size", "lowered"), [(16, True), (60, False)])
def test_penalty_lowers_only_small_text(pipeline, font_size, lowered):
    sign, boxes = render_page((15 * font_size, 7 * font_size), font_size, 3, 3)
    scene = Image.fromarray(np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8))
    scene.paste(sign)
    unpenalized, penalized = (
        replace(pipeline, detector=pipeline.detector.with_config(penalty_height_px=limit))(scene)
        for limit in (0, 24)
    )
    assert evaluate_result(boxes, penalized).f1 == 1
    assert (penalized.regions[0].score < unpenalized.regions[0].score) == lowered


@pytest.mark.parametrize("word", ["EXIT", "Coffee", "OK"])
def test_pipeline_finds_word_that_fills_image(pipeline, word):
    font = ImageFont.load_default(400)
    left, top, right, bottom = font.getbbox(word)
    image = Image.new("RGB", (right - left + 200, bottom - top + 200), "navy")
    ImageDraw.Draw(image).text((100 - left, 100 - top), word, "white", font, stroke_width=8)
    expected = make_rectangle(100, 100, image.width - 100, image.height - 100)
    assert evaluate_result([expected], pipeline(image)).f1 == 1


@pytest.mark.parametrize("size", [(640, 480), (1, 1), (40_000, 2), (3, 900)])
@pytest.mark.parametrize("color", ["white", "black"])
def test_pipeline_finds_nothing_in_blank_image(pipeline, size, color):
    assert pipeline(Image.new("RGB", size, color)).regions == []


def test_pipeline_drops_non_text_by_default(pipeline):
    config = pipeline.classifier.config.with_changes(non_text_threshold=0)
    penalized = replace(pipeline, classifier=replace(pipeline.classifier, config=config))
    assert penalized(SHOPFRONT).regions == []
    keeping = replace(penalized, config=pipeline.config.with_changes(keep_non_text=True))
    assert set(count_scripts(keeping(SHOPFRONT))) == {"non_text"}


def test_non_text_penalty_reorders_and_drops_regions(pipeline):
    boxes = [ribbons.from_box((0, top, 90, top + 20), 5) for top in (0, 30, 60, 90)]
    detections = Detections(np.stack(boxes), np.array([0.9, 0.85, 0.45, 0.45]))
    logits = np.zeros((4, 5))
    logits[:, 2], logits[:, 4] = 20, [19, 0, 19, 0]  # latin and non_text
    regions = pipeline.classification_stage.build_regions(
        DetectedImage(200, 200, detections, [np.zeros((1, 48, 160, 3), np.uint8)] * 4), logits
    )
    assert [region.polygon[0][1] for region in regions] == [30, 0, 90]
    assert (regions[0].score, regions[2].score) == (0.85, 0.45)


def test_result_draws_and_serializes(pipeline):
    result = pipeline(SHOPFRONT)
    x, y = map(round, result.regions[0].polygon[1])
    overlay = result.draw()
    assert overlay.size == (result.width, result.height)
    assert overlay.getpixel((x, y)) != Image.open(SHOPFRONT).getpixel((x, y))
    region = json.loads(json.dumps(result.to_dict()))["regions"][0]
    assert Region(**region) == result.regions[0]


def test_pipeline_imports_neither_torch_nor_ray():
    program = (
        "import sys, wildtext.cli.main; wildtext.Pipeline.load()(sys.argv[1]);"
        "print({'torch', 'ray'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, SHOPFRONT], text=True) == "set()\n"
    )


def test_load_rejects_wrong_role_and_newer_format(tmp_path):
    with pytest.raises(WildtextError, match="is not a detector"):
        Pipeline.load(detector=BUNDLED_MODELS_DIRECTORY / "classifier")
    with pytest.raises(WildtextError, match="there is no"):
        Pipeline.load(classifier=tmp_path)
    config_file = (
        shutil.copytree(BUNDLED_MODELS_DIRECTORY / "classifier", tmp_path / "newer") / "model.json"
    )
    config_file.write_text(json.dumps(json.loads(config_file.read_text()) | {"format_version": 99}))
    with pytest.raises(WildtextError, match="format version 99"):
        Pipeline.load(classifier=config_file.parent)


def test_bundled_models_are_under_30_megabytes():
    assert sum(file.stat().st_size for file in BUNDLED_MODELS_DIRECTORY.glob("*/*")) < 30e6


def test_pipeline_identifies_real_tibetan_signs(pipeline, real_data):
    detections = count_scripts(pipeline(real_data / "tibetan" / "shopfront.jpg"))
    assert detections["tibetan"]
    assert detections["chinese"]

    predictions = map(pipeline.classify, (real_data / "tibetan" / "sign_crops").iterdir())
    assert Counter(prediction.script for prediction in predictions)["tibetan"] >= 9


def test_pipeline_labels_pdf_page_at_requested_dpi(pipeline):
    blank, (printed, boxes) = (
        Image.new("RGB", (400, 200), "white"),
        render_page((800, 400), 44, 2, 3),
    )
    pdf = encode_image(blank, "PDF", resolution=100, save_all=True, append_images=[printed])
    second = pipeline(pdf, page=2)
    assert (second.width, len(second.regions), second.draw().width) == (1600, len(boxes), 1600)
    assert Pipeline.load(dpi=50)(pdf, page=1).width == 200
    with pytest.raises(ImageError, match="has 2 pages"):
        pipeline(pdf)
    with pytest.raises(ImageError, match="PDF is damaged"):
        pipeline(pdf[:200])
