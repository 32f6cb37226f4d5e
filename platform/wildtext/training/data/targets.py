"""The detector's training targets, collated into arrays of fixed shape."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from wildtext.config.detector import STRIDES
from wildtext.config.recipes import DetectorOptions
from wildtext.geometry import ribbons
from wildtext.training.data.detector_transforms import DetectionSample, SourceImage, augment_sample

BACKGROUND = -1
IGNORED = -2
MAX_WORDS = 256  # per sample; any more become ignore regions
PADDING_BOX = (-99, -99, -79, -89)  # outside every image, so it matches nothing
FINEST_LEVEL_SIZE_PX = 30  # the square root of the word area that best suits the finest level
# Positive locations along the center line. Fewer points would leave gaps in a long word's.
CENTER_POSITIONS = np.linspace(0.35, 0.65, 11)
CENTER_OFFSETS = np.array([-0.2, 0, 0.2])[:, None, None]  # in strides
IGNORE_MIN_COVERAGE = 0.4
MASK_STRIDE = 4  # masks are rasterized at this stride, then averaged down
MASK_SHRINK = 0.2  # of the text height, on each side


class DetectorBatch[Array](NamedTuple):
    """Shapes depend only on the batch size and the image size."""

    pixels: Array
    """RGB (batch, height, width, 3)."""
    matched_indices: Array
    """(batch, locations): an index into `words`, `BACKGROUND` or `IGNORED`."""
    text_masks: Array
    """(batch, locations of the finest level), from 0 to 1."""
    words: Array
    """Ribbons (batch, MAX_WORDS, 2, pairs, 2), padded with ribbons outside the image."""
    word_counts: Array
    """(batch,), like the two masks below."""
    is_labeled: Array
    is_distilled: Array

    def map_arrays[Other](self, convert: Callable[[Array], Other]) -> DetectorBatch[Other]:
        return DetectorBatch(*map(convert, self))


def make_detector_batch(
    options: DetectorOptions, pairs: int, sources: Sequence[SourceImage], rng: np.random.Generator
) -> DetectorBatch[np.ndarray]:
    """Return one augmented crop of each source, all at one of `options.view_sizes`."""
    size = options.view_sizes[rng.integers(len(options.view_sizes))]
    return collate_samples(
        [augment_sample(source, size, pairs, options.flip_probability, rng) for source in sources]
    )


def collate_samples(samples: Sequence[DetectionSample]) -> DetectorBatch[np.ndarray]:
    """Compute the targets of equally sized samples, and stack them."""
    samples = [_ignore_excess_words(sample) for sample in samples]
    padding = ribbons.from_box(PADDING_BOX, pairs=samples[0].words.shape[2])
    words = np.tile(padding.astype(np.float32), (len(samples), MAX_WORDS, 1, 1, 1))
    for row, sample in zip(words, samples, strict=True):
        row[: len(sample.words)] = sample.words
    return DetectorBatch(
        pixels=np.stack([sample.pixels for sample in samples]),
        matched_indices=np.stack([assign_targets(sample) for sample in samples]),
        text_masks=np.stack([compute_text_mask(sample) for sample in samples]),
        words=words,
        word_counts=np.array([len(sample.words) for sample in samples]),
        is_labeled=np.array([sample.is_labeled for sample in samples]),
        is_distilled=np.array([sample.is_distilled for sample in samples]),
    )


def assign_targets(sample: DetectionSample) -> np.ndarray:
    """Match every pyramid location to a word.

    A word gets the locations on the middle of its center line, at the one or two levels that suit
    its size. Where two words claim a location, the smaller gets it.

    Returns:
        A word's index, `BACKGROUND` or `IGNORED` for each location, in the order of `RPNOutput`.
    """
    ignore_mask = _rasterize_polygons(sample.ignored, sample)
    levels = [
        np.where(_downsample_mask(ignore_mask, stride) > IGNORE_MIN_COVERAGE, IGNORED, BACKGROUND)
        for stride in STRIDES
    ]
    heights = ribbons.compute_height(sample.words)
    sizes = np.sqrt(np.maximum(ribbons.compute_length(sample.words) * heights, 1))
    # A long line stays at strides below its height, which keeps it apart from the next line.
    ideal = np.minimum(np.log2(sizes / FINEST_LEVEL_SIZE_PX), np.log2(heights / STRIDES[0]) - 0.5)
    word_levels = np.clip(np.round(ideal[:, None] + [-0.3, 0.3]), 0, len(STRIDES) - 1)

    pairs, largest_first = sample.words.shape[2], np.argsort(-sizes)
    weights = ribbons.compute_grid_weights(CENTER_POSITIONS, np.array([0.5]), pairs)
    centers = weights @ sample.words.reshape(-1, 1, 2 * pairs, 2)
    for level, (matches, stride) in enumerate(zip(levels, STRIDES, strict=True)):
        indices = largest_first[(word_levels[largest_first] == level).any(axis=1)]
        last_location = np.array(matches.shape[::-1]) - 1
        locations = np.clip(centers[indices] / stride + CENTER_OFFSETS, 0, last_location)
        for index, word_locations in zip(indices, locations.astype(int), strict=True):
            matches[word_locations[..., 1], word_locations[..., 0]] = index
    return np.concatenate([matches.ravel() for matches in levels])


def compute_text_mask(sample: DetectionSample) -> np.ndarray:
    """Return the fraction of each finest-level location that the shrunken words cover."""
    shrunken = (1 - MASK_SHRINK) * sample.words + MASK_SHRINK * sample.words[:, ::-1]
    mask = _rasterize_polygons(ribbons.to_polygons(shrunken), sample)
    return _downsample_mask(mask, STRIDES[0]).ravel()


def _ignore_excess_words(sample: DetectionSample) -> DetectionSample:
    excess = ribbons.to_polygons(sample.words[MAX_WORDS:])
    return replace(sample, words=sample.words[:MAX_WORDS], ignored=[*sample.ignored, *excess])


def _rasterize_polygons(polygons: Iterable[np.ndarray], sample: DetectionSample) -> np.ndarray:
    mask = np.zeros([side // MASK_STRIDE for side in sample.pixels.shape[:2]], np.float32)
    for polygon in polygons:
        fixed_point = np.round((polygon / MASK_STRIDE - 0.5) * 8).astype(np.int32)
        cv2.fillPoly(mask, [fixed_point], (1,), shift=3)
    return mask


def _downsample_mask(mask: np.ndarray, stride: int) -> np.ndarray:
    height, width = (-(-side * MASK_STRIDE // stride) for side in mask.shape)
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA)
