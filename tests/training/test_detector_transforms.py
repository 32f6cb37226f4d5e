import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from helpers import encode_image
from wildtext.geometry import ribbons
from wildtext.geometry.polygons import make_rectangle
from wildtext.geometry.segments import SEGMENT_LENGTH_HEIGHTS
from wildtext.structures.annotations import Annotation, Sample
from wildtext.training.data import detector_transforms as transforms
from wildtext.training.data.detector_transforms import DetectionSample, SourceImage, augment_sample
from wildtext.training.data.loader import WeightedDataset
from wildtext.training.data.targets import IGNORED, MAX_WORDS, assign_targets, collate_samples

BLANK = np.zeros((128, 256, 3), np.uint8)


def make_source(size, boxes):
    """White rectangles on the padding color."""
    image = Image.new("L", size, 116)
    for left, top, right, bottom in boxes:
        ImageDraw.Draw(image).rectangle((left, top, right - 1, bottom - 1), 255)
    annotations = [Annotation(make_rectangle(*box)) for box in boxes]
    sample = Sample("a", encode_image(image, "JPEG"), annotations)
    return SourceImage(sample, WeightedDataset("a", None, 1))


@pytest.fixture(scope="module")
def page():
    return make_source((2400, 1000), [(100, y, 2300, y + 42) for y in range(100, 900, 120)])


@pytest.mark.parametrize("tight_crop_probability", [0, 1])
@pytest.mark.parametrize("seed", range(8))
def test_augment_sample_keeps_ribbons_on_text(seed, tight_crop_probability, monkeypatch):
    monkeypatch.setattr(transforms, "_distort_pixels", lambda pixels, _: pixels)
    monkeypatch.setattr(transforms, "TIGHT_CROP_PROBABILITY", tight_crop_probability)
    source = make_source((2400, 1800), [(900, 800, 1500, 950)])
    sample = augment_sample(source, (768, 768), 5, 0.5, np.random.default_rng(seed))

    is_text = sample.pixels[..., 1] > 185
    vertices = (ribbons.to_polygons(sample.words) * 16 - 8).round().astype(np.int32)
    is_inside = cv2.fillPoly(np.zeros(is_text.shape, np.uint8), vertices, 1, shift=4) > 0
    assert (is_text & is_inside).sum() > 0.85 * (is_text | is_inside).sum()


def test_source_image_scales_page_by_text_height_and_photo_by_area(page):
    assert page.base_scale == pytest.approx(0.5)
    assert make_source((1800, 1200), [(100, 100, 300, 142)]).base_scale == pytest.approx(0.5)
    assert make_source((1800, 1200), [(100, 100, 300, 184)]).base_scale == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(5))
def test_augment_sample_splits_long_lines(page, seed):
    words = augment_sample(page, (768, 384), 5, 0, np.random.default_rng(seed)).words
    aspects = ribbons.compute_length(words) / ribbons.compute_height(words)
    assert np.median(aspects) == pytest.approx(SEGMENT_LENGTH_HEIGHTS, rel=0.1)
    assert aspects.max() < 1.15 * SEGMENT_LENGTH_HEIGHTS


def test_clip_ribbon_reaches_the_border_on_a_long_line():
    line = ribbons.from_box((-1000, 50, 1100, 70), 5)
    clipped = transforms.clip_ribbon(line, np.array([512, 384]))
    assert clipped[0, [0, -1], 0] == pytest.approx([0, 512], abs=8.3)


def test_fit_ribbon_does_not_pinch_a_column():
    polygon = ribbons.to_polygons(ribbons.from_box((0, 0, 30, 200), 5))  # vertices on the ends
    ribbon = transforms.fit_ribbon(polygon, 5)
    assert np.linalg.norm(ribbon[1] - ribbon[0], axis=1) == pytest.approx([30] * 5)


def test_assign_targets_marks_center_line_and_ignore_regions():
    word = ribbons.from_box((16, 16, 80, 24), 5)
    matches = assign_targets(
        DetectionSample(BLANK, word[None], [make_rectangle(128, 64, 256, 128)])
    )
    finest = matches[: 16 * 32].reshape(16, 32)
    assert np.argwhere(finest == 0).tolist() == [[2, 4], [2, 5], [2, 6], [2, 7]]
    assert (finest[8:, 16:] == IGNORED).all()
    assert (matches[16 * 32 :] < 0).all()


def test_collate_samples_ignores_words_beyond_the_limit():
    words = [ribbons.from_box((0, 0, 32, 16), 5)] * MAX_WORDS + [
        ribbons.from_box((64, 64, 128, 96), 5)
    ]
    batch = collate_samples([DetectionSample(BLANK, np.array(words), [])])
    assert batch.word_counts.tolist() == [MAX_WORDS]
    assert batch.matched_indices[0, 10 * 32 + 12] == IGNORED
