"""Training the Polygon-FRCNN baseline as published."""

from functools import partial
from typing import Self

from torch import nn

from wildtext.config.baseline import BaselineInferenceConfig, ResizeConfig
from wildtext.config.models import BaselineConfig
from wildtext.modeling.baselines.frcnn import BaselineFRCNN
from wildtext.training.data.detector_transforms import make_baseline_batch
from wildtext.training.data.loader import BatchLoader
from wildtext.training.engine import Engine
from wildtext.training.objectives.baseline import BaselineObjective
from wildtext.training.tasks.base import RunInputs, TrainingTask
from wildtext.training.validation import ValidationResult, validate_detector

IMAGES_PER_CHUNK = 16  # a few tens of megabytes


class BaselineTask(TrainingTask[BaselineConfig]):
    @classmethod
    def preserves_start(cls, inputs: RunInputs) -> bool:
        return False

    @classmethod
    def create(cls, inputs: RunInputs, engine: Engine) -> Self:
        recipe = inputs.recipe
        resize_keys = recipe.options.model_dump(include=set(ResizeConfig.model_fields))
        inference = BaselineInferenceConfig(**resize_keys)
        config = BaselineConfig(architecture=recipe.architecture, inference=inference)
        loader = BatchLoader(
            inputs.open_split("train"),
            partial(make_baseline_batch, inference, config.architecture.pairs),
            IMAGES_PER_CHUNK,
            recipe.trainer,
            engine.worker_count,
        )
        return cls(inputs, config, loader, inputs.open_split("val"))

    def build_objective(self, network: nn.Module) -> nn.Module:
        assert isinstance(network, BaselineFRCNN)
        return BaselineObjective(network)

    def validate_network(self, network: nn.Module) -> ValidationResult:
        max_samples = self.inputs.recipe.options.validation_samples
        return validate_detector(network, self.model_config, self.validation_datasets, max_samples)
