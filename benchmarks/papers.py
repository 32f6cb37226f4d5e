"""The papers' models, trained on a budget that a CPU can afford. Every run resumes."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice, product
from pathlib import Path
from typing import Annotated, Any

import typer

from wildtext import Pipeline, train_model
from wildtext.cli.console import enable_log_output
from wildtext.datasets.formats.registry import read_dataset
from wildtext.datasets.shards.dataset import assign_split, write_shards
from wildtext.evaluation.detection import (
    ImageEvaluation,
    evaluate_detections,
    evaluate_protocols,
    to_annotations,
)
from wildtext.evaluation.evaluator import evaluate_pipeline
from wildtext.evaluation.protocols import MatchCounts
from wildtext.structures.annotations import Sample

# Muon with a decaying rate reaches in thousands of steps what the paper's SGD needs far more for.
SHORT_SCHEDULE = {
    "optimiser": "muon",
    "learning_rate": 5e-4,
    "weight_decay": 0.05,
    "decay_share": 0.7,
}
SMALL_NETWORK = {
    "backbone": "mobilenetv4_conv_small.e2400_r224_in1k",
    "short_side": 480,
    "long_side": 800,
}
Data = Annotated[list[Path], typer.Option(help="A shard directory. Repeatable.")]
app = typer.Typer()


def train_in_process(recipe: str, data: Sequence[Path], run: Path, **overrides: Any) -> Path:
    return train_model(recipe, data, run, overrides=overrides, workers=0).directory


def detect_samples(pipeline: Pipeline, samples: Sequence[Sample]) -> list[ImageEvaluation]:
    return [
        ImageEvaluation(sample.annotations, to_annotations(pipeline(sample.image).regions))
        for sample in samples
    ]


def copy_to_both_splits(samples: Sequence[Sample]) -> Iterator[Sample]:
    for sample, split in product(samples, ("train", "val")):
        names = (f"{sample.name}-{index}" for index in count())
        yield replace(sample, name=next(n for n in names if assign_split(n, 0.5) == split))


def format_counts(counts: MatchCounts) -> str:
    return f"P {counts.precision:.3f}, R {counts.recall:.3f}, F {counts.f1:.3f}"


@app.command("overfit")
def overfit_detector(total_text: Path, runs: Path, photos: int = 4, steps: int = 200) -> None:
    """Polygon-FRCNN-3 on Inception-ResNet-v2, scored on its few training images."""
    curved_samples = (
        sample
        for sample in read_dataset("total-text", total_text, "train")
        if len(sample.annotations) <= 10 and any(a.curved for a in sample.annotations)
    )
    samples = list(islice(curved_samples, photos))
    overrides = {"learning_rate": 3e-4, "steps": steps, "warmup_steps": 20, "mix": None}
    with tempfile.TemporaryDirectory() as shards:
        # The same images under other names are the validation split, which sets the threshold.
        write_shards(copy_to_both_splits(samples), Path(shards), "few", val_fraction=0.5)
        model = train_in_process(
            "polygon-frcnn-3", [Path(shards)], runs / "overfit", **SHORT_SCHEDULE | overrides
        )
    counts = evaluate_detections(detect_samples(Pipeline.load(model, keep_non_text=True), samples))
    print(f"{counts.ground_truth_count} words: {format_counts(counts)}")


@app.command("detector")
def measure_detector(
    pairs: int, data: Data, total_text: Path, runs: Path, steps: int = 3000
) -> None:
    """One Polygon-FRCNN on a small backbone, and its box output, on Total-Text's test split."""
    overrides = SHORT_SCHEDULE | SMALL_NETWORK | {"steps": steps, "batch_size": 2}
    overrides |= {"validation_steps": 1500, "mix": {"total-text": 3, "icdar2015": 1}}
    name = f"polygon-frcnn-{pairs}"
    trained = Pipeline.load(train_in_process(name, data, runs / name, **overrides))
    samples = list(read_dataset("total-text", total_text, "test"))
    for output in ("polygon", "box"):
        pipeline = Pipeline(trained.detector.with_config(output=output), trained.classifier)
        results = evaluate_protocols(detect_samples(pipeline, samples))
        for (protocol, subset), counts in results.items():
            print(f"{name} {output}, {protocol}, {subset}: {format_counts(counts)}")


@app.command("classifier")
def measure_classifier(network: str, data: Data, crops: Path, runs: Path, steps: int = 300) -> None:
    """One of the paper's classifiers, on held-out crops of its three classes."""
    overrides = {"steps": steps, "drop_steps": steps // 10, "validation_steps": steps}
    overrides |= {"false_alarm_photos": 60, "validation_samples": 30}
    name = f"classifier-{network}"
    pipeline = Pipeline.load(classifier=train_in_process(name, data, runs / name, **overrides))
    classes = pipeline.classifier.architecture.classes
    samples = (
        s for s in read_dataset("crops", crops, "test") if s.annotations[0].script in classes
    )
    print(name, evaluate_pipeline(pipeline, samples, detect=False).format_tables(), sep="\n")


if __name__ == "__main__":
    enable_log_output()
    app()
