"""Training the ribbon detector."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from torch import nn

from wildtext.config.detector import SMALL_ARCHITECTURE
from wildtext.config.models import DetectorConfig, load_model_config, resolve_model_directory
from wildtext.config.recipes import resolve_named_model
from wildtext.errors import WildtextError
from wildtext.modeling.detector import PolygonFRCNN
from wildtext.modeling.serialization.weights import load_network
from wildtext.training.data.detector_transforms import SourceImage
from wildtext.training.data.loader import BatchLoader, WeightedDataset
from wildtext.training.data.mixture import open_replay_dataset
from wildtext.training.data.targets import make_detector_batch
from wildtext.training.engine import Engine
from wildtext.training.objectives.detector import DetectorObjective
from wildtext.training.tasks.base import RunInputs, TrainingTask
from wildtext.training.validation import ValidationResult, validate_detector

SAMPLES_PER_CHUNK = 64  # a few tens of megabytes
MIN_CALIBRATION_IMAGES = 50  # with fewer, a starting model's threshold is the better estimate


@dataclass(frozen=True)
class DetectorTask(TrainingTask[DetectorConfig]):
    teacher_config: DetectorConfig | None

    @classmethod
    def check_inputs(cls, inputs: RunInputs) -> None:
        names = {dataset.manifest.name for dataset in inputs.dataset_weights}
        if unknown := set(inputs.recipe.options.unlabeled) - names:
            raise WildtextError(f"unlabeled has {sorted(unknown)}, but the data is {sorted(names)}")
        cls._load_teacher_config(inputs)

    @classmethod
    def get_input_models(cls, inputs: RunInputs) -> dict[str, Path]:
        teacher = inputs.recipe.options.teacher
        return {"teacher": resolve_named_model(teacher, "detector")} if teacher else {}

    @classmethod
    def create(cls, inputs: RunInputs, engine: Engine) -> Self:
        recipe = inputs.recipe
        loader = BatchLoader(
            cls._open_training_datasets(inputs),
            partial(make_detector_batch, recipe.options, recipe.architecture.pairs),
            SAMPLES_PER_CHUNK,
            recipe.trainer,
            engine.worker_count,
            decode=SourceImage,
            repeat_count=recipe.options.crops_per_image,
        )
        validation = [d for d in inputs.open_split("val") if d.name not in recipe.options.unlabeled]
        config, teacher_config = cls.build_model_config(inputs), cls._load_teacher_config(inputs)
        return cls(inputs, config, loader, validation, teacher_config)

    @classmethod
    def build_model_config(cls, inputs: RunInputs) -> DetectorConfig:
        config = DetectorConfig(architecture=inputs.recipe.architecture)
        start = inputs.start_config
        return config.with_changes(inference=start.inference) if start else config

    def initialize_objective(self) -> nn.Module:
        network, directory = self.initialize_network(), self._get_teacher_directory(self.inputs)
        if not (directory and self.teacher_config):
            return self.build_objective(network)
        teacher = load_network(directory, self.teacher_config)
        assert isinstance(teacher, PolygonFRCNN)
        return self._combine_networks(network, teacher)

    def initialize_network(self) -> nn.Module:
        network, backbone = super().initialize_network(), self.model_config.architecture.backbone
        should_pretrain = self.inputs.recipe.options.pretrained and not self.inputs.start_directory
        directory = resolve_model_directory(None, "detector")
        config = load_model_config(directory, "detector")
        # The small network has no ImageNet weights, so it starts from the bundled detector's.
        if (
            should_pretrain
            and backbone == SMALL_ARCHITECTURE.backbone == config.architecture.backbone
        ):
            bundled = load_network(directory, config)
            weights = bundled.get_submodule("proposer.backbone").state_dict()
            network.get_submodule("proposer.backbone").load_state_dict(weights)
        return network

    def build_objective(self, network: nn.Module) -> nn.Module:
        teacher = PolygonFRCNN(self.teacher_config.architecture) if self.teacher_config else None
        return self._combine_networks(network, teacher)

    def validate_network(self, network: nn.Module) -> ValidationResult:
        datasets = self.validation_datasets
        max_samples = self.inputs.recipe.options.validation_samples
        image_count = sum(min(len(dataset.sampler), max_samples) for dataset in datasets)
        # A threshold that suits only the new data would lose what the other measures preserve.
        should_calibrate = not self.inputs.start_directory or (
            image_count >= MIN_CALIBRATION_IMAGES and not self.preserves_start(self.inputs)
        )
        return validate_detector(
            network, self.model_config, datasets, max_samples, should_calibrate
        )

    def iter_calibration_images(self) -> Iterator[np.ndarray]:
        for batch in self.loader.load_chunk(0):
            yield from batch.pixels

    def _combine_networks(self, network: nn.Module, teacher: PolygonFRCNN | None) -> nn.Module:
        assert isinstance(network, PolygonFRCNN)
        network.proposer.backbone.freeze_stages(self.inputs.recipe.options.frozen_stages)
        return DetectorObjective(network, teacher)

    @classmethod
    def _open_training_datasets(cls, inputs: RunInputs) -> list[WeightedDataset]:
        options = inputs.recipe.options
        datasets = [
            replace(
                d, is_labeled=d.name not in options.unlabeled, is_distilled=bool(options.teacher)
            )
            for d in inputs.open_split("train")
        ]
        if cls.preserves_start(inputs):
            replay = open_replay_dataset("scenes", inputs.dataset_weights, options.replay_fraction)
            datasets += [
                replace(dataset, is_labeled=False, is_distilled=True)
                for dataset in replace(inputs, dataset_weights=replay).open_split("train")
            ]
        return datasets

    @classmethod
    def _get_teacher_directory(cls, inputs: RunInputs) -> Path | None:
        """Without a teacher in the recipe, the starting model labels the replay data."""
        has_replay = cls.preserves_start(inputs) and inputs.recipe.options.replay_fraction > 0
        default = inputs.start_directory if has_replay else None
        return cls.get_input_models(inputs).get("teacher", default)

    @classmethod
    def _load_teacher_config(cls, inputs: RunInputs) -> DetectorConfig | None:
        if not (directory := cls._get_teacher_directory(inputs)):
            return None
        config, pairs = load_model_config(directory, "detector"), inputs.recipe.architecture.pairs
        if config.kind != "detector" or config.architecture.pairs != pairs:
            raise WildtextError(f"the teacher {directory} must have model=detector, pairs={pairs}")
        return config.with_networks(pruned=False, rescorer=False)
