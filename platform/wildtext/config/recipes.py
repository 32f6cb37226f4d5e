"""Recipes: flat YAML files that say what to train and how, parsed into typed parts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from wildtext.config.base import FrozenConfig
from wildtext.config.baseline import BaselineArchitecture, ResizeConfig
from wildtext.config.classifier import Classes, ClassifierArchitecture
from wildtext.config.detector import (
    AUXILIARY_NETWORKS,
    SIDE_MULTIPLE,
    SMALL_ARCHITECTURE,
    DetectorArchitecture,
)
from wildtext.config.models import ModelConfig, Role, resolve_model_directory
from wildtext.config.trainer import TrainerConfig
from wildtext.config.yaml_files import JOBS_DIRECTORY, read_yaml_file
from wildtext.errors import WildtextError, format_validation_error
from wildtext.structures.scripts import SCRIPTS

BUNDLED_MODEL_NAME = "shipped"
ViewSide = Annotated[int, Field(ge=128, multiple_of=SIDE_MULTIPLE)]


class TaskOptions(FrozenConfig):
    """Initialization and data settings that every model kind has."""

    model_config = ConfigDict(allow_inf_nan=False)

    pretrained: bool = True
    """Initialize the backbone with ImageNet weights, which timm downloads once."""
    mix: dict[str, PositiveFloat] | None = None
    """The sampling weight of each dataset, by name. None gives all the same weight."""
    validation_samples: int = Field(default=500, gt=0)
    """The maximum scored per dataset, or for a classifier per class of each dataset."""


class FineTuningOptions(TaskOptions):
    """How a run with a starting model avoids forgetting. Without one they have no effect."""

    preserve: bool = True
    """Keep its batch norm statistics, calibration and classes, and apply the next two keys."""
    replay_fraction: float = Field(default=0.4, ge=0, lt=1)
    """The fraction of samples that come from the bundled synthetic replay data."""
    anchor_steps: int = Field(default=100, gt=0)
    """The time constant of the decay toward the starting weights, in steps."""


class DetectorOptions(FineTuningOptions):
    view_sizes: list[tuple[ViewSide, ViewSide]] = Field(default=[(512, 384)], min_length=1)
    """The (width, height) of training crops in pixels. Each batch takes one at random."""
    crops_per_image: int = Field(default=2, gt=0)
    """How many crops are taken from an image each time that it is decoded."""
    flip_probability: float = Field(default=0, ge=0, le=1)
    frozen_stages: int = Field(default=0, ge=0, le=3)
    """How many of the backbone's stages, from stride 4 up, keep their weights and statistics."""
    teacher: str | None = None
    """A detector to distill: a model directory, or `shipped`."""
    unlabeled: list[str] = Field(default_factory=list)
    """The names of datasets on which only the teacher's outputs are learned."""

    @model_validator(mode="after")
    def _check_unlabeled(self) -> Self:
        if self.unlabeled and not self.teacher:
            raise ValueError(f"unlabeled={self.unlabeled} needs a teacher")
        return self


class BaselineOptions(TaskOptions, ResizeConfig):
    """The baseline trains on whole images, resized as at inference."""


class ClassifierOptions(FineTuningOptions):
    classes: Classes | Literal["auto"] = SCRIPTS
    """`auto` is every class in the training data, and those of a preserved starting model."""
    class_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The sampling weight of each class, 1 by default. It is also the classifier's prior."""
    label_smoothing: float = Field(default=0.02, ge=0, lt=1)
    label_noise: float = Field(default=0, ge=0, lt=0.5, alias="mislabelled_text")
    """The expected fraction of text crops that are labeled non-text."""
    max_mined_images: int = Field(default=1000, ge=0, alias="false_alarm_photos")
    """How many images of each dataset are mined for the detector's false positives."""

    @model_validator(mode="after")
    def _check_class_weights(self) -> Self:
        if self.classes != "auto" and (unknown := self.class_weights.keys() - set(self.classes)):
            raise ValueError(
                f"class_weights has {sorted(unknown)}, which classes={list(self.classes)} lacks"
            )
        return self

    def includes_class(self, script: str) -> bool:
        return self.classes == "auto" or script in self.classes


_PARTS_BY_MODEL: dict[str, tuple[type[FrozenConfig], type[TaskOptions]]] = {
    "detector": (DetectorArchitecture, DetectorOptions),
    "polygon-frcnn": (BaselineArchitecture, BaselineOptions),
    "classifier": (ClassifierArchitecture, ClassifierOptions),
}


