"""Settings of the training loop that apply to every model kind."""

from typing import Literal

from pydantic import ConfigDict, Field, PositiveFloat

from wildtext.config.base import FrozenConfig


class TrainerConfig(FrozenConfig):
    """The optimizer, the learning rate schedule and the checkpoint and validation intervals."""

    model_config = ConfigDict(allow_inf_nan=False)

    steps: int = Field(gt=0)
    batch_size: int = Field(ge=1)
    """The global batch size, summed over the workers."""
    optimizer: Literal["muon", "adam", "sgd"] = Field(default="muon", alias="optimiser")
    learning_rate: PositiveFloat = 2e-3
    backbone_rate_factor: PositiveFloat = 1
    """The backbone's learning rate, relative to `learning_rate`."""
    weight_decay: float = Field(default=0.05, ge=0)
    warmup_steps: int = Field(default=60, ge=1)
    decay_fraction: float = Field(default=0.7, ge=0, le=1, alias="decay_share")
    """The final fraction of the steps, over which the learning rate decays linearly to zero."""
    drop_steps: int = Field(default=1, gt=0)
    drop_factor: float = Field(default=1, gt=0, le=1)
    """The learning rate is multiplied by this every `drop_steps`."""
    checkpoint_steps: int = Field(default=250, gt=0)
    validation_steps: int = Field(default=2000, gt=0)
    seed: int = Field(default=0, ge=0)

    def compute_learning_rate(self, completed_steps: int) -> float:
        """Return the learning rate of the step that follows `completed_steps` steps."""
        warmup = (completed_steps + 1) / self.warmup_steps
        decay = (self.steps - completed_steps) / max(self.decay_fraction * self.steps, 1)
        drop = self.drop_factor ** (completed_steps // self.drop_steps)
        return self.learning_rate * min(warmup, 1, decay) * drop
