"""Augmentation for detectors: from an annotated image to a network input and its ribbons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from wildtext.config.baseline import ResizeConfig
from wildtext.geometry import ribbons
from wildtext.geometry.segments import SEGMENT_LENGTH_HEIGHTS, split_long_line
from wildtext.imaging.distortions import add_texture_noise, apply_blur, jitter_color
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.base import pad_image
from wildtext.structures.annotations import Sample
from wildtext.structures.images import MEAN_PIXEL_VALUE
from wildtext.training.data.loader import WeightedDataset

PHOTO_INPUT_PIXELS = 540_000  # a photo's area at zoom 1, as in the base inference pass
PAGE_TEXT_HEIGHT_PX = 21  # a page's median text height at zoom 1
MAX_BASE_SCALE = 2
# An image is a page from this total text length, in text heights. Each region counts at least
# MIN_REGION_LENGTH, so that a table of single digits is a page too.
PAGE_MIN_TEXT_LENGTH = 120
MIN_REGION_LENGTH = 3
PHOTO_ZOOM_RANGE = (0.45, 1.55)
PAGE_ZOOM_RANGE = (0.38, 1.55)
# The probabilities of the rotations in `_sample_rotation`.
PHOTO_ROTATION_PROBABILITIES = (0.3, 0.42, 0.17, 0.07, 0.04)
PAGE_ROTATION_PROBABILITIES = (0.6, 0.2, 0.06, 0.03, 0.11)
MAX_LOG_STRETCH = 0.22
SHEAR_STD = 0.06
MAX_TILT = 0.35  # the sum over both axes is below 1, so no pixel crosses the horizon
COLOR_JITTER_PROBABILITY = 0.85
TEXTURE_PROBABILITY = 0.15
BLUR_PROBABILITY = 0.1
MAX_BLUR_SIGMA_PX = 1.3
TIGHT_CROP_PROBABILITY = 0.07
TIGHT_CROP_MARGIN_RANGE = (-0.05, 0.5)  # in text heights
TIGHT_CROP_MIN_SIDE_PX = 10
MIN_ANTIALIASED_SCALE = 0.45  # below this, bilinear warping alone would alias
MIN_TEXT_HEIGHT_PX = 5
GLYPH_MAX_ASPECT = 1.7
GLYPH_FOCUS_WEIGHT = 2  # single characters are rare and the most often missed
COLLINEAR_TOLERANCE_PX = 0.3
MAX_COORDINATE_PX = 4000
# Dense enough to clip a page-wide line within a few pixels of the crop's border.
CLIP_POSITIONS = np.linspace(0, 1, 257)


@dataclass(frozen=True)
class DetectionSample:
    """A network input and its ground truth, in input pixels."""

    pixels: np.ndarray
    """RGB (height, width, 3)."""
    words: np.ndarray
    """Ribbons (count, 2, pairs, 2) of words, and of the segments of long lines."""
    ignored: list[np.ndarray]
    """Polygons (vertices, 2) in which detections are neither true nor false positives."""
    is_labeled: bool = True
    """Whether the supervised losses apply."""
    is_distilled: bool = False
    """Whether the teacher's losses apply."""


class SourceImage:
    """An annotated image, decoded once for all the crops that are taken from it.

    Attributes:
        base_scale: The resize factor at zoom 1. A page is scaled by its text height, and a photo
            by its area.
    """

    def __init__(self, sample: Sample, dataset: WeightedDataset) -> None:
        self.is_labeled, self.is_distilled = dataset.is_labeled, dataset.is_distilled
        self.words, self.ignored = _split_polygons(sample)
        sides = [cv2.minAreaRect(word.astype(np.float32))[1] for word in self.words]
        self.text_heights, lengths = np.sort(np.reshape(sides, (-1, 2)).clip(min=1), axis=1).T
        self.aspects = lengths / self.text_heights
        self.is_page = self.aspects.clip(min=MIN_REGION_LENGTH).sum() >= PAGE_MIN_TEXT_LENGTH

        max_pixels = math.inf if self.is_page else PHOTO_INPUT_PIXELS * PHOTO_ZOOM_RANGE[1] ** 2
        self.image = LazyImage(sample.image, min_pixels=max_pixels)
        self.size = np.array([self.image.width, self.image.height])
        if self.is_page:
            base_scale = PAGE_TEXT_HEIGHT_PX / np.median(self.text_heights)
        else:
            base_scale = np.sqrt(PHOTO_INPUT_PIXELS / self.size.prod())
        self.base_scale = min(float(base_scale), MAX_BASE_SCALE)


