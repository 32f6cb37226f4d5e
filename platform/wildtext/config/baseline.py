"""The architecture and inference settings of the baseline detector, Polygon-FRCNN as published."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat

from wildtext.config.base import BackboneArchitecture, FrozenConfig

STRIDE = 16
"""Stride of the only feature map, in pixels."""


class BaselineArchitecture(BackboneArchitecture):
    backbone: str = "inception_resnet_v2.tf_in1k"
    """A timm model, which is truncated at stride 16."""
    pairs: int = Field(3, ge=2)
    """Vertex pairs per ribbon."""
    anchor_sizes: tuple[PositiveFloat, ...] = Field((24, 48, 96, 192, 384), min_length=1)
    """Square roots of the anchor areas, in pixels."""
    anchor_aspects: tuple[PositiveFloat, ...] = Field((0.5, 1, 2.2, 5), min_length=1)
    """Anchor widths divided by heights."""


class ResizeConfig(FrozenConfig):
    """Settings that training and inference share."""

    short_side: int = Field(600, ge=64)
    long_side: int = Field(1024, ge=64)
    """An image is resized until either side reaches its limit in pixels."""
    output: Literal["polygon", "box"] = "polygon"
    """The network predicts both. `box` gives the paper's Box-FRCNN."""

    def compute_scale(self, width: int, height: int) -> float:
        """Return the resize factor for an image of this size in pixels."""
        return min(self.short_side / min(width, height), self.long_side / max(width, height))


class BaselineInferenceConfig(ResizeConfig):
    """Stored inference settings."""

    threshold: float = Field(0.5, ge=0, le=1)
    """Minimum score of a region."""

    non_text_exponent: ClassVar[float] = 0
    """The classifier does not affect a baseline detector's scores."""

    @property
    def input_pixels(self) -> int:
        """The largest area to which an image is resized."""
        return self.short_side * self.long_side
