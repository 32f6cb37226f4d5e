"""The architecture and inference settings of the ribbon detector."""

from enum import StrEnum

from pydantic import Field, PositiveInt

from wildtext.config.base import BackboneArchitecture, FrozenConfig

STRIDES = (8, 16, 32, 64)
"""Strides of the pyramid levels that propose ribbons, in pixels."""
SIDE_MULTIPLE = 32
"""The width and height of a network input are multiples of this."""
AUXILIARY_NETWORKS = ("slim", "checker")
"""Module names of the pruned proposal network and the rescorer, which are trained separately."""
RESCORER_CROP_WIDTH = 160
RESCORER_CROP_HEIGHT = 48


class Quality(StrEnum):
    """The trade-off between speed and accuracy."""

    fast = "fast"
    balanced = "balanced"
    best = "best"


class DetectorArchitecture(BackboneArchitecture):
    """The backbone must have feature maps at strides 4 to 32."""

    pairs: int = Field(5, ge=2)
    """Vertex pairs per ribbon."""
    channels: int = Field(64, ge=8)
    """Channels of the feature pyramid."""
    conv_rank: PositiveInt | None = None
    """Factorizes the stride-8 3x3 convolutions into 3x1 and 1x3 through this many channels."""
    head_channels: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (48, 64, 96, 256)
    """Output channels of the RoI head's three convolutions and its hidden linear layer."""
    int8: bool = False
    """The model includes a proposal network quantized to 8 bits, for CPUs."""
    int8_head: bool = False
    """It also includes a quantized RoI head. Export sets this to `int8`."""
    pruned: bool = Field(False, alias="slim")
    """The model includes a pruned proposal network, which is then the one that is quantized."""
    rescorer: bool = Field(False, alias="checker")
    """The model includes a rescorer, which runs at quality `best`."""


SMALL_ARCHITECTURE = DetectorArchitecture(backbone="mobilenetv4_narrow", conv_rank=32)
"""For CPUs."""
LARGE_ARCHITECTURE = DetectorArchitecture(
    backbone="convnext_tiny_short", channels=128, head_channels=(96, 128, 128, 384)
)
"""For GPUs, and as a teacher for distillation."""


class DetectorInferenceConfig(FrozenConfig):
    """Stored inference settings. Heights are in pixels of the base pass's input."""

    input_pixels: int = Field(600_000, gt=0, alias="pixels")
    """The base pass resizes an image to this area, keeping its aspect ratio."""
    max_scale: float = Field(2.0, ge=1, alias="max_enlargement")
    """Limit on the factor by which a small image is enlarged."""
    proposal_threshold: float = Field(0.2, gt=0, lt=1)
    """Minimum first-stage score of a proposal."""
    refine_iterations: int = Field(2, gt=0, alias="head_passes")
    """Maximum number of times that the RoI head refines a proposal."""
    threshold: float = Field(0.36, ge=0, le=1)
    """Minimum final score of a region."""
    penalty_height_px: float = Field(24, ge=0, alias="doubtful_thickness")
    """Smaller text gets a score penalty. 0 disables it."""
    non_text_exponent: float = Field(0.15, ge=0, alias="non_text_doubt")
    """Strength of the penalty for the classifier's non-text probability. 0 disables it."""
    small_text_height_px: float = Field(14, ge=0, alias="fine_print_thickness")
    """Detections below this height count as small text."""
    small_text_min_count: int = Field(48, gt=0, alias="fine_print_count")
    """This many small detections trigger the small-text pass."""
    small_text_max_pixels: int = Field(4_000_000, gt=0, alias="fine_print_pixels")
    """Maximum image area of the small-text pass."""
    tile_megapixels: float = Field(30, ge=0)
    """A larger image also gets the tiled pass."""
    large_text_height_px: float = Field(90, gt=0, alias="huge_thickness")
    """Text above this height triggers the large-text pass."""
