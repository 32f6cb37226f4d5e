"""wildtext evaluate"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wildtext.cli import options
from wildtext.cli.console import print_line, print_warning
from wildtext.config.detector import Quality
from wildtext.datasets.formats.registry import READABLE_FORMATS
from wildtext.errors import WildtextError
from wildtext.evaluation.evaluator import evaluate_dataset, evaluate_saved_detections
from wildtext.pipeline.pipeline import Pipeline
from wildtext.utils.paths import resolve_path


def evaluate(
    format_name: Annotated[
        str,
        Argument(
            metavar="FORMAT",
            help=f"A dataset's test split ({', '.join(READABLE_FORMATS)}), or files, for a "
            f"directory or zip of ground-truth files. Of shards, the validation split is used.",
        ),
    ],
    ground_truth: Annotated[
        Path,
        Argument(parser=resolve_path, metavar="TRUTH", help="The dataset's directory or file."),
    ],
    detections: Annotated[
        Path | None,
        options.path_option(help="Evaluate label output or ICDAR result files, and run no model."),
    ] = None,
    detector: options.Detector = None,
    classifier: options.Classifier = None,
    quality: options.Quality = Quality.balanced,
    gpu: options.Gpu = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Evaluate the detector, the classifier and both together, or saved detections."""
    if detections and (detector or classifier):
        raise WildtextError("pass --detections or a model, not both")
    if detections:
        result = evaluate_saved_detections(detections, format_name, ground_truth)
    else:
        pipeline = Pipeline.load(detector, classifier, quality=quality, gpu=gpu)
        result = evaluate_dataset(pipeline, format_name, ground_truth)
    for warning in result.warnings:
        print_warning(warning)
    print_line(json.dumps(result.to_dict(), indent=2) if as_json else result.format_tables())
