"""The datasets of a run: their sampling weights, their digests and the replay data."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from wildtext.config.recipes import Recipe
from wildtext.datasets.shards.dataset import Content, ShardedDataset
from wildtext.datasets.shards.files import list_shards
from wildtext.errors import WildtextError
from wildtext.training.data import REPLAY_DIRECTORY

DIGEST_THREAD_COUNT = 8

type DatasetWeights = Mapping[ShardedDataset, float]


def resolve_dataset_weights(recipe: Recipe, datasets: Sequence[ShardedDataset]) -> DatasetWeights:
    """Return each dataset's sampling weight, sorted by name so that argument order has no effect.

    Raises:
        WildtextError: The names differ from the recipe's `mix`, or a dataset is unusable.
    """
    if not datasets:
        raise WildtextError("data is empty: pass at least one shard directory")
    datasets = sorted(datasets, key=lambda dataset: dataset.manifest.name)
    names = [dataset.manifest.name for dataset in datasets]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise WildtextError(
            f"two datasets are named {duplicates[0]}: prepare one with another --name"
        )
    weights = recipe.options.mix or dict.fromkeys(names, 1.0)
    if sorted(weights) != names:
        raise WildtextError(
            f"the recipe's mix needs one dataset for each of {', '.join(sorted(weights))}, "
            f"but those given are named {', '.join(names)}"
        )
    for dataset in datasets:
        if not dataset.manifest.samples["train"]:
            raise WildtextError(f"{dataset.directory} has no training samples")
        if dataset.manifest.content == "crops" and recipe.role != "classifier":
            raise WildtextError(f"{dataset.directory} holds crops, which cannot train a detector")
    return {dataset: weights[dataset.manifest.name] for dataset in datasets}


def open_replay_dataset(
    content: Content, weights: DatasetWeights, fraction: float
) -> DatasetWeights:
    """Return the bundled replay data, weighted to be `fraction` of the samples beside `weights`."""
    if not fraction:
        return {}
    weight = sum(weights.values()) * fraction / (1 - fraction)
    return {ShardedDataset.open(REPLAY_DIRECTORY / content): weight}


def compute_dataset_digest(dataset: ShardedDataset) -> str:
    """Return a hash of the images and annotations of both splits. It reads every shard."""
    paths = [
        p for split in dataset.manifest.samples for p in list_shards(dataset.directory / split)
    ]
    with ThreadPoolExecutor(DIGEST_THREAD_COUNT) as pool:
        digests = pool.map(lambda path: hashlib.sha256(path.read_bytes()).digest(), paths)
        return hashlib.sha256(b"".join(digests)).hexdigest()[:16]