def augment_sample(
    source: SourceImage,
    size: tuple[int, int],
    pairs: int,
    flip_probability: float,
    rng: np.random.Generator,
) -> DetectionSample:
    """Return a random crop near one of the words, made with a single perspective warp.

    Args:
        source: The decoded image.
        size: The crop's (width, height) in pixels.
        pairs: Vertex pairs per ribbon.
        flip_probability: The probability of a horizontal flip.
        rng: The source of all randomness.
    """
    zoom_range = PAGE_ZOOM_RANGE if source.is_page else PHOTO_ZOOM_RANGE
    scale = source.base_scale * np.exp(rng.uniform(*np.log(zoom_range)))
    focus_index = _sample_focus_word(source, rng)
    center = _sample_center(source, focus_index, np.array(size) / scale, rng)
    pose = _sample_pose(source, scale, flip_probability, rng)
    homography = _make_translation(np.array(size) / 2) @ pose @ _make_translation(-center)
    pixels = _distort_pixels(_warp_image(source, homography, scale, size), rng)

    window = np.array(size)
    if focus_index is not None and rng.random() < TIGHT_CROP_PROBABILITY:
        # One word with little margin, padded as a small image is at inference.
        focus = _project_polygon(source.words[focus_index], homography)
        margins = source.text_heights[focus_index] * scale
        margins = margins * rng.uniform(*TIGHT_CROP_MARGIN_RANGE, (2, 2))
        low = np.maximum(focus.min(axis=0) - margins[0], 0).astype(int)
        high = np.minimum(focus.max(axis=0) + margins[1], size).astype(int)
        if (high - low).min() > TIGHT_CROP_MIN_SIDE_PX:
            window, homography = high - low, _make_translation(-low) @ homography
            crop = pixels[low[1] : high[1], low[0] : high[0]]
            pixels = np.full_like(pixels, MEAN_PIXEL_VALUE)
            pixels[: window[1], : window[0]] = crop

    words: list[np.ndarray] = []
    ignored = _project_visible(source.ignored, homography, window)
    for polygon in _project_visible(source.words, homography, window):
        word = clip_ribbon(fit_ribbon(polygon, pairs), window)
        if word is None:
            ignored.append(polygon)
        elif ribbons.compute_length(word) > SEGMENT_LENGTH_HEIGHTS * ribbons.compute_height(word):
            words.extend(split_long_line(word, rng))
        else:
            words.append(word)
    return DetectionSample(
        pixels,
        np.array(words, np.float32).reshape(-1, 2, pairs, 2),
        [polygon.clip(-MAX_COORDINATE_PX, MAX_COORDINATE_PX) for polygon in ignored],
        source.is_labeled,
        source.is_distilled,
    )


def fit_ribbon(polygon: np.ndarray, pairs: int) -> np.ndarray:
    """Fit a ribbon without collinear vertices, which on a short side would pinch that end."""
    if len(polygon) > 4:
        corners = cv2.approxPolyDP(polygon.astype(np.float32), COLLINEAR_TOLERANCE_PX, closed=True)
        polygon = corners[:, 0].astype(float) if len(corners) >= 4 else polygon
    return ribbons.from_polygon(polygon, pairs)


def clip_ribbon(ribbon: np.ndarray, size: np.ndarray) -> np.ndarray | None:
    """Return the part of `ribbon` inside (width, height), or None if it is too small to detect."""
    height = ribbons.compute_height(ribbon)
    if height < MIN_TEXT_HEIGHT_PX:
        return None
    if ((ribbon >= 0) & (ribbon <= size)).all():
        return ribbon
    points = ribbons.sample_grid(ribbon, CLIP_POSITIONS, np.array([0.2, 0.8]))
    inside = np.flatnonzero(((points >= 0) & (points <= size)).all(axis=(0, 2)))
    if len(inside) < 2 or np.ptp(inside) + 1 != len(inside):
        return None
    part = ribbons.slice_ribbon(ribbon, CLIP_POSITIONS[inside[0]], CLIP_POSITIONS[inside[-1]])
    is_mostly_inside = len(inside) > 0.8 * len(CLIP_POSITIONS)
    return part if is_mostly_inside or ribbons.compute_length(part) > 2 * height else None


def make_baseline_batch(
    config: ResizeConfig, pairs: int, samples: Sequence[Sample], rng: np.random.Generator
) -> list[DetectionSample]:
    """Resize whole images as at inference. The baseline trains without augmentation."""
    batch = []
    for sample in samples:
        image = LazyImage(sample.image, min_pixels=config.short_side * config.long_side)
        scale = config.compute_scale(image.width, image.height)
        words, ignored = ([p * scale for p in polygons] for polygons in _split_polygons(sample))
        word_ribbons = ribbons.from_polygons(words, pairs).astype(np.float32)
        batch.append(DetectionSample(pad_image(image.resize(scale)), word_ribbons, ignored))
    return batch


