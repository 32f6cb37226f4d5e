"""The stages of a pipeline. Each loads at most one model, so it can run in its own process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple, Self

import numpy as np

from wildtext.config.models import load_model_config, resolve_model_directory
from wildtext.config.pipeline import DEFAULT_ENGINES, PipelineConfig
from wildtext.errors import ImageError, WildtextError
from wildtext.geometry import ribbons
from wildtext.geometry.polygons import clip_polygons, make_rectangle
from wildtext.geometry.reading_order import compute_reading_order
from wildtext.imaging.crops import extract_text_crop
from wildtext.imaging.decode import ImageSource
from wildtext.imaging.lazy_image import LazyImage, decode_pages
from wildtext.inference.classification.cropping import RegionCropper
from wildtext.inference.classification.predictor import Classifier
from wildtext.inference.detection.base import Detector, InferenceConfig
from wildtext.inference.detection.rescoring import penalize_non_text
from wildtext.inference.loader import load_classifier, load_cropper, load_detector
from wildtext.inference.recognition.base import Recognizer
from wildtext.inference.recognition.loader import load_recognizers
from wildtext.pipeline.ordering import orient_ribbons
from wildtext.structures.detections import Detections
from wildtext.structures.region import Region
from wildtext.structures.scripts import NON_TEXT

RECOGNITION_BATCH_SIZE = 256
"""Crops per call of a recognizer, which bounds memory on a dense page."""

Crops = list[np.ndarray]
"""For each region of one image, its uint8 crops (count, height, width, 3)."""


class DetectedImage(NamedTuple):
    """Everything that the classification stage needs of one image."""

    width: int
    height: int
    detections: Detections
    crops: Crops


@dataclass(frozen=True)
class ImageDecoder:
    """Checks an image and decodes it at the resolution that detection needs. See `LazyImage`."""

    min_pixels: float
    max_megapixels: float
    dpi: float

    @classmethod
    def from_config(cls, config: PipelineConfig) -> Self:
        """Build the stage. It reads the detector's `model.json` but loads no network."""
        return cls(_read_detector_config(config).input_pixels, config.max_megapixels, config.dpi)

    def __call__(self, source: ImageSource, page: int | None = None) -> LazyImage:
        return LazyImage(source, page, **vars(self))

    def decode_pages(
        self, source: ImageSource, pages: Iterable[int] | None = None
    ) -> Iterator[tuple[int, LazyImage | ImageError]]:
        """Open a file once, and yield each page number with its image or its error."""
        return decode_pages(source, pages, **vars(self))


@dataclass(frozen=True)
class DetectionStage:
    """Detects text and extracts the classifier's crops."""

    detector: Detector
    cropper: RegionCropper

    @classmethod
    def from_config(cls, config: PipelineConfig, threads: int | None = None) -> Self:
        """Load the detector's networks, which use `threads` CPU threads."""
        detector = load_detector(
            config.detector, gpu=config.gpu, threads=threads, quality=config.quality
        )
        overrides = _get_detector_overrides(config, detector.config)
        return cls(detector.with_config(**overrides), load_cropper(config.classifier))

    def __call__(self, images: Sequence[LazyImage]) -> list[DetectedImage]:
        return [
            DetectedImage(
                image.width, image.height, detections, self.cropper(image, detections.ribbons)
            )
            for image, detections in zip(images, self.detector.detect_batch(images), strict=True)
        ]


