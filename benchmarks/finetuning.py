"""What fine-tuning on a narrow dataset gains on that data, and loses on other data."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from wildtext import Pipeline, train_model
from wildtext.cli.console import enable_log_output
from wildtext.cli.train import parse_assignment
from wildtext.config.recipes import load_recipe, resolve_named_model
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.evaluation.detection import ImageEvaluation, evaluate_detections, to_annotations
from wildtext.evaluation.lines import evaluate_whole_lines


def print_scores(title: str, pipeline: Pipeline, datasets: list[Path], signs: list[Path]) -> None:
    for dataset in map(ShardedDataset.open, datasets):
        images = [
            ImageEvaluation(sample.annotations, to_annotations(pipeline(sample.image).regions))
            for sample in dataset.read_samples("val")
        ]
        f_score, whole = evaluate_detections(images).f1, evaluate_whole_lines(images).recall
        scripts = Counter(region.script for image in images for region in image.detections)
        name = dataset.manifest.name
        print(f"{title}, {name}: F {f_score:.3f}, whole lines {whole:.3f}, {dict(scripts)}")
    for path in signs:
        scripts = Counter(region.script for region in pipeline(path).regions)
        print(f"{title}, {path.name}: {dict(scripts)}")


def main(
    recipe: str,
    data: Path,
    other_data: Annotated[list[Path], typer.Argument(help="Shards that are only scored.")],
    start_from: Annotated[str, typer.Option("--from")] = "shipped",
    assignments: Annotated[list[str] | None, typer.Option("--set")] = None,
    signs: Annotated[list[Path] | None, typer.Option("--sign", help="An image to list.")] = None,
) -> None:
    """Fine-tune on DATA, and score the validation splits before and after."""
    role, overrides = load_recipe(recipe).role, dict(map(parse_assignment, assignments or []))
    start, datasets = resolve_named_model(start_from, role), [data, *other_data]
    print_scores("before", Pipeline.load(**{role: start}), datasets, signs or [])
    with tempfile.TemporaryDirectory() as run:
        model = train_model(recipe, data, run, start_from=start, overrides=overrides, workers=0)
        print_scores(f"step {model.step}", Pipeline.load(**{role: model}), datasets, signs or [])


if __name__ == "__main__":
    enable_log_output()
    typer.run(main)
