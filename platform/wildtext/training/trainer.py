"""The training loop, for any model kind and any number of workers."""

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wildtext.config.trainer import TrainerConfig
from wildtext.errors import WildtextError
from wildtext.training import comm
from wildtext.training.checkpoint import BestModel, Checkpoint, save_checkpoint
from wildtext.training.metrics import MetricsLogger
from wildtext.training.optimizers import build_optimizers, set_learning_rate
from wildtext.training.precision import create_autocast, patch_depthwise_convolutions
from wildtext.training.validation import ValidationResult

MAX_GRADIENT_NORM = 5.0
MAX_SKIPPED_STEPS = 50  # consecutive
logger = logging.getLogger(__name__)


class Trainer:
    """Optimizes an objective, and validates and checkpoints it at the configured intervals.

    Args:
        objective: Maps a batch to named scalar losses, whose sum is minimized. Its submodule
            `network` is the model that is validated and exported.
        config: The optimizer and the schedule.
        device: Where this worker computes.
        anchor_steps: Set to preserve a starting model. Batch norm statistics are then frozen, and
            the weights decay toward the checkpoint's `anchor_weights`, with this time constant in
            steps at the peak learning rate.
    """

    def __init__(
        self,
        objective: nn.Module,
        config: TrainerConfig,
        device: torch.device,
        anchor_steps: int | None = None,
    ) -> None:
        objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device.type == "cpu":
            patch_depthwise_convolutions(objective)
        self._objective, self._config, self._device = objective, config, device
        self._network, self._anchor_steps = objective.get_submodule("network"), anchor_steps
        self._set_training_mode()
        self._optimizers = build_optimizers(objective, config)
        self._parallel_objective = comm.wrap_ddp(objective)
        self._completed_steps = self._skipped_steps = 0
        self._best: BestModel | None = None
        self._initial_scores: dict[str, float] = {}
        self._anchor_weights: dict[str, Tensor] = {}

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._objective.load_state_dict(checkpoint.objective_state)
        for optimizer, state in zip(self._optimizers, checkpoint.optimizer_states, strict=False):
            optimizer.load_state_dict(state)
        self._completed_steps, self._best = checkpoint.step, checkpoint.best
        self._initial_scores = checkpoint.initial_scores
        self._anchor_weights = {n: t.to(self._device) for n, t in checkpoint.anchor_weights.items()}

    def fit(
        self,
        batches: Iterator[Any],
        validate: Callable[[nn.Module], ValidationResult],
        run_directory: Path,
        should_validate_first: bool = False,
    ) -> None:
        """Train to the last step, and write checkpoints and logs to `run_directory`.

        Args:
            batches: This worker's batches, from the step after the restored checkpoint.
            validate: Scores the network. All workers call it together.
            run_directory: A directory that the main process can write.
            should_validate_first: Also validate at step 0, so that the starting model competes.
        """
        config, metrics = self._config, MetricsLogger(run_directory, self._config)
        if should_validate_first and self._completed_steps == 0:
            self._initial_scores = self._validate_network(validate, metrics)
        while True:
            if self._completed_steps < config.steps:
                losses = self.train_step(next(batches))
                metrics.log_step(self._completed_steps, losses)

            step = self._completed_steps
            should_validate = step == config.steps or step % config.validation_steps == 0
            if should_validate or step % config.checkpoint_steps == 0:
                comm.average_batch_norm_statistics(self._objective)
                if should_validate:
                    self._validate_network(validate, metrics)
                self._save_checkpoint(run_directory)
                metrics.log_checkpoint(step)
            if step == config.steps:
                return

    def train_step(self, batch: Any) -> dict[str, Tensor]:
        """Take one optimizer step, and return the detached losses.

        Every step seeds its own randomness, so a resumed run equals an uninterrupted one.

        Raises:
            WildtextError: The gradient was not finite for `MAX_SKIPPED_STEPS` steps in a row.
        """
        losses, gradient_norm = self.compute_gradients(batch)
        if gradient_norm.isfinite():  # the step's only host synchronization
            self._update_parameters()
        else:
            self._skip_step()
        self._completed_steps += 1
        return losses

    def compute_gradients(self, batch: Any) -> tuple[dict[str, Tensor], Tensor]:
        """Fill in the clipped gradients. Return the detached losses and the unclipped norm."""
        rng = np.random.default_rng([self._config.seed, self._completed_steps, comm.get_rank()])
        torch.manual_seed(rng.integers(2**62))
        with create_autocast(self._device):
            losses: dict[str, Tensor] = self._parallel_objective(batch)
        self._objective.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        gradient_norm = nn.utils.clip_grad_norm_(self._objective.parameters(), MAX_GRADIENT_NORM)
        return {name: loss.detach() for name, loss in losses.items()}, gradient_norm

    def _set_training_mode(self) -> None:
        self._objective.train()
        for layer in self._network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.train(layer.weight.requires_grad and not self._anchor_steps)

    @torch.no_grad()
    def _update_parameters(self) -> None:
        self._skipped_steps = 0
        learning_rate = self._config.compute_learning_rate(self._completed_steps)
        for optimizer in self._optimizers:
            set_learning_rate(optimizer, learning_rate)
            with create_autocast(self._device):
                optimizer.step()
        if self._anchor_steps:
            # The optimizers' updates have a bounded size, so this bounds the total drift.
            fraction = learning_rate / self._config.learning_rate / self._anchor_steps
            for name, parameter in self._network.named_parameters():
                parameter.lerp_(self._anchor_weights[name], fraction)

    def _skip_step(self) -> None:
        self._skipped_steps += 1
        step = self._completed_steps + 1
        if self._skipped_steps == MAX_SKIPPED_STEPS:
            raise WildtextError(
                f"training diverged at step {step}: {MAX_SKIPPED_STEPS} consecutive gradients were "
                f"not finite. Lower learning_rate={self._config.learning_rate:g}"
            )
        logger.warning("skipped step %d: its gradient is not finite", step)

    def _validate_network(
        self, validate: Callable[[nn.Module], ValidationResult], metrics: MetricsLogger
    ) -> dict[str, float]:
        result = validate(self._network.eval())
        self._set_training_mode()
        metrics.log_validation(self._completed_steps, result.model_config.validation, result.images)
        if result.score >= (self._best["score"] if self._best else -math.inf):
            self._best = BestModel(
                step=self._completed_steps,
                score=result.score,
                card=result.model_config.model_dump_json(),
                weights={name: t.cpu().clone() for name, t in self._network.state_dict().items()},
            )
        return result.model_config.validation

    def _save_checkpoint(self, run_directory: Path) -> None:
        if comm.is_main_process():
            checkpoint = Checkpoint(
                step=self._completed_steps,
                objective_state=self._objective.state_dict(),
                optimizer_states=[optimizer.state_dict() for optimizer in self._optimizers],
                best=self._best,
                initial_scores=self._initial_scores,
                anchor_weights=self._anchor_weights,
            )
            save_checkpoint(checkpoint, run_directory)
