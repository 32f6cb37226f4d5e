"""The interface between a model kind and the code that runs its training."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from torch import nn

from wildtext.config.models import ModelConfig
from wildtext.config.recipes import Recipe
from wildtext.modeling.networks import build_network
from wildtext.modeling.serialization.weights import load_network
from wildtext.structures.annotations import Split
from wildtext.training.data.loader import BatchLoader, WeightedDataset
from wildtext.training.data.mixture import DatasetWeights
from wildtext.training.engine import Engine
from wildtext.training.validation import ValidationResult


@dataclass(frozen=True)
class RunInputs:
    recipe: Recipe
    dataset_weights: DatasetWeights
    run_directory: Path
    start_directory: Path | None
    """The model to fine-tune."""
    start_config: ModelConfig | None
    start_digest: str | None
    detector_directory: Path | None
    """The detector that mines a classifier's hard negatives. None is the bundled one."""

    def open_split(self, split: Split) -> list[WeightedDataset]:
        return [
            WeightedDataset(dataset.manifest.name, dataset.create_sampler(split), weight)
            for dataset, weight in self.dataset_weights.items()
        ]


@dataclass(frozen=True)
class TrainingTask[Config: ModelConfig](ABC):
    """A model kind's data, initialization, objective and validation.

    The driver creates the task and pickles it to the workers.
    """

    inputs: RunInputs
    model_config: Config
    """The config before training, without scores or calibrated settings."""
    loader: BatchLoader
    validation_datasets: Sequence[WeightedDataset]

    @classmethod
    def check_inputs(cls, inputs: RunInputs) -> None:
        """Raise a WildtextError for inputs that cannot work, before any file is written."""
        return

    @classmethod
    def get_input_models(cls, inputs: RunInputs) -> dict[str, Path]:
        """Return the directories of the models that the run depends on, but for its start."""
        return {}

    @classmethod
    def preserves_start(cls, inputs: RunInputs) -> bool:
        """Return whether the run is a fine-tuning that must not forget."""
        return inputs.start_directory is not None and inputs.recipe.options.preserve

    @property
    def anchor_steps(self) -> int | None:
        """The argument of `Trainer`."""
        return (
            self.inputs.recipe.options.anchor_steps if self.preserves_start(self.inputs) else None
        )

    @classmethod
    @abstractmethod
    def create(cls, inputs: RunInputs, engine: Engine) -> Self:
        """Open the data for the workers of `engine`, which also runs any preprocessing."""

    def initialize_objective(self) -> nn.Module:
        """Return the objective with the weights of step 0."""
        return self.build_objective(self.initialize_network())

    def initialize_network(self) -> nn.Module:
        """Return the network with the weights of step 0."""
        if self.inputs.start_directory:
            return load_network(self.inputs.start_directory, self.model_config)
        return build_network(self.model_config, self.inputs.recipe.options.pretrained)

    @abstractmethod
    def build_objective(self, network: nn.Module) -> nn.Module:
        """Return a module that holds `network` and maps a batch of `loader` to named losses."""

    @abstractmethod
    def validate_network(self, network: nn.Module) -> ValidationResult:
        """Score `network`, which is in evaluation mode. All workers call this together."""

    def iter_calibration_images(self) -> Iterator[np.ndarray]:
        """Yield typical network inputs (height, width, 3) for int8 quantization."""
        yield from ()
