"""A run: one recipe and its data, trained into RUN/model, with a checkpoint to resume from."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from wildtext.config.models import (
    CONFIG_FILE_NAME,
    MODEL_CONFIG_ADAPTER,
    ModelConfig,
    compute_model_digest,
    load_model_config,
    resolve_model_directory,
)
from wildtext.config.recipes import Recipe, inherit_architecture, parse_recipe
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.errors import WildtextError
from wildtext.modeling.networks import build_network
from wildtext.modeling.serialization.export import save_model
from wildtext.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from wildtext.training.data.loader import BatchLoader, Chunk
from wildtext.training.data.mixture import compute_dataset_digest, resolve_dataset_weights
from wildtext.training.engine import Engine, InProcessEngine, WorkerFailedError
from wildtext.training.manifest import (
    MODEL_DIRECTORY_NAME,
    RunManifest,
    open_run,
    read_started_manifest,
    require_same_run,
)
from wildtext.training.tasks import get_task_type
from wildtext.training.tasks.base import RunInputs, TrainingTask
from wildtext.training.trainer import Trainer

MAX_ATTEMPTS_PER_CHECKPOINT = 4
_RETUNED_KEYS = ("batch_size", "frozen_stages")  # in the bundled recipes, since format 1
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunResult:
    model_directory: Path
    config: ModelConfig
    step: int
    """The step at which the exported weights were validated."""
    initial_scores: dict[str, float]
    """The starting model's validation scores, if there was one."""


def train(inputs: RunInputs, engine_context: AbstractContextManager[Engine]) -> RunResult:
    """Train or resume, and export the model that validated best to RUN/model.

    Args:
        inputs: From `resolve_inputs`.
        engine_context: Provides the workers. It is entered only if steps remain.
    """
    manifest, steps = _build_manifest(inputs), inputs.recipe.trainer.steps
    with open_run(inputs.run_directory, manifest):
        checkpoint = load_checkpoint(inputs.run_directory)
        if checkpoint and checkpoint.best and checkpoint.step == steps:
            logger.info("resumed from step %d, which is the last", steps)
        else:
            del checkpoint  # frees its copy of the weights
            with engine_context as engine:
                _train_with_restarts(get_task_type(inputs.recipe).create(inputs, engine), engine)
            checkpoint = load_checkpoint(inputs.run_directory)
            assert checkpoint
        return _export_model(inputs, manifest, checkpoint, MODEL_DIRECTORY_NAME)


def export_best_model(inputs: RunInputs) -> RunResult:
    """Export an unfinished run's best weights so far to RUN/model-step-N. The run may be active."""
    stored = read_started_manifest(inputs.run_directory)
    checkpoint = load_checkpoint(inputs.run_directory)
    if not (stored and checkpoint and checkpoint.best):
        raise WildtextError(
            f"{inputs.run_directory} has no validated weights yet: they are first stored by step "
            f"validation_steps={inputs.recipe.trainer.validation_steps}"
        )
    require_same_run(inputs.run_directory, stored, _build_manifest(inputs))
    name = f"{MODEL_DIRECTORY_NAME}-step-{checkpoint.best['step']}"
    return _export_model(inputs, stored, checkpoint, name)


def resolve_inputs(
    recipe: Recipe,
    data_directories: Sequence[Path],
    run_directory: Path,
    start_directory: Path | None = None,
    detector_directory: Path | None = None,
) -> RunInputs:
    """Open and check a run's inputs, and complete its recipe. Nothing is written.

    Args:
        recipe: What to train and how.
        data_directories: Sharded datasets.
        run_directory: Empty, or holding an earlier run with the same inputs.
        start_directory: A model to fine-tune.
        detector_directory: The detector that a classifier's hard negatives are mined with. None is
            the bundled one.
    """
    datasets = [ShardedDataset.open(directory) for directory in data_directories]
    start_digest = compute_model_digest(start_directory) if start_directory else None
    stored = read_started_manifest(run_directory)
    if stored and stored.format_version == 1 and stored.recipe["model"] == recipe.model:
        # Recipe defaults and the bundled models have changed since this run started.
        kept = {key: stored.recipe[key] for key in _RETUNED_KEYS if key in stored.recipe}
        recipe = parse_recipe({**stored.recipe, **recipe.explicit_keys, **kept})
        if stored.starting_model and start_directory == resolve_model_directory(None, recipe.role):
            start_digest = stored.starting_model
    start_config = load_model_config(start_directory, recipe.role) if start_directory else None
    if start_config:
        recipe = inherit_architecture(recipe, start_config)
    inputs = RunInputs(
        recipe,
        resolve_dataset_weights(recipe, datasets),
        run_directory,
        start_directory,
        start_config,
        start_digest,
        detector_directory,
    )
    get_task_type(recipe).check_inputs(inputs)
    return inputs


