"""Options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from wildtext.config import detector as detector_config
from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed.cluster import ADDRESS_VARIABLE, WAIT_VARIABLE
from wildtext.errors import WildtextError
from wildtext.utils.paths import resolve_path


def path_option(*names: str, **settings: Any) -> Any:
    """Return a Typer option that takes a local path or an s3:// URL."""
    return Option(*names, parser=resolve_path, metavar="PATH", **settings)


def build_pipeline_config(arguments: Mapping[str, Any]) -> PipelineConfig:
    """Return the config of a command's `arguments`, which are named like its fields."""
    engines = {}
    for value in arguments.get("recognizers") or ():
        script, _, engine = value.partition("=")
        if not engine.strip():
            raise WildtextError(f"--recognizer takes SCRIPT=ENGINE, got {value!r}")
        engines[script.strip()] = engine.strip()
    return PipelineConfig.from_arguments(arguments, recognizers=engines)


Detector = Annotated[
    Path | None, path_option(help="A detector's model directory.", show_default="bundled")
]
Classifier = Annotated[
    Path | None, path_option(help="A classifier's model directory.", show_default="bundled")
]
Gpu = Annotated[bool, Option("--gpu", help="Use CUDA GPUs. Needs the train extra.")]
WorkersPerGpu = Annotated[int, Option(min=1, help="Workers that share each GPU.")]
Quality = Annotated[
    detector_config.Quality, Option(help="The detector's trade-off between speed and accuracy.")
]
Threshold = Annotated[
    float | None, Option(help="The minimum score of a region.", show_default="the model's")
]
KeepNonText = Annotated[
    bool, Option("--keep-non-text", help="Keep the regions classified as non_text.")
]
TileMegapixels = Annotated[
    float | None, Option(help="Larger images also get a tiled pass.", show_default="30")
]
Dpi = Annotated[float, Option(help="The resolution at which PDF pages are rendered.")]
MaxMegapixels = Annotated[float, Option(help="Larger images are refused.")]
Recognize = Annotated[
    bool, Option("--recognize", help="Read each region with its script's recognizer.")
]
Recognizers = Annotated[
    list[str] | None,
    Option(
        "--recognizer",
        metavar="SCRIPT=ENGINE",
        help="rapidocr, tesseract:LANGUAGE, MODULE:FACTORY or none. Repeatable.",
    ),
]
Address = Annotated[
    str | None,
    Option(
        "--address",
        envvar=ADDRESS_VARIABLE,
        help="HOST:PORT of a Ray cluster that sees the same paths, or auto.",
    ),
]
Wait = Annotated[
    float,
    Option(
        "--wait",
        min=0,
        envvar=WAIT_VARIABLE,
        help="Seconds to wait for the cluster to free or add workers.",
    ),
]
ShardsOutput = Annotated[Path, path_option("--out", help="A new directory for the shards.")]
ValFraction = Annotated[
    float,
    Option("--val-share", min=0, max=0.9, help="The fraction of samples used for validation."),
]
