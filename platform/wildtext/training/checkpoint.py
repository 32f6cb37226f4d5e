"""The complete state of a run, in one file that is replaced atomically."""

import json
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor

from wildtext.config.models import upgrade_model_config
from wildtext.errors import WildtextError
from wildtext.utils.atomic import open_atomic

CHECKPOINT_NAME = "checkpoint.pt"
FORMAT_VERSION = 3


class BestModel(TypedDict):
    """The network with the highest validation score so far. The keys are stored."""

    step: int
    score: float
    card: str
    """The model config as JSON, with its validation scores and calibrated settings."""
    weights: dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    step: int
    """The number of completed steps."""
    objective_state: dict[str, Tensor]
    optimizer_states: list[dict[str, Any]] = field(default_factory=list)
    """Empty before the first step."""
    best: BestModel | None = None
    """None before the first validation."""
    initial_scores: dict[str, float] = field(default_factory=dict)
    """The starting model's validation scores."""
    anchor_weights: dict[str, Tensor] = field(default_factory=dict)
    """The starting values of the network parameters that decay toward them."""


def save_checkpoint(checkpoint: Checkpoint, run_directory: Path) -> None:
    """Replace the checkpoint in `run_directory`. An interrupted write keeps the previous one."""
    state = {
        "format_version": FORMAT_VERSION,
        "step": checkpoint.step,
        "objective": checkpoint.objective_state,
        "optimisers": checkpoint.optimizer_states,
        "best": checkpoint.best,
        "initial_scores": checkpoint.initial_scores,
        "anchor_weights": checkpoint.anchor_weights,
    }
    with open_atomic(run_directory / CHECKPOINT_NAME) as file:
        torch.save(state, file)


def load_checkpoint(run_directory: Path) -> Checkpoint | None:
    """Return the checkpoint in `run_directory` with its tensors on the CPU, or None if absent.

    Raises:
        WildtextError: The file is corrupt, or a newer release wrote it.
    """
    path = run_directory / CHECKPOINT_NAME
    if not path.exists():
        return None
    try:
        with path.open("rb") as file:
            state = torch.load(file, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise WildtextError(f"{path} is corrupt: {error}") from error
    if state["format_version"] > FORMAT_VERSION:
        raise WildtextError(
            f"{path} has format_version={state['format_version']}, but this release reads up to "
            f"{FORMAT_VERSION}: upgrade wildtext"
        )
    state = upgrade_checkpoint(state)
    return Checkpoint(
        step=state["step"],
        objective_state=state["objective"],
        optimizer_states=state["optimisers"],
        best=state["best"],
        initial_scores=state["initial_scores"],
        anchor_weights=state["anchor_weights"],
    )


def upgrade_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """Convert a stored checkpoint of any earlier format to the current one."""
    if state["format_version"] == 1:
        state = state | {"format_version": 2, "best": None}
    if state["format_version"] == 2:
        state = state | {"format_version": 3, "initial_scores": {}, "anchor_weights": {}}
        for optimizer_state in state["optimisers"]:
            optimizer_state["param_groups"][0]["rate_factor"] = 1
        if state["best"]:
            config = upgrade_model_config(json.loads(state["best"]["card"]))
            state["best"]["card"] = json.dumps(config)
    return state
