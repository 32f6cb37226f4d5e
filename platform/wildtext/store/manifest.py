"""The record of the models and settings that produced a directory of labels."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from wildtext.config.detector import Quality
from wildtext.config.models import compute_model_digest, resolve_model_directory
from wildtext.config.pipeline import PipelineConfig
from wildtext.store.upgrade import upgrade_manifest
from wildtext.utils.json_files import read_json

MANIFEST_NAME = "_labels.json"


class LabelManifest(BaseModel):
    """Everything that determines the rows. A directory never mixes two manifests."""

    format_version: Literal[2] = 2
    detector: str
    """The digest of the model directory, as is `classifier`."""
    classifier: str
    quality: Quality
    threshold: float | None
    keep_non_text: bool
    tile_megapixels: float | None
    dpi: float
    gpu: bool | None
    """A GPU runs other networks, in half precision. None if format 1 did not record it."""
    recognizers: dict[str, str] = Field(default_factory=dict)
    """The engine and version that read each script. Empty without recognition."""

    @model_validator(mode="before")
    @classmethod
    def _upgrade_stored(cls, stored: Any) -> Any:
        return upgrade_manifest(stored) if isinstance(stored, dict) else stored

    @classmethod
    def from_config(cls, config: PipelineConfig, engines: dict[str, str] | None = None) -> Self:
        """Return the manifest of the rows that `config` produces with these versioned `engines`."""
        digests = {
            role: compute_model_digest(resolve_model_directory(getattr(config, role), role))
            for role in ("detector", "classifier")
        }
        return cls.model_validate(dict(config) | digests | {"recognizers": engines or {}})


def read_manifest(directory: Path) -> LabelManifest:
    """Return the manifest, or raise WildtextError if `directory` does not hold labels."""
    return read_json(directory / MANIFEST_NAME, LabelManifest, "a directory of labels")
