"""Base classes of the configuration schemas."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from wildtext.errors import WildtextError, format_validation_error


class FrozenConfig(BaseModel):
    """An immutable schema. A field's alias is its stored key, and input may use either name."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True
    )

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Validate a user's options. Raises WildtextError, which names the invalid ones."""
        try:
            return cls(**options)
        except ValidationError as error:
            raise WildtextError(f"invalid option {format_validation_error(error)}") from error

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **overrides: Any) -> Self:
        """As `from_options`, for those of a function's arguments that are named like a field."""
        options = {name: arguments[name] for name in cls.model_fields if name in arguments}
        return cls.from_options(**options | overrides)

    def with_changes(self, **changes: Any) -> Self:
        """Return a validated copy in which the named fields are replaced."""
        return self.model_validate(dict(self) | changes)


class BackboneArchitecture(FrozenConfig):
    """The part of an architecture that defines its feature extractor."""

    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    """The name of a timm model, or a key of `modeling.backbone.CUSTOM_BACKBONES`."""
    pixel_normalization: tuple[float, PositiveFloat] | None = None
    """Mean and standard deviation of pixels from 0 to 255. None takes them from timm."""
    drop_path_rate: float = Field(0, ge=0, lt=1)
    """Stochastic depth in the backbone during training."""
