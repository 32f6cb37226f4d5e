"""Evaluation of a pipeline, or of saved detections, on a dataset."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from wildtext.datasets.formats.registry import READABLE_FORMATS, OpenedDataset, open_dataset
from wildtext.errors import ImageError, WildtextError
from wildtext.evaluation.detection import ImageEvaluation, to_annotations
from wildtext.evaluation.files import index_by_name, read_detections, read_ground_truth
from wildtext.evaluation.result import EvaluationResult
from wildtext.evaluation.scripts import ConfusionMatrix
from wildtext.geometry.polygons import to_geometries
from wildtext.imaging.lazy_image import LazyImage
from wildtext.pipeline.pipeline import Pipeline
from wildtext.structures.annotations import Sample

FILES_FORMAT = "files"
"""Ground-truth files without images, which only saved detections can be evaluated against."""
GROUND_TRUTH_FORMATS = (*READABLE_FORMATS, FILES_FORMAT)


def evaluate_pipeline(
    pipeline: Pipeline, samples: Iterable[Sample], detect: bool = True
) -> EvaluationResult:
    """Classify the ground-truth regions of every sample and, if `detect`, run the pipeline."""
    image_count, images, confusion = 0, [], ConfusionMatrix()
    for sample in samples:
        image_count += 1
        try:
            confusion.update(_classify_ground_truth(pipeline, sample))
            if detect:
                detections = to_annotations(pipeline(sample.image).regions)
                images.append(ImageEvaluation(sample.annotations, detections))
        except ImageError as error:
            raise WildtextError(f"{sample.name}: {error}") from error
    return EvaluationResult(image_count, images, confusion)


def evaluate_dataset(pipeline: Pipeline, format_name: str, path: Path) -> EvaluationResult:
    """Evaluate a pipeline on the test split of a dataset in one of `READABLE_FORMATS`."""
    dataset = _open_test_split(format_name, path)
    result = evaluate_pipeline(pipeline, dataset.samples, detect=dataset.content != "crops")
    return replace(result, warnings=_format_notes(dataset))


def evaluate_saved_detections(
    detections_path: Path, format_name: str, path: Path
) -> EvaluationResult:
    """Evaluate saved detections, which are paired with the ground truth by image name.

    Args:
        detections_path: The output of `wildtext label`, or ICDAR result files.
        format_name: One of `GROUND_TRUTH_FORMATS`.
        path: The ground truth.
    """
    warnings = []
    if format_name == FILES_FORMAT:
        ground_truth, upright_names = read_ground_truth(path), frozenset[str]()
    else:
        dataset = _open_test_split(format_name, path)
        ground_truth = index_by_name(((s.name, list(s.annotations)) for s in dataset.samples), path)
        upright_names, warnings = dataset.upright_names, _format_notes(dataset)
    detections = read_detections(detections_path, upright_names)

    if ground_truth.keys().isdisjoint(detections):
        raise WildtextError(
            f"no detections are named after an image of the ground truth, such as "
            f"{min(ground_truth)}"
        )
    if missing := ground_truth.keys() - detections.keys():
        warnings.append(f"{len(missing)} images, such as {min(missing)}, have no detections")
    if extra := detections.keys() - ground_truth.keys():
        warnings.append(
            f"{len(extra)} images, such as {min(extra)}, have no ground truth and are left out"
        )
    images = [
        ImageEvaluation(annotations, detections.get(name, []))
        for name, annotations in ground_truth.items()
    ]
    return EvaluationResult(len(images), images, warnings=warnings)


def _open_test_split(format_name: str, path: Path) -> OpenedDataset:
    if format_name == FILES_FORMAT:
        raise WildtextError("ground-truth files have no images, so they need --detections")
    dataset = open_dataset(format_name, path, "test")
    if not dataset.sample_count:
        raise WildtextError(f"{path} has no images to evaluate")
    return dataset


def _format_notes(dataset: OpenedDataset) -> list[str]:
    return [f"{count} {note}" for note, count in dataset.notes.items() if count]


def _classify_ground_truth(pipeline: Pipeline, sample: Sample) -> Iterator[tuple[str, str]]:
    """Yield the true and the predicted class of each region whose script is known."""
    geometries = to_geometries([annotation.polygon for annotation in sample.annotations])
    labeled = [
        (annotation.script, annotation.polygon)
        for annotation, geometry in zip(sample.annotations, geometries, strict=True)
        if annotation.script and geometry.area
    ]
    polygons = [polygon for _, polygon in labeled]
    predictions = pipeline.classifier.classify_polygons(LazyImage(sample.image), polygons)
    for (script, _), prediction in zip(labeled, predictions, strict=True):
        yield script, prediction.script
