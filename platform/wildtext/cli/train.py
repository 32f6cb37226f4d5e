"""wildtext train"""

import os
from pathlib import Path
from typing import Annotated, Any

import yaml
from typer import Argument, Option

from wildtext.cli import options
from wildtext.cli.console import enable_log_output, print_line, suppress_native_stderr
from wildtext.config.recipes import load_recipe
from wildtext.config.yaml_files import parse_yaml
from wildtext.distributed.cluster import ADDRESS_VARIABLE, DEFAULT_WAIT_TIMEOUT_S
from wildtext.distributed.train import TrainedModel, TrainingJob, run_training_job
from wildtext.errors import WildtextError


def train(
    recipe: Annotated[str, Argument(help="A YAML file, or the name of a recipe in jobs/.")],
    data: Annotated[list[Path], options.path_option(help="A shard directory. Repeatable.")],
    output_directory: Annotated[
        Path, options.path_option("--out", help="The run's directory. Reuse it to resume.")
    ],
    start_from: Annotated[
        str | None, Option("--from", help="A model directory to fine-tune, or `shipped`.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Overrides a recipe key. Repeatable."),
    ] = None,
    detector: Annotated[
        Path | None,
        options.path_option(
            help="The detector whose false positives are a classifier's non-text examples.",
            show_default="shipped",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            min=0,
            help="Ray Train workers, or 0 to train in this process without Ray.",
            show_default="one per GPU, or one per CPU up to batch_size / 4",
        ),
    ] = None,
    gpu: options.Gpu = False,
    address: options.Address = None,
    wait: options.Wait = DEFAULT_WAIT_TIMEOUT_S,
    export_best: Annotated[
        bool,
        Option(
            "--export-best",
            help="Take no steps, and export the best weights so far to OUT/model-step-N.",
        ),
    ] = False,
) -> None:
    """Train a detector or a classifier, and export it to OUT/model."""
    if workers == 0 and address == os.environ.get(ADDRESS_VARIABLE):
        address = None  # a submitted job has the variable set
    job = TrainingJob(
        recipe=load_recipe(recipe, dict(map(parse_assignment, assignments or []))),
        data_directories=data,
        run_directory=output_directory,
        start_from=start_from,
        detector_directory=detector,
        worker_count=workers,
        gpu=gpu,
        address=address,
        wait_timeout_s=wait,
        export_best=export_best,
    )
    enable_log_output()
    with suppress_native_stderr():
        model = run_training_job(job)
    for line in format_scores(model):
        print_line(line)
    print_line(f"The model is in {model.directory}")


def format_scores(model: TrainedModel) -> list[str]:
    """Return the validation scores: after fine-tuning, as a table beside the starting model's."""
    if not model.initial_validation:
        return [f"validation {name}: {score:.4f}" for name, score in model.validation.items()]
    names = model.initial_validation | model.validation
    width = max(map(len, [*names, "validation"]))
    lines = [f"{'validation':{width}}  {'before':>6}  {'after':>6}"]
    for name in names:
        columns = (model.initial_validation, model.validation)
        cells = (f"{scores[name]:.4f}" if name in scores else f"{'-':>6}" for scores in columns)
        lines.append("  ".join([name.ljust(width), *cells]))
    if model.step == 0:
        lines.append("No step validated as well as the starting model, so its weights were kept")
    return lines


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`, and parse the value as YAML, as in a recipe file."""
    key, separator, value = assignment.partition("=")
    if not (key.strip() and separator and value.strip()):
        raise WildtextError(f"--set expects KEY=VALUE, got {assignment!r}")
    try:
        return key.strip(), parse_yaml(value)
    except yaml.YAMLError as error:
        raise WildtextError(f"--set {assignment}: the value is not valid YAML: {error}") from error
