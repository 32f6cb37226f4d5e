"""A model is a directory with `model.json`, `weights.safetensors` and one ONNX file per graph."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, TypeAdapter, model_validator

from wildtext.config.base import BackboneArchitecture, FrozenConfig
from wildtext.config.baseline import BaselineArchitecture, BaselineInferenceConfig
from wildtext.config.classifier import ClassifierArchitecture, ClassifierInferenceConfig
from wildtext.config.detector import DetectorArchitecture, DetectorInferenceConfig, Quality
from wildtext.errors import WildtextError
from wildtext.structures.images import MEAN_PIXEL_VALUE, PIXEL_STD
from wildtext.utils.json_files import read_json
from wildtext.utils.paths import resolve_path

CONFIG_FILE_NAME = "model.json"
WEIGHTS_FILE_NAME = "weights.safetensors"
BUNDLED_MODELS_DIRECTORY = Path(__file__).parents[1] / "weights"
FAST_AREA_FRACTION = 0.3
"""Input area at quality `fast`, relative to `balanced`."""

Role = Literal["detector", "classifier"]
ModelPath = str | os.PathLike[str] | None
"""A model directory, local or on S3, or None for the bundled model."""


class _ModelConfig(FrozenConfig):
    """The content of `model.json`."""

    model_config = ConfigDict(extra="ignore")
    role: ClassVar[Role] = "detector"

    format_version: Literal[1] = 1
    kind: str
    architecture: BackboneArchitecture
    inference: FrozenConfig
    recipe: dict[str, Any] = Field(default_factory=dict)
    training_data: dict[str, int] = Field(default_factory=dict)
    """The number of training samples in each dataset."""
    validation: dict[str, float] = Field(default_factory=dict)
    """Metrics on the validation splits."""

    @model_validator(mode="before")
    @classmethod
    def _upgrade_stored(cls, data: Any) -> Any:
        is_stored = isinstance(data, dict) and isinstance(data.get("architecture"), dict)
        return upgrade_model_config(data) if is_stored and "format_version" in data else data

    def with_inference(self, **changes: Any) -> Self:
        """Return a copy with these fields of `inference` replaced."""
        return self.with_changes(inference=self.inference.with_changes(**changes))

    def with_architecture(self, **changes: Any) -> Self:
        """Return a copy with these fields of `architecture` replaced."""
        return self.with_changes(architecture=self.architecture.with_changes(**changes))

    def with_networks(self, **flags: bool) -> Self:
        """Set `int8`, `pruned` or `rescorer`, where this kind of model has them."""
        fields = type(self.architecture).model_fields
        return self.with_architecture(**{k: v for k, v in flags.items() if k in fields})

    def for_quality(self, quality: Quality) -> Self:
        """Return the networks and settings that run at `quality`."""
        return self


class DetectorConfig(_ModelConfig):
    kind: Literal["detector"] = "detector"
    architecture: DetectorArchitecture
    inference: DetectorInferenceConfig = Field(DetectorInferenceConfig(), alias="settings")

    def for_quality(self, quality: Quality) -> Self:
        if quality == Quality.best:
            return self.with_networks(int8=False, pruned=False)
        config = self.with_networks(rescorer=False)
        if quality == Quality.fast:
            pixels = round(self.inference.input_pixels * FAST_AREA_FRACTION)
            config = config.with_inference(
                input_pixels=pixels, refine_iterations=1, penalty_height_px=0
            )
        return config

    def get_onnx_files(self) -> dict[str, str]:
        """Return the file name of each graph, choosing the fastest variants."""
        files = {"proposer": "proposer.onnx", "head": "head.onnx"}
        if self.architecture.int8:
            files["proposer"] = "proposer-int8.onnx"
        elif self.architecture.pruned:
            files["proposer"] = "proposer-slim.onnx"
        if self.architecture.int8 and self.architecture.int8_head:
            files["head"] = "head-int8.onnx"
        if self.architecture.rescorer:
            files["checker"] = "checker.onnx"
        return files


class BaselineConfig(_ModelConfig):
    kind: Literal["polygon-frcnn"] = "polygon-frcnn"
    architecture: BaselineArchitecture
    inference: BaselineInferenceConfig = Field(BaselineInferenceConfig(), alias="settings")

    def get_onnx_files(self) -> dict[str, str]:
        """Return the file name of each graph."""
        return {"proposer": "proposer.onnx", "head": "head.onnx"}


class ClassifierConfig(_ModelConfig):
    role = "classifier"

    kind: Literal["classifier"] = "classifier"
    architecture: ClassifierArchitecture
    inference: ClassifierInferenceConfig = Field(ClassifierInferenceConfig(), alias="settings")

    def get_onnx_files(self) -> dict[str, str]:
        """Return the file name of each graph."""
        return {
            "classifier": "classifier-int8.onnx" if self.architecture.int8 else "classifier.onnx"
        }


ModelConfig = DetectorConfig | BaselineConfig | ClassifierConfig
MODEL_CONFIG_ADAPTER: TypeAdapter[ModelConfig] = TypeAdapter(
    Annotated[ModelConfig, Field(discriminator="kind")]
)


def upgrade_model_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in the keys that older releases did not store with the values that they used."""
    is_inception = str(stored["architecture"].get("backbone")).startswith("inception")
    normalization = (127.5, 127.5) if is_inception else (MEAN_PIXEL_VALUE, PIXEL_STD)
    upgraded = {"architecture": {"pixel_normalization": normalization} | stored["architecture"]}
    if stored.get("kind") == "detector" and isinstance(stored.get("settings"), dict):
        upgraded["settings"] = {"doubtful_thickness": 0, "non_text_doubt": 0} | stored["settings"]
    return stored | upgraded


def resolve_model_directory(path: ModelPath, role: Role) -> Path:
    """Return the directory at `path`, or that of the bundled model for None."""
    return BUNDLED_MODELS_DIRECTORY / role if path is None else resolve_path(path)


def load_model_config(directory: Path, role: Role) -> ModelConfig:
    """Read a model's `model.json`. Raises WildtextError if it is invalid or has another role."""
    config = read_json(directory / CONFIG_FILE_NAME, MODEL_CONFIG_ADAPTER, f"a {role}")
    if config.role != role:
        raise WildtextError(f"{directory} is not a {role}: its kind is {config.kind}")
    return config


def compute_model_digest(directory: Path) -> str:
    """Return a hash of a model's config and weights, which does not depend on its path."""
    digest = hashlib.sha256()
    for name in (CONFIG_FILE_NAME, WEIGHTS_FILE_NAME):
        try:
            digest.update((directory / name).read_bytes())
        except OSError as error:
            raise WildtextError(f"{directory} is not a complete model: {error}") from error
    return digest.hexdigest()[:16]