@dataclass(frozen=True)
class Recipe[Architecture: FrozenConfig, Options: TaskOptions]:
    """A parsed recipe. Each flat key belongs to one of the three parts."""

    model: str
    """The model kind: `detector`, `polygon-frcnn` or `classifier`."""
    trainer: TrainerConfig
    architecture: Architecture
    options: Options
    explicit_keys: Mapping[str, Any] = field(compare=False)
    """The flat keys as given, without defaults."""

    @property
    def role(self) -> Role:
        return "classifier" if self.model == "classifier" else "detector"

    def to_dict(self) -> dict[str, Any]:
        """Return every flat key with its JSON value, defaults included."""
        keys: dict[str, Any] = {"model": self.model}
        for part in (self.trainer, self.architecture, self.options):
            keys |= part.model_dump(mode="json", exclude={"pruned"})
        return keys

    def with_defaults(self, defaults: Mapping[str, Any]) -> Recipe:
        """Return this recipe with `defaults` for the flat keys that it does not set."""
        return parse_recipe({**defaults, **self.explicit_keys})


def load_recipe(name: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a recipe.

    Args:
        name: The path of a YAML file, or the name of a recipe in `jobs/`.
        overrides: Flat keys that replace those in the file.

    Raises:
        WildtextError: The file is missing or is not a valid recipe.
    """
    path, keys = read_yaml_file(os.fspath(name), JOBS_DIRECTORY, "recipe")
    if not isinstance(keys, dict):
        raise WildtextError(f"{path} must hold `key: value` lines, got {type(keys).__name__}")
    try:
        return parse_recipe(keys | dict(overrides or {}))
    except WildtextError as error:
        raise WildtextError(f"{path}: {error}") from error


def parse_recipe(keys: Mapping[str, Any]) -> Recipe:
    """Validate flat keys and split them into a `Recipe`'s parts.

    Raises:
        WildtextError: A key is unknown or missing, or a value is invalid.
    """
    remaining = dict(keys)
    model = remaining.pop("model", None)
    if not isinstance(model, str) or model not in _PARTS_BY_MODEL:
        raise WildtextError(f"model must be one of {', '.join(_PARTS_BY_MODEL)}, got {model!r}")
    if model == "detector":
        if remaining.pop("slim", False):
            raise WildtextError(
                "slim is no longer supported, since the default network is as fast as a pruned "
                "one: remove the key. To speed up another detector, name it as `teacher`"
            )
        if "backbone" not in remaining:
            remaining = SMALL_ARCHITECTURE.model_dump(exclude={"pruned"}) | remaining
    architecture_type, options_type = _PARTS_BY_MODEL[model]
    # The options come first, since they take `classes`, which may be `auto`.
    options = _pop_part(options_type, remaining)
    architecture = _pop_part(architecture_type, remaining)
    trainer = _pop_part(TrainerConfig, remaining)
    if remaining:
        raise WildtextError(f"unknown key for model={model}: {', '.join(map(str, remaining))}")
    return Recipe(model, trainer, architecture, options, dict(keys))


def inherit_architecture(recipe: Recipe, start: ModelConfig) -> Recipe:
    """Return `recipe` with the architecture of `start` for the keys that it does not set.

    Raises:
        WildtextError: `start` is of another model kind.
    """
    if start.kind != recipe.model:
        raise WildtextError(f"the recipe has model={recipe.model}, but --from is a {start.kind}")
    excluded = set(AUXILIARY_NETWORKS)
    if recipe.role == "classifier" and not recipe.options.preserve:
        excluded.add("classes")
    stored = start.architecture.model_dump(mode="json")
    return recipe.with_defaults({key: stored[key] for key in stored.keys() - excluded})


def resolve_named_model(name: str, role: Role) -> Path:
    """Return the directory of a model that is given by its path, or as `shipped`."""
    return resolve_model_directory(None if name == BUNDLED_MODEL_NAME else name, role)


def _pop_part[Part: FrozenConfig](part_type: type[Part], keys: dict[str, Any]) -> Part:
    names = (info.alias or name for name, info in part_type.model_fields.items())
    try:
        return part_type.model_validate({name: keys.pop(name) for name in names if name in keys})
    except ValidationError as error:
        raise WildtextError(format_validation_error(error)) from error
