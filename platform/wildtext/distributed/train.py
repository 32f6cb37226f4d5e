"""`train_model`, the public entry point of training. It imports Ray and torch only when called."""

import logging
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wildtext.config.models import ModelConfig
from wildtext.config.recipes import Recipe, load_recipe, resolve_named_model
from wildtext.distributed.cluster import DEFAULT_WAIT_TIMEOUT_S, connect_ray, is_ray_connected
from wildtext.errors import WildtextError, require_train_extra
from wildtext.utils.paths import resolve_path
from wildtext.utils.processes import iter_in_subprocess

if TYPE_CHECKING:
    from wildtext.training.engine import Engine

MIN_CPU_BATCH_SIZE = 4  # per worker; below this its fixed costs outweigh its part of the step

type PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class TrainedModel:
    """An exported model. It is path-like, so `Pipeline.load` and `label_images` accept it."""

    directory: Path
    config: ModelConfig
    step: int
    """The training step of these weights. It is 0 if none validated better than the start."""
    initial_validation: dict[str, float]
    """The starting model's scores, or nothing for a run without one."""

    @property
    def validation(self) -> dict[str, float]:
        """The scores on the datasets' validation splits, by name."""
        return self.config.validation

    def __fspath__(self) -> str:
        return str(self.directory)

    def __str__(self) -> str:
        return str(self.directory)


@dataclass(frozen=True)
class TrainingJob:
    """The parsed arguments of `train_model`."""

    recipe: Recipe
    data_directories: Sequence[Path]
    run_directory: Path
    start_from: str | None = None
    detector_directory: Path | None = None
    worker_count: int | None = None
    gpu: bool = False
    address: str | None = None
    wait_timeout_s: float = DEFAULT_WAIT_TIMEOUT_S
    export_best: bool = False

    def __post_init__(self) -> None:
        if self.worker_count is not None and self.worker_count < 0:
            raise WildtextError(f"workers must be at least 0, got {self.worker_count}")
        if self.address and self.worker_count == 0:
            raise WildtextError(
                f"--workers 0 trains without Ray, so it cannot use --address {self.address}"
            )


def train_model(
    recipe: PathLike,
    data: PathLike | Sequence[PathLike],
    output_directory: PathLike,
    *,
    start_from: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    detector: PathLike | None = None,
    workers: int | None = None,
    gpu: bool = False,
    address: str | None = None,
    wait: float = DEFAULT_WAIT_TIMEOUT_S,
    export_best: bool = False,
) -> TrainedModel:
    """Train a detector or a classifier, or resume an interrupted run.

    If this process is connected to Ray, the workers run on that cluster. Otherwise Ray is driven
    from a child interpreter, so that it changes nothing in this process. Progress is logged to the
    `wildtext` logger at level INFO. Directories are local or `s3://`.

    Args:
        recipe: The path of a YAML file, or the name of a bundled recipe.
        data: One or more shard directories, as written by `wildtext prepare`.
        output_directory: The run's directory. Reuse it to resume.
        start_from: A model directory to fine-tune, or `"shipped"` for the bundled model.
        overrides: Recipe keys that replace those in the file.
        detector: The detector whose false positives are a classifier's non-text examples.
            None is the bundled one.
        workers: The number of Ray Train workers, or 0 to train in this process without Ray. None
            is one per GPU, or one per CPU with at least 4 samples of each batch.
        gpu: Give each worker a CUDA GPU.
        address: `HOST:PORT` of a Ray cluster that sees the same paths, or `auto`.
        wait: Seconds to wait for a shared cluster to free or add workers.
        export_best: Take no steps, and export the run's best weights so far to
            `output_directory`/model-step-N.

    Returns:
        The model with the best validation score, exported to `output_directory`/model.

    Raises:
        WildtextError: An argument, the recipe or the data is invalid, or training failed.
    """
    data_paths = [data] if isinstance(data, str | os.PathLike) else data
    job = TrainingJob(
        recipe=load_recipe(recipe, overrides),
        data_directories=[resolve_path(path) for path in data_paths],
        run_directory=resolve_path(output_directory),
        start_from=None if start_from is None else str(start_from),
        detector_directory=None if detector is None else resolve_path(detector),
        worker_count=workers,
        gpu=gpu,
        address=address,
        wait_timeout_s=wait,
        export_best=export_best,
    )
    if workers == 0 or export_best or is_ray_connected():
        return run_training_job(job)
    (model,) = iter_in_subprocess(partial(_yield_trained_model, job))
    return model


def run_training_job(job: TrainingJob) -> TrainedModel:
    """Run `job` with this process as the driver."""
    start = None if job.start_from is None else resolve_named_model(job.start_from, job.recipe.role)
    with require_train_extra("training"):
        from wildtext.training.run import export_best_model, resolve_inputs, train

    logging.getLogger("timm").setLevel(logging.ERROR)  # it lists every unused pretrained layer
    inputs = resolve_inputs(
        job.recipe, job.data_directories, job.run_directory, start, job.detector_directory
    )
    result = export_best_model(inputs) if job.export_best else train(inputs, _start_engine(job))
    return TrainedModel(result.model_directory, result.config, result.step, result.initial_scores)


def _yield_trained_model(job: TrainingJob) -> Generator[TrainedModel]:
    yield run_training_job(job)


@contextmanager
def _start_engine(job: TrainingJob) -> Iterator[Engine]:
    from wildtext.inference.runtimes.torch import resolve_device
    from wildtext.training.engine import InProcessEngine

    if job.worker_count == 0:
        yield InProcessEngine(resolve_device("cuda" if job.gpu else "cpu"))
        return
    with connect_ray(job.address, job.wait_timeout_s) as cluster:
        from wildtext.distributed.train_engine import RayEngine

        if job.gpu and cluster.is_private:
            resolve_device("cuda")  # raises if this machine has no GPU
        available_count = cluster.resolve_worker_count(job.worker_count, job.gpu)
        min_batch_size = 1 if job.gpu else MIN_CPU_BATCH_SIZE
        useful_count = max(job.recipe.trainer.batch_size // min_batch_size, 1)
        worker_count = job.worker_count or min(available_count, useful_count)
        yield RayEngine(worker_count, job.gpu, job.run_directory, cluster)
