"""The stages, composed in one process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from wildtext.config.detector import Quality
from wildtext.config.models import ModelPath
from wildtext.config.pipeline import PipelineConfig
from wildtext.imaging.decode import ImageSource
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.classification.predictor import Classifier, ScriptPrediction
from wildtext.inference.detection.base import Detector
from wildtext.inference.recognition.base import Recognizer
from wildtext.pipeline.result import Result
from wildtext.pipeline.stages import (
    ClassificationStage,
    DetectionStage,
    ImageDecoder,
    RecognitionStage,
)
from wildtext.structures.images import DEFAULT_DPI, MAX_MEGAPIXELS


@dataclass(frozen=True)
class Pipeline:
    """Detects text in images, classifies its script, orders it and optionally reads it.

    >>> result = Pipeline.load()("sign.jpg")
    >>> [region.script for region in result.regions]
    ['tibetan', 'chinese']

    A result does not depend on the other images in its batch.
    """

    detector: Detector
    classifier: Classifier
    config: PipelineConfig = field(default_factory=PipelineConfig)
    recognizers: Mapping[str, Recognizer] = field(default_factory=dict)

    @classmethod
    def load(
        cls,
        detector: ModelPath = None,
        classifier: ModelPath = None,
        *,
        quality: str = Quality.balanced,
        gpu: bool = False,
        threads: int | None = None,
        threshold: float | None = None,
        keep_non_text: bool = False,
        max_megapixels: float = MAX_MEGAPIXELS,
        tile_megapixels: float | None = None,
        dpi: float = DEFAULT_DPI,
        recognize: bool = False,
        recognizers: Mapping[str, str | Recognizer] | None = None,
    ) -> Self:
        """Load the bundled models, or those in the given directories.

        Args:
            detector: A model directory, local or on S3.
            classifier: Likewise.
            quality: `fast`, `balanced` or `best`.
            gpu: Run the networks on a CUDA GPU with torch instead of on ONNX Runtime.
            threads: CPU threads for the networks. The default is one per core.
            threshold: Minimum `score` of a region. The default is the detector's.
            keep_non_text: Also return the regions classified as `non_text`.
            max_megapixels: A larger image is refused from its header.
            tile_megapixels: A larger image also gets the tiled pass. The default is the detector's.
            dpi: Resolution at which PDF pages are rendered.
            recognize: Read each region with its script's recognizer.
            recognizers: Engine names or `Recognizer` objects by script, in place of the defaults.

        Raises:
            WildtextError: An option or a model is invalid, or a recognizer is not installed.
        """
        recognizers = recognizers or {}
        instances = {k: v for k, v in recognizers.items() if isinstance(v, Recognizer)}
        engines = {**recognizers, **dict.fromkeys(instances, "none")}
        config = PipelineConfig.from_arguments(locals(), recognizers=engines)
        pipeline = cls.from_config(config, threads)
        return replace(pipeline, recognizers={**pipeline.recognizers, **instances})

    @classmethod
    def from_config(cls, config: PipelineConfig, threads: int | None = None) -> Self:
        """Load the models that `config` names. `threads` defaults to one per core."""
        detector = DetectionStage.from_config(config, threads).detector
        classifier = ClassificationStage.from_config(config, threads).classifier
        recognizers = RecognitionStage.from_config(config, threads).recognizers
        return cls(detector, classifier, config, recognizers)

    @property
    def decoder(self) -> ImageDecoder:
        """The first stage, which can be sent to a process that has no models."""
        min_pixels = self.detector.config.input_pixels
        return ImageDecoder(min_pixels, self.config.max_megapixels, self.config.dpi)

    @property
    def detection_stage(self) -> DetectionStage:
        return DetectionStage(self.detector, self.classifier.cropper)

    @property
    def classification_stage(self) -> ClassificationStage:
        return ClassificationStage(self.classifier, self.detector.config, self.config)

    @property
    def recognition_stage(self) -> RecognitionStage:
        return RecognitionStage(self.recognizers)

    def __call__(self, image: ImageSource, page: int | None = None) -> Result:
        """Label one image.

        Args:
            image: A path, encoded bytes, a binary file object, a PIL image or an RGB array.
            page: Page number from 1. A TIFF or PDF with several pages requires it.

        Raises:
            ImageError: The image is unreadable, damaged or too large.
        """
        return self.batch([image], page)[0]

    def batch(self, images: Sequence[ImageSource], page: int | None = None) -> list[Result]:
        """Label several images, which are all held in memory at once."""
        return self.label_decoded([self.decoder(image, page) for image in images])

    def label_decoded(self, images: Sequence[LazyImage]) -> list[Result]:
        """Run the stages that follow `decoder`."""
        regions = self.classification_stage(self.detection_stage(images))
        regions = list(map(self.recognition_stage, images, regions, strict=True))
        return [
            Result(image.width, image.height, image_regions, image.without_pixels())
            for image, image_regions in zip(images, regions, strict=True)
        ]

    def classify(self, crop: ImageSource) -> ScriptPrediction:
        """Return the `script` and `score` of an image that is cropped to one word or line.

        The script is `non_text` for a crop without text.
        """
        return self.classifier([self.classification_stage.crop_whole_image(crop)])[0]
