"""Scoring a network during training and calibrating its settings, sharded over the workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy
from PIL import Image, ImageDraw
from torch import nn

from wildtext.config.models import BaselineConfig, ClassifierConfig, DetectorConfig, ModelConfig
from wildtext.evaluation.detection import evaluate_thresholds
from wildtext.evaluation.protocols import MatchCounts
from wildtext.evaluation.scripts import ConfusionMatrix
from wildtext.geometry import ribbons
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.activations import softmax
from wildtext.inference.loader import build_classifier, build_detector, load_classifier
from wildtext.inference.runtimes.torch import TorchRuntime
from wildtext.pipeline.pipeline import Pipeline
from wildtext.pipeline.result import Result
from wildtext.structures.annotations import Sample
from wildtext.training import comm
from wildtext.training.data.loader import WeightedDataset

CANDIDATE_THRESHOLDS = np.arange(0.2, 0.99, 0.02).round(2)
F_SCORE_TOLERANCE = 0.005  # a few words of a typical validation split
TEMPERATURE_BOUNDS = (0.5, 4)
IMAGES_PER_DATASET = 2
OVERLAY_MAX_SIDE_PX = 512
CAPTION_HEIGHT_PX = 14


@dataclass(frozen=True)
class ValidationResult:
    model_config: ModelConfig
    """With the scores, and the calibrated settings that gave them."""
    score: float = 0.0
    """The model selection criterion. Higher is better."""
    images: list[np.ndarray] = field(default_factory=list)
    """RGB images (height, width, 3) for TensorBoard."""


def validate_detector(
    network: nn.Module,
    config: DetectorConfig | BaselineConfig,
    datasets: Sequence[WeightedDataset],
    max_samples: int,
    should_calibrate: bool = True,
) -> ValidationResult:
    """Score a detector by F at IoU 0.5, averaged by dataset weight, and choose its threshold.

    Of the thresholds within `F_SCORE_TOLERANCE` of the best F, the nearest to the one in `config`
    is chosen. The detector runs as it does in use, with the bundled classifier dropping non-text.

    Args:
        network: In evaluation mode.
        config: The config of `network`.
        datasets: Validation splits. Those without any text are not scored.
        max_samples: The maximum number of images from each dataset.
        should_calibrate: If false, the threshold in `config` is kept.
    """
    thresholds = (
        CANDIDATE_THRESHOLDS if should_calibrate else np.array([config.inference.threshold])
    )
    lowest = float(thresholds[0])
    detector = build_detector(TorchRuntime(network), config.with_inference(threshold=lowest))
    pipeline = Pipeline(detector, load_classifier(threads=1))
    f_curves: dict[str, list[float]] = {}
    examples: list[Result] = []
    for dataset in datasets:
        image_counts = []
        for sample in _read_rank_samples(dataset, max_samples):
            result = pipeline(sample.image)
            image_counts.append(evaluate_thresholds(sample.annotations, result.regions, thresholds))
            if len(image_counts) <= IMAGES_PER_DATASET:
                examples.append(result)
        by_threshold = zip(*comm.all_gather(image_counts), strict=True)
        totals = [sum(counts, MatchCounts()) for counts in by_threshold]
        if totals and totals[0].ground_truth_count:
            f_curves[dataset.name] = [total.f1 for total in totals]
    if not f_curves:
        return ValidationResult(config)

    weights = [dataset.weight for dataset in datasets if dataset.name in f_curves]
    mean_curve = np.average(list(f_curves.values()), axis=0, weights=weights)
    ties = np.flatnonzero(mean_curve >= mean_curve.max() - F_SCORE_TOLERANCE)
    index = ties[np.abs(thresholds[ties] - config.inference.threshold).argmin()]
    threshold = float(thresholds[index])
    scores = {f"{name} IoU 0.5 F": curve[index] for name, curve in f_curves.items()}
    return ValidationResult(
        _record_scores(config.with_inference(threshold=threshold), scores),
        float(mean_curve[index]),
        [_draw_overlay(result, threshold) for result in examples],
    )


def validate_classifier(
    network: nn.Module,
    config: ClassifierConfig,
    datasets: Sequence[WeightedDataset],
    max_samples: int,
    should_calibrate: bool = True,
) -> ValidationResult:
    """Fit a classifier's temperature, and score it by macro F1.

    Args:
        network: In evaluation mode.
        config: The config of `network`.
        datasets: Padded validation crops, with one class in each dataset.
        max_samples: The maximum number of crops from each dataset.
        should_calibrate: If false, the temperature in `config` is kept.
    """
    classifier = build_classifier(TorchRuntime(network), config)
    classes = config.architecture.classes
    rows: list[tuple[int, np.ndarray]] = []
    error_images: list[np.ndarray] = []
    for dataset in datasets:
        dataset_errors: list[np.ndarray] = []
        for sample in _read_rank_samples(dataset, max_samples):
            ribbon = ribbons.from_box(sample.annotations[0].polygon[::2].ravel().tolist(), pairs=2)
            (crops,) = classifier.extract_crops(LazyImage(sample.image), ribbon[None])
            (logits,) = classifier.compute_logits([crops])
            rows.append((classes.index(dataset.script), logits))
            predicted = classes[logits.argmax()]
            if predicted != dataset.script and len(dataset_errors) < IMAGES_PER_DATASET:
                dataset_errors.append(_add_caption(crops[0], f"{dataset.script} as {predicted}"))
        error_images += dataset_errors
    if not (rows := comm.all_gather(rows)):
        return ValidationResult(config)

    labels, logits = map(np.array, zip(*rows, strict=True))
    if should_calibrate:
        config = config.with_inference(temperature=_fit_temperature(labels, logits))
    predictions = build_classifier(classifier.runtime, config).predict_scripts(logits)
    confusion = ConfusionMatrix(
        (classes[label], prediction.script)
        for label, prediction in zip(labels, predictions, strict=True)
    )
    scores = {f"{name} F1": counts.f1 for name, counts in confusion.compute_match_counts().items()}
    images = [np.concatenate(error_images)] if error_images else []
    return ValidationResult(_record_scores(config, scores), confusion.compute_macro_f1(), images)


def _read_rank_samples(dataset: WeightedDataset, max_samples: int) -> Iterator[Sample]:
    count, rank = min(len(dataset.sampler), max_samples), comm.get_rank()
    start, stop = (count * index // comm.get_world_size() for index in (rank, rank + 1))
    return dataset.sampler.read_range(start, stop, seed=0)


def _fit_temperature(labels: np.ndarray, logits: np.ndarray) -> float:
    """Return the temperature that minimizes the negative log-likelihood (Guo et al., 2017)."""

    def compute_nll(temperature: float) -> float:
        probabilities = softmax(logits / temperature)[np.arange(len(labels)), labels]
        return -np.log(probabilities + 1e-9).mean()

    return round(float(scipy.optimize.minimize_scalar(compute_nll, bounds=TEMPERATURE_BOUNDS).x), 3)


def _draw_overlay(result: Result, threshold: float) -> np.ndarray:
    image = replace(result, regions=[r for r in result.regions if r.score >= threshold]).draw()
    image.thumbnail((OVERLAY_MAX_SIDE_PX, OVERLAY_MAX_SIDE_PX))
    return np.asarray(image)


def _add_caption(crop: np.ndarray, caption: str) -> np.ndarray:
    image = Image.fromarray(np.pad(crop, ((0, CAPTION_HEIGHT_PX), (0, 0), (0, 0))))
    ImageDraw.Draw(image).text((2, len(crop)), caption, "white")
    return np.asarray(image)


def _record_scores(config: ModelConfig, scores: dict[str, float]) -> ModelConfig:
    return config.with_changes(validation={name: round(score, 4) for name, score in scores.items()})