def _split_polygons(sample: Sample) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the polygons of words and of ignore regions."""
    valid = [annotation for annotation in sample.annotations if len(annotation.polygon) >= 3]
    return [a.polygon for a in valid if not a.ignore], [a.polygon for a in valid if a.ignore]


def _sample_focus_word(source: SourceImage, rng: np.random.Generator) -> int | None:
    if not source.words:
        return None
    weights = np.where(source.aspects < GLYPH_MAX_ASPECT, GLYPH_FOCUS_WEIGHT, 1)
    return int(rng.choice(len(weights), p=weights / weights.sum()))


def _sample_center(
    source: SourceImage, focus_index: int | None, crop_size: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the crop's center in source pixels. Half of the crops may cross the image border."""
    if focus_index is None:
        focus = rng.random(2) * source.size
    else:
        # Any point between two vertices, so that the ends of a page-wide line are seen too.
        first, second = rng.choice(source.words[focus_index], 2)
        focus = first + rng.random() * (second - first)
    margin = np.minimum(crop_size, source.size) / 2 * rng.choice([1, 0.7])
    return np.clip(focus + rng.uniform(-0.3, 0.3, 2) * crop_size, margin, source.size - margin)


def _sample_rotation(is_page: bool, rng: np.random.Generator) -> float:
    """Return an angle in degrees."""
    candidates = [
        rng.normal(0, 2),
        rng.normal(0, 8),
        rng.uniform(-60, 60),
        rng.uniform(-180, 180),
        rng.choice([-90, 90, 180]),
    ]
    probabilities = PAGE_ROTATION_PROBABILITIES if is_page else PHOTO_ROTATION_PROBABILITIES
    return float(rng.choice(candidates, p=probabilities))


def _sample_pose(
    source: SourceImage, scale: float, flip_probability: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a homography about the origin: flip, stretch, shear, rotation, scale and tilt."""
    stretch = np.exp(rng.uniform(-MAX_LOG_STRETCH, MAX_LOG_STRETCH))
    stretch *= -1 if rng.random() < flip_probability else 1
    affine = np.array([[stretch, rng.normal(0, SHEAR_STD), 0], [0, 1, 0], [0, 0, 1]])
    rotation = cv2.getRotationMatrix2D((0, 0), _sample_rotation(source.is_page, rng), scale)
    tilt = rng.uniform(-MAX_TILT, MAX_TILT, 2) / source.size * (rng.random() < 0.5)
    return np.vstack([rotation, [*tilt, 1]]) @ affine


def _warp_image(
    source: SourceImage, homography: np.ndarray, scale: float, size: tuple[int, int]
) -> np.ndarray:
    pixels = source.image.get_pixels(scale)
    while scale * source.size[0] < MIN_ANTIALIASED_SCALE * pixels.shape[1] and len(pixels) > 1:
        pixels = cv2.resize(pixels, (max(pixels.shape[1] // 2, 1), pixels.shape[0] // 2))
    to_source = np.diag([*source.size / pixels.shape[1::-1], 1])
    # OpenCV's coordinates are of pixel centers, and polygons' of pixel corners.
    warp = _make_translation(-0.5) @ homography @ to_source @ _make_translation(0.5)
    return cv2.warpPerspective(pixels, warp, size, borderValue=(MEAN_PIXEL_VALUE,) * 3)


def _distort_pixels(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < COLOR_JITTER_PROBABILITY:
        pixels = jitter_color(pixels, rng)
    if rng.random() < TEXTURE_PROBABILITY:
        pixels = add_texture_noise(pixels, rng)
    if rng.random() < BLUR_PROBABILITY:
        pixels = apply_blur(pixels, rng, MAX_BLUR_SIGMA_PX)
    return pixels


def _project_polygon(polygon: np.ndarray, homography: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(polygon[None].astype(float), homography)[0]


def _project_visible(
    polygons: Sequence[np.ndarray], homography: np.ndarray, size: np.ndarray
) -> list[np.ndarray]:
    """Project `polygons`, and keep those whose bounding box meets the crop (width, height)."""
    if not polygons:
        return []
    starts = np.cumsum([0, *map(len, polygons)])
    points = _project_polygon(np.concatenate(polygons), homography)
    low, high = (bound.reduceat(points, starts[:-1]) for bound in (np.minimum, np.maximum))
    is_visible = (high > 0).all(axis=1) & (low < size).all(axis=1)
    return [points[starts[index] : starts[index + 1]] for index in np.flatnonzero(is_visible)]


def _make_translation(offset: np.ndarray | float) -> np.ndarray:
    matrix = np.eye(3)
    matrix[:2, 2] = offset
    return matrix
