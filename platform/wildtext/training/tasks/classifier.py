"""Training the script classifier."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from torch import nn

from wildtext.config.models import ClassifierConfig, resolve_model_directory
from wildtext.config.recipes import ClassifierOptions
from wildtext.datasets.sampler import ShardSampler
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Split
from wildtext.training.data.classifier_transforms import make_classifier_batch
from wildtext.training.data.loader import BatchLoader, WeightedDataset
from wildtext.training.data.mining import CropPartition, build_crop_cache
from wildtext.training.data.mixture import DatasetWeights, open_replay_dataset
from wildtext.training.engine import Engine
from wildtext.training.objectives.classifier import ClassifierObjective
from wildtext.training.tasks.base import RunInputs, TrainingTask
from wildtext.training.validation import ValidationResult, validate_classifier

CROPS_PER_CHUNK = 1536  # a few tens of megabytes
CALIBRATION_CROPS = 256


class ClassifierTask(TrainingTask[ClassifierConfig]):
    @classmethod
    def get_input_models(cls, inputs: RunInputs) -> dict[str, Path]:
        return {
            "--detector": inputs.detector_directory or resolve_model_directory(None, "detector")
        }

    @classmethod
    def create(cls, inputs: RunInputs, engine: Engine) -> Self:
        recipe, preserves_start = inputs.recipe, cls.preserves_start(inputs)
        replay_fraction = recipe.options.replay_fraction if preserves_start else 0
        replay = open_replay_dataset("crops", inputs.dataset_weights, replay_fraction)
        weights = {**inputs.dataset_weights, **replay}
        partitions = build_crop_cache(
            recipe, weights, inputs.detector_directory, inputs.run_directory, engine.map_items
        )
        own_names = {dataset.manifest.name for dataset in inputs.dataset_weights}
        found = {p.script for p in partitions if p.split == "train" and p.name in own_names}
        start = inputs.start_config
        kept = (
            start.architecture.classes
            if preserves_start and isinstance(start, ClassifierConfig)
            else ()
        )
        classes = _resolve_classes(recipe.options, found, kept)

        config = ClassifierConfig(architecture=recipe.architecture.with_changes(classes=classes))
        if start and preserves_start:
            config = config.with_changes(inference=start.inference)
        datasets = _open_partitions(inputs, weights, [p for p in partitions if p.script in classes])
        loader = BatchLoader(
            datasets["train"],
            partial(make_classifier_batch, config.architecture),
            CROPS_PER_CHUNK,
            recipe.trainer,
            engine.worker_count,
        )
        return cls(inputs, config, loader, datasets["val"])

    def build_objective(self, network: nn.Module) -> nn.Module:
        options, classes = self.inputs.recipe.options, self.model_config.architecture.classes
        absent = set(classes) - {dataset.script for dataset in self.loader.datasets}
        return ClassifierObjective(
            network, classes, options.label_smoothing, options.label_noise, absent
        )

    def validate_network(self, network: nn.Module) -> ValidationResult:
        max_samples = self.inputs.recipe.options.validation_samples
        should_calibrate = not self.preserves_start(self.inputs)
        return validate_classifier(
            network, self.model_config, self.validation_datasets, max_samples, should_calibrate
        )

    def iter_calibration_images(self) -> Iterator[np.ndarray]:
        for crops, _ in replace(self.loader, samples_per_chunk=CALIBRATION_CROPS).load_chunk(0):
            yield from crops


def _open_partitions(
    inputs: RunInputs, weights: DatasetWeights, partitions: Sequence[CropPartition]
) -> dict[Split, list[WeightedDataset]]:
    """Weight the partitions so that a class is sampled by its weight, then a dataset by its own."""
    weights_by_name = {dataset.manifest.name: weight for dataset, weight in weights.items()}
    class_totals: dict[str, float] = defaultdict(float)
    for partition in partitions:
        if partition.split == "train":
            class_totals[partition.script] += weights_by_name[partition.name]

    datasets: dict[Split, list[WeightedDataset]] = {"train": [], "val": []}
    for partition in partitions:
        split, name, script = partition
        if script in class_totals:
            class_weight = inputs.recipe.options.class_weights.get(script, 1)
            weight = class_weight * weights_by_name[name] / class_totals[script]
            sampler = ShardSampler.open(partition.get_directory(inputs.run_directory))
            datasets[split].append(WeightedDataset(name, sampler, weight, script))
    return datasets


def _resolve_classes(
    options: ClassifierOptions, found: set[str], kept: Sequence[str]
) -> tuple[str, ...]:
    """Return the new model's classes, given those in the data and those of a preserved model."""
    classes = (*kept, *sorted(found - set(kept))) if options.classes == "auto" else options.classes
    missing = {*classes, *options.class_weights} - found - set(kept)
    if missing or not found:
        names = ", ".join(sorted(missing or classes)) or "any class"
        raise WildtextError(
            f"the training data has no example of {names}: "
            f"list its own classes in the recipe, or set `classes: auto`"
        )
    if len(classes) < 2:
        raise WildtextError(f"a classifier needs 2 classes, but the data has {list(classes)}")
    return classes
