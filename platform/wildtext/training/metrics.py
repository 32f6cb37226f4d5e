"""Progress lines in the log, and scalars and images in TensorBoard."""

import logging
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter
from torch import Tensor

from wildtext.config.trainer import TrainerConfig
from wildtext.training import comm
from wildtext.utils.atomic import write_atomic

PROGRESS_INTERVAL_S = 15
logger = logging.getLogger(__name__)


class MetricsLogger:
    """Only the main process logs, and the losses are those of its own batches."""

    def __init__(self, run_directory: Path, config: TrainerConfig) -> None:
        self._run_directory, self._config = run_directory, config
        self._is_enabled = comm.is_main_process()
        self._events: list[Event] = []
        self._recent_losses: list[dict[str, Tensor]] = []
        self._interval_start = time.monotonic()

    def log_step(self, step: int, losses: dict[str, Tensor]) -> None:
        """Record a step's detached losses. They stay on their device until a line is logged."""
        if not self._is_enabled:
            return
        self._recent_losses.append(losses)
        is_validation_step = step == self._config.steps or step % self._config.validation_steps == 0
        if is_validation_step or time.monotonic() - self._interval_start >= PROGRESS_INTERVAL_S:
            self._log_progress(step)

    def log_validation(self, step: int, scores: dict[str, float], images: list[np.ndarray]) -> None:
        """Record validation scores and RGB images (height, width, 3)."""
        self._interval_start = time.monotonic()
        if self._is_enabled and scores:
            logger.info("validation at step %d: %s", step, _format_values(scores))
            self._add_scalars(step, "validation", scores)
            for index, image in enumerate(images):
                self._add_event(step, summary.image(f"overlays/{index}", image, dataformats="HWC"))

    def log_checkpoint(self, step: int) -> None:
        """Flush the buffered events to a new file, since S3 cannot append to an existing one."""
        if not self._is_enabled:
            return
        logger.info("checkpoint at step %d", step)
        if self._events:
            path = self._run_directory / "tensorboard" / f"events.out.tfevents.{step:010}"
            write_atomic(path, _serialize_events(self._events))
            self._events = []

    def _log_progress(self, step: int) -> None:
        config, recent = self._config, self._recent_losses
        means = {n: torch.stack([row[n] for row in recent]).mean().item() for n in recent[0]}
        steps_per_second = len(recent) / (time.monotonic() - self._interval_start)
        samples_per_second = steps_per_second * config.batch_size
        remaining = timedelta(seconds=round((config.steps - step) / steps_per_second))
        line = "step %d/%d: %s; %.1f samples/s, %s left"
        values = step, config.steps, _format_values(means), samples_per_second, remaining
        logger.info(line, *values, extra={"samples_per_second": samples_per_second})
        self._add_scalars(step, "loss", means)
        rates = {
            "learning_rate": config.compute_learning_rate(step - 1),
            "samples_per_second": samples_per_second,
        }
        self._add_scalars(step, "training", rates)
        self._recent_losses, self._interval_start = [], time.monotonic()

    def _add_scalars(self, step: int, group: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._add_event(step, summary.scalar(f"{group}/{name}", value))

    def _add_event(self, step: int, content: object) -> None:
        self._events.append(Event(wall_time=time.time(), step=step, summary=content))


def _serialize_events(events: list[Event]) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "events")
        writer = RecordWriter(str(path))
        for event in events:
            writer.write(event.SerializeToString())
        writer.close()
        return path.read_bytes()


def _format_values(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in values.items())
