"""Find text of any shape in photos and scans, and name its script."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wildtext.distributed.data import label_dataset
    from wildtext.distributed.labeling import label_images
    from wildtext.distributed.train import train_model
    from wildtext.errors import ImageError, WildtextError
    from wildtext.labeling.summary import LabelSummary
    from wildtext.pipeline.pipeline import Pipeline
    from wildtext.pipeline.result import Result
    from wildtext.structures.region import Region

# ONNX Runtime reads this once, on import, and otherwise contacts a telemetry host.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "ImageError",
    "LabelSummary",
    "Pipeline",
    "Region",
    "Result",
    "WildtextError",
    "label_dataset",
    "label_images",
    "train_model",
]

# Each name is imported on first use, so that `import wildtext` loads neither Ray nor torch.
_MODULES = {
    "ImageError": "errors",
    "LabelSummary": "labeling.summary",
    "Pipeline": "pipeline.pipeline",
    "Region": "structures.region",
    "Result": "pipeline.result",
    "WildtextError": "errors",
    "label_dataset": "distributed.data",
    "label_images": "distributed.labeling",
    "train_model": "distributed.train",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
