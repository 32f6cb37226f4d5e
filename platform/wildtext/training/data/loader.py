"""The batches of a run, in indexed chunks that any process can load independently."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice
from typing import Any

import numpy as np

from wildtext.config.trainer import TrainerConfig
from wildtext.datasets.sampler import ShardSampler
from wildtext.structures.annotations import Sample

type Chunk = list[Any]
"""One worker's batches for consecutive steps."""


@dataclass(frozen=True)
class WeightedDataset:
    name: str
    sampler: ShardSampler
    weight: float
    """The relative sampling frequency."""
    script: str | None = None
    """For a classifier, the class of every sample."""
    is_labeled: bool = True
    """Whether a detector learns from the annotations."""
    is_distilled: bool = False
    """Whether a detector learns from its teacher's outputs."""


@dataclass(frozen=True)
class BatchLoader:
    """Loads chunks, which are assigned to the workers round-robin.

    Each chunk reads its own index range of every shuffled dataset. So workers get equally many
    samples and never the same one in an epoch, and a resumed run does not read what it skips.
    """

    datasets: Sequence[WeightedDataset]
    make_batch: Callable[[Sequence[Any], np.random.Generator], Any]
    """Augments and collates the samples of one batch, which `decode` has converted if it is set."""
    samples_per_chunk: int
    """Rounded up to a whole number of batches."""
    config: TrainerConfig
    worker_count: int
    decode: Callable[[Sample, WeightedDataset], Any] | None = None
    """Called once for all the repeats of a sample."""
    repeat_count: int = 1
    """How many times each sample that is read appears in its chunk."""

    @property
    def batch_size(self) -> int:
        """The batch size of one worker."""
        return math.ceil(self.config.batch_size / self.worker_count)

    @property
    def steps_per_chunk(self) -> int:
        return math.ceil(self.samples_per_chunk / self.batch_size)

    def get_chunk_indices(self, completed_steps: int) -> range:
        """Return the indices of all workers' remaining chunks: at least one for each worker."""
        start = completed_steps // self.steps_per_chunk
        stop = max(math.ceil(self.config.steps / self.steps_per_chunk), start + 1)
        return range(start * self.worker_count, stop * self.worker_count)

    def load_chunk(self, index: int) -> Chunk:
        """Return the batches of one chunk, which depend only on `index` and the seed."""
        rng = np.random.default_rng([self.config.seed, index])
        item_count = self.steps_per_chunk * self.batch_size
        sample_count = math.ceil(item_count / self.repeat_count)
        rows = self._read_samples(index, sample_count)
        rows = [rows[row] for row in rng.permutation(len(rows))[:sample_count]]
        items = [self.decode(*row) if self.decode else row[0] for row in rows]
        # The repeats of a sample are as far apart as the chunk allows.
        repeated = (items * self.repeat_count)[:item_count]
        batches = batched(repeated, self.batch_size)
        return [self.make_batch(batch, rng) for batch in batches]

    def iter_chunks(self, completed_steps: int) -> Iterator[Chunk]:
        """Load the remaining chunks in this process."""
        return map(self.load_chunk, self.get_chunk_indices(completed_steps))

    def iter_batches(self, chunks: Iterable[Chunk], completed_steps: int) -> Iterator[Any]:
        """Return the batches after `completed_steps` from one worker's remaining chunks."""
        return islice(chain.from_iterable(chunks), completed_steps % self.steps_per_chunk, None)

    def _read_samples(
        self, chunk_index: int, min_count: int
    ) -> list[tuple[Sample, WeightedDataset]]:
        # Rounding can cost each dataset one sample, so one more per dataset is read.
        count = min_count + len(self.datasets)
        total_weight = sum(dataset.weight for dataset in self.datasets)
        rows: list[tuple[Sample, WeightedDataset]] = []
        for dataset in self.datasets:
            start, stop = (
                int(index * count * dataset.weight / total_weight)
                for index in (chunk_index, chunk_index + 1)
            )
            samples = dataset.sampler.read_range(start, stop, self.config.seed)
            rows += [(sample, dataset) for sample in samples]
        return rows