def run_worker(task: TrainingTask, chunks: Iterable[Chunk], device: torch.device) -> None:
    """Train one worker on `chunks`, from the run's checkpoint to the last step."""
    run_directory = task.inputs.run_directory
    checkpoint = load_checkpoint(run_directory)
    if checkpoint is None:
        raise WildtextError(f"a worker cannot see {run_directory}: use S3 or a shared disk")
    objective = task.build_objective(build_network(task.model_config))
    trainer = Trainer(objective, task.inputs.recipe.trainer, device, task.anchor_steps)
    trainer.restore_checkpoint(checkpoint)
    batches = task.loader.iter_batches(chunks, checkpoint.step)
    del checkpoint  # frees its copy of the weights
    has_start = task.inputs.start_directory is not None
    trainer.fit(batches, task.validate_network, run_directory, should_validate_first=has_start)


def _build_manifest(inputs: RunInputs) -> RunManifest:
    datasets = {dataset.manifest.name: dataset for dataset in inputs.dataset_weights}
    digests = {f"dataset {name}": compute_dataset_digest(d) for name, d in datasets.items()}
    models = get_task_type(inputs.recipe).get_input_models(inputs)
    return RunManifest(
        recipe=inputs.recipe.to_dict(),
        training_data={name: d.manifest.samples["train"] for name, d in datasets.items()},
        starting_model=inputs.start_digest,
        digests=digests | {name: compute_model_digest(path) for name, path in models.items()},
    )


def _export_model(
    inputs: RunInputs, manifest: RunManifest, checkpoint: Checkpoint, directory_name: str
) -> RunResult:
    best, directory = checkpoint.best, inputs.run_directory / directory_name
    assert best
    config = MODEL_CONFIG_ADAPTER.validate_json(best["card"])
    config = config.with_changes(recipe=manifest.recipe, training_data=manifest.training_data)
    if not (directory / CONFIG_FILE_NAME).exists():
        logger.info("exporting the model of step %d", best["step"])
        task = get_task_type(inputs.recipe).create(inputs, InProcessEngine(torch.device("cpu")))
        save_model(best["weights"], config, directory, task.iter_calibration_images())
    return RunResult(directory, config, best["step"], checkpoint.initial_scores)


def _train_with_restarts(task: TrainingTask, engine: Engine) -> None:
    _log_mixture(task.loader)
    failure_counts: Counter[int] = Counter()
    while True:
        step = (load_checkpoint(task.inputs.run_directory) or _save_initial_checkpoint(task)).step
        if step:
            logger.info("resumed from step %d", step)
        try:
            return engine.run_workers(partial(run_worker, task), task.loader, step)
        except WorkerFailedError as error:
            failure_counts[step] += 1
            if failure_counts[step] == MAX_ATTEMPTS_PER_CHECKPOINT:
                raise WildtextError(
                    f"training failed {failure_counts[step]} times after step {step}: {error}"
                ) from error
            logger.warning("a worker failed: restarting all workers from the checkpoint")


def _save_initial_checkpoint(task: TrainingTask) -> Checkpoint:
    """Workers start from a checkpoint even at step 0, so only the driver downloads weights."""
    torch.manual_seed(task.inputs.recipe.trainer.seed)
    objective = task.initialize_objective()
    parameters = objective.get_submodule("network").named_parameters()
    anchor_weights = {name: p.detach() for name, p in parameters} if task.anchor_steps else {}
    checkpoint = Checkpoint(0, objective.state_dict(), anchor_weights=anchor_weights)
    save_checkpoint(checkpoint, task.inputs.run_directory)
    return checkpoint


def _log_mixture(loader: BatchLoader) -> None:
    total_weight = sum(dataset.weight for dataset in loader.datasets)
    for dataset in loader.datasets:
        unit = f"{dataset.script} crops" if dataset.script else "images"
        percent = 100 * dataset.weight / total_weight
        line = "%s: %d %s, %.0f%% of the samples"
        logger.info(line, dataset.name, len(dataset.sampler), unit, percent)
    logger.info("%d worker(s), each with batches of %d", loader.worker_count, loader.batch_size)
