"""Random access to a directory of shards as an endless, shuffled sequence."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildtext.datasets.shards.files import list_shards, read_row_group_sizes, read_rows
from wildtext.structures.annotations import Sample


@dataclass(frozen=True, eq=False)
class ShardSampler:
    """Every epoch shuffles the row groups, and the rows within each.

    Indices count samples, so equal ranges are equal work however uneven the files are.
    """

    directory: Path
    file_names: list[str]
    row_groups: np.ndarray
    """Shape (row groups, 3): the file's index, the index within that file, and the sample count."""

    @classmethod
    def open(cls, directory: Path) -> ShardSampler:
        """Read the footer of every shard in a directory."""
        paths = list_shards(directory)
        with ThreadPoolExecutor() as executor:
            row_groups = [
                (file_index, group_index, size)
                for file_index, sizes in enumerate(executor.map(read_row_group_sizes, paths))
                for group_index, size in enumerate(sizes)
            ]
        file_names = [path.name for path in paths]
        return cls(directory, file_names, np.array(row_groups, int).reshape(-1, 3))

    def __len__(self) -> int:
        return int(self.row_groups[:, 2].sum())

    def count_samples_per_file(self) -> list[int]:
        return np.bincount(self.row_groups[:, 0], self.row_groups[:, 2]).astype(int).tolist()

    def read_range(self, start: int, stop: int, seed: int) -> Iterator[Sample]:
        """Yield the samples from index `start` to `stop`, reading only their row groups.

        Indices continue across epochs, and `seed` determines the order of every epoch.
        """
        while start < stop:
            epoch, offset = divmod(start, len(self))
            row_groups = np.random.default_rng([seed, epoch]).permutation(self.row_groups)
            ends = row_groups[:, 2].cumsum()
            current = int(ends.searchsorted(offset, side="right"))
            file_index, group_index, size = row_groups[current].tolist()
            order = np.random.default_rng([seed, epoch, current]).permutation(size)
            rows = order[offset - ends[current] + size :][: stop - start]
            yield from read_rows(self.directory / self.file_names[file_index], group_index, rows)
            start += len(rows)