@dataclass(frozen=True)
class ClassificationStage:
    """Classifies the crops, and turns the detections above the threshold into ordered regions."""

    classifier: Classifier
    detector_config: InferenceConfig
    config: PipelineConfig

    @classmethod
    def from_config(cls, config: PipelineConfig, threads: int | None = None) -> Self:
        """Load the classifier's network, which uses `threads` CPU threads."""
        classifier = load_classifier(config.classifier, gpu=config.gpu, threads=threads)
        return cls(classifier, _read_detector_config(config), config)

    def __call__(self, images: Sequence[DetectedImage]) -> list[list[Region]]:
        logits = self.compute_logits([image.crops for image in images])
        return list(map(self.build_regions, images, logits, strict=True))

    def compute_logits(self, crops: Sequence[Crops]) -> list[np.ndarray]:
        """Return logits (regions, classes) for each image's crops."""
        if self.classifier.runtime.batch_policy.max_images == 1:
            return [self.classifier.compute_logits(image_crops) for image_crops in crops]
        logits = self.classifier.compute_logits([region for image in crops for region in image])
        return np.split(logits, np.cumsum([len(image_crops) for image_crops in crops]))[:-1]

    def build_regions(self, image: DetectedImage, logits: np.ndarray) -> list[Region]:
        """Return one image's regions by decreasing score, given its logits (regions, classes)."""
        predictions = self.classifier.predict_scripts(logits)
        is_text = np.array([prediction.script != NON_TEXT for prediction in predictions], bool)
        # Non-text is not penalized, or `keep_non_text` would keep little of it.
        probabilities = self.classifier.compute_non_text_probabilities(logits) * is_text
        exponent, threshold = self.detector_config.non_text_exponent, self.detector_config.threshold
        scores = penalize_non_text(image.detections, probabilities, exponent).scores
        (indices,) = np.nonzero((scores >= threshold) & (is_text | self.config.keep_non_text))
        if not len(indices):
            return []
        crops = [image.crops[index] for index in indices]
        vertices, direction = orient_ribbons(image.detections.ribbons[indices], crops)
        polygons = clip_polygons(ribbons.to_polygons(vertices), image.width, image.height)
        is_visible = np.array([polygon is not None for polygon in polygons])
        positions, line_indices = compute_reading_order(vertices[is_visible], direction)
        regions = [
            Region(
                polygon.tolist(),
                round(float(scores[index]), 4),
                predictions[index].script,
                round(predictions[index].score, 4),
                reading_order=position,
                line_index=line_index,
            )
            for index, polygon, position, line_index in zip(
                indices[is_visible],
                [polygon for polygon in polygons if polygon is not None],
                positions,
                line_indices,
                strict=True,
            )
        ]
        return sorted(regions, key=lambda region: -region.score)

    def crop_whole_image(self, source: ImageSource) -> np.ndarray:
        """Return the crops (count, height, width, 3) of an image that is a single region."""
        image = LazyImage(source, max_megapixels=self.config.max_megapixels)
        region = ribbons.from_polygons([make_rectangle(0, 0, image.width, image.height)])
        return self.classifier.extract_crops(image, region)[0]


@dataclass(frozen=True)
class RecognitionStage:
    """Reads each region with the recognizer of its script, if there is one."""

    recognizers: Mapping[str, Recognizer]

    @classmethod
    def from_config(cls, config: PipelineConfig, threads: int | None = None) -> Self:
        """Load the engines, which use `threads` CPU threads. Without `recognize` there are none."""
        if config.recognizers:
            classes = load_cropper(config.classifier).architecture.classes
            if unknown := config.recognizers.keys() - {*classes, *DEFAULT_ENGINES}:
                raise WildtextError(
                    f"a recognizer is given for {', '.join(sorted(unknown))}, but the classifier's "
                    f"classes are {', '.join(classes)}"
                )
        return cls(load_recognizers(config.get_engines(), threads))

    def __call__(self, image: LazyImage, regions: Sequence[Region]) -> list[Region]:
        """Return `regions` with `text` and `text_score` set."""
        results = list(regions)
        for script, recognizer in self.recognizers.items():
            indices = [index for index, region in enumerate(regions) if region.script == script]
            for batch in batched(indices, RECOGNITION_BATCH_SIZE):
                crops = [extract_text_crop(image.get_pixels(), regions[i].polygon) for i in batch]
                for index, (text, score) in zip(batch, recognizer.recognize(crops), strict=True):
                    text_score = round(float(score), 4)
                    results[index] = replace(regions[index], text=str(text), text_score=text_score)
        return results


def _read_detector_config(config: PipelineConfig) -> InferenceConfig:
    model = load_model_config(resolve_model_directory(config.detector, "detector"), "detector")
    assert model.kind != "classifier"
    stored = model.for_quality(config.quality).inference
    return stored.with_changes(**_get_detector_overrides(config, stored))


def _get_detector_overrides(config: PipelineConfig, stored: InferenceConfig) -> dict[str, float]:
    """Return the options that replace a stored setting of the same name."""
    return config.model_dump(include=set(type(stored).model_fields), exclude_none=True)
