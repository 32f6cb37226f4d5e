"""`run.json`: the inputs that a run was started with, and must be resumed with."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from wildtext.config.models import upgrade_model_config
from wildtext.config.recipes import parse_recipe
from wildtext.errors import WildtextError
from wildtext.training.checkpoint import CHECKPOINT_NAME
from wildtext.training.data.mining import clear_crop_cache
from wildtext.utils.json_files import read_json, write_json
from wildtext.utils.locks import lock_directory
from wildtext.utils.paths import require_empty_directory

MANIFEST_NAME = "run.json"
MODEL_DIRECTORY_NAME = "model"


class RunManifest(BaseModel):
    format_version: Literal[1, 2] = 2
    recipe: dict[str, Any]
    """The flat recipe, with every default filled in."""
    training_data: dict[str, int]
    """The number of training samples in each dataset."""
    starting_model: str | None
    """The digest of the model given as `start_from`."""
    digests: dict[str, str] = {}
    """Of each dataset, the teacher and the mining detector. Format 1 has none."""


def upgrade_manifest(stored: RunManifest) -> RunManifest:
    """Complete the recipe of a format 1 run with the values that reproduce its behavior."""
    if stored.format_version > 1:
        return stored
    keys = upgrade_model_config({"architecture": stored.recipe})["architecture"]
    if keys["model"] != "polygon-frcnn":
        keys["preserve"] = False
    if keys["model"] == "detector":
        keys |= {"conv_rank": None, "crops_per_image": 1}
        keys["flip_probability"] = 0 if keys.get("checker") else 0.4
    removed = {"slim": True} if keys.pop("slim", False) else {}
    return RunManifest(**dict(stored) | {"recipe": parse_recipe(keys).to_dict() | removed})


def read_started_manifest(run_directory: Path) -> RunManifest | None:
    """Return the manifest of a run that has a checkpoint or a model, and otherwise None."""
    if not any((run_directory / n).exists() for n in (CHECKPOINT_NAME, MODEL_DIRECTORY_NAME)):
        return None
    return _read_manifest(run_directory)


@contextmanager
def open_run(run_directory: Path, manifest: RunManifest) -> Iterator[None]:
    """Start a run in an empty directory, or resume one, and hold its lock.

    The manifest may change only before the first checkpoint, when no training can be lost.

    Raises:
        WildtextError: The directory holds other files or a different run, or is locked.
    """
    path = run_directory / MANIFEST_NAME
    if not path.exists():
        require_empty_directory(run_directory)
        write_json(path, manifest)
    with lock_directory(run_directory, "training in"):
        if stored := read_started_manifest(run_directory):
            require_same_run(run_directory, stored, manifest)
        elif _read_manifest(run_directory) != manifest:
            clear_crop_cache(run_directory)
            write_json(path, manifest)
        yield


def require_same_run(run_directory: Path, stored: RunManifest, requested: RunManifest) -> None:
    """Raise a WildtextError that names each input in which `requested` differs from `stored`."""
    old, new = _flatten_manifest(stored), _flatten_manifest(requested)
    if keys := [key for key in old if old[key] != new.get(key)]:
        new_values, old_values = (
            ", ".join(f"{key}={json.dumps(values.get(key), ensure_ascii=False)}" for key in keys)
            for values in (new, old)
        )
        raise WildtextError(
            f"cannot resume {run_directory}: this job has {new_values}, but {MANIFEST_NAME} has "
            f"{old_values}. Restore the value or pass a new --out"
        )


def _read_manifest(run_directory: Path) -> RunManifest:
    return upgrade_manifest(read_json(run_directory / MANIFEST_NAME, RunManifest, "a training run"))


def _flatten_manifest(manifest: RunManifest) -> dict[str, Any]:
    digests = {f"digest({name})": digest for name, digest in manifest.digests.items()}
    inputs = manifest.model_dump(include={"training_data", "starting_model"})
    # The teacher's digest identifies it, wherever it is stored.
    return manifest.recipe | {"teacher": bool(manifest.recipe.get("teacher"))} | inputs | digests
