"""The architecture and inference settings of the script classifier."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from wildtext.config.base import BackboneArchitecture, FrozenConfig
from wildtext.structures.scripts import SCRIPTS


def _check_distinct(classes: tuple[str, ...]) -> tuple[str, ...]:
    if duplicates := sorted({name for name in classes if classes.count(name) > 1}):
        raise ValueError(f"a class is listed twice: {', '.join(duplicates)}")
    return classes


Classes = Annotated[tuple[str, ...], Field(min_length=2), AfterValidator(_check_distinct)]


class ClassifierArchitecture(BackboneArchitecture):
    """`backbone` and `stride` apply only to the `compact` network."""

    network: Literal["compact", "5-layer", "7-layer", "9-layer", "11-layer", "frozen-vgg16"] = (
        "compact"
    )
    """wildtext's network, or a baseline, which resizes each region to a single crop."""
    stride: Literal[16, 32] = 16
    """The stride at which the backbone is truncated."""
    classes: Classes = SCRIPTS
    crop_width: int = Field(160, ge=32)
    crop_height: int = Field(48, ge=16)
    int8: bool = False
    """The ONNX graph is quantized to 8 bits, which is faster on CPUs."""


class ClassifierInferenceConfig(FrozenConfig):
    """Stored inference settings."""

    max_crops: int = Field(4, gt=0)
    """Maximum number of crops per region, spaced evenly along it."""
    temperature: float = Field(1.0, gt=0)
    """Logits are divided by this. Training calibrates it on validation data."""
    non_text_threshold: float = Field(0.5, ge=0, le=1)
    """A region is non-text from this probability up. Otherwise it gets the most probable script."""
