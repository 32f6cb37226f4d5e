"""Statistics of all rows and the choice of rows to show, accumulated in bounded memory."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BIN_COUNT = 20
_LOW_CONFIDENCE_COUNT = 48


class RegionReference(NamedTuple):
    confidence: float
    """`score` times `script_score`."""
    row_index: int
    region_index: int


@dataclass
class _ScriptCounts:
    region_count: int = 0
    image_count: int = 0
    histograms: np.ndarray = field(default_factory=lambda: np.zeros((2, _BIN_COUNT), int))
    """Of `score` and of `script_score`."""


class LabelSummary:
    """Summarizes a stream of row batches. A row's index is its position in the stream.

    Args:
        max_images: The maximum number of rows that `select_gallery_rows` returns.
    """

    def __init__(self, max_images: int) -> None:
        self.row_count = self.failed_count = self.with_text_count = 0
        self.batch_sizes: list[int] = []
        self.low_confidence_regions: list[RegionReference] = []
        self._max_images = max_images
        self._counts: defaultdict[str, _ScriptCounts] = defaultdict(_ScriptCounts)
        # A uniform sample of each script's rows: those with the smallest random keys.
        self._samples: defaultdict[str | None, list[tuple[float, int]]] = defaultdict(list)
        self._rng = np.random.default_rng(0)

    def add_batch(self, rows: pa.Table) -> None:
        regions = pc.list_flatten(rows["regions"])
        parents = pc.list_parent_indices(rows["regions"]).to_numpy()  # each region's row
        scripts = pc.struct_field(regions, "script").to_numpy()
        scores = np.stack([pc.struct_field(regions, name) for name in ("score", "script_score")])
        for script in np.unique(scripts):
            is_script = scripts == script
            script_rows, counts = np.unique(parents[is_script]), self._counts[script]
            counts.region_count += int(is_script.sum())
            counts.image_count += len(script_rows)
            counts.histograms += [np.histogram(s[is_script], _BIN_COUNT, (0, 1))[0] for s in scores]
            self._sample_rows(script, script_rows)
        labeled_rows = np.flatnonzero(rows["error"].is_null())
        self._sample_rows(None, np.setdiff1d(labeled_rows, parents))

        confidences = scores.prod(axis=0)
        for index in np.argsort(confidences, kind="stable")[:_LOW_CONFIDENCE_COUNT].tolist():
            row = int(parents[index])
            region_index = index - int(parents.searchsorted(row))
            self.low_confidence_regions.append(
                RegionReference(confidences[index], self.row_count + row, region_index)
            )
        self.low_confidence_regions = sorted(self.low_confidence_regions)[:_LOW_CONFIDENCE_COUNT]
        self.with_text_count += len(np.unique(parents))
        self.failed_count += len(rows) - len(labeled_rows)
        self.row_count += len(rows)
        self.batch_sizes.append(len(rows))

    def select_gallery_rows(self) -> set[int]:
        """Take rows round-robin from each script and from those without text, so rare ones show."""
        rounds = zip_longest(*self._samples.values())
        indices = dict.fromkeys(item[1] for items in rounds for item in items if item)
        return set(list(indices)[: self._max_images])

    def describe_scripts(self) -> list[dict[str, Any]]:
        """Return each script's counts and histograms for the page, most frequent script first."""
        return [
            {
                "name": name,
                "regionCount": counts.region_count,
                "imageCount": counts.image_count,
                "histograms": counts.histograms.tolist(),
            }
            for name, counts in sorted(self._counts.items(), key=lambda item: -item[1].region_count)
        ]

    def _sample_rows(self, script: str | None, batch_indices: np.ndarray) -> None:
        keys, indices = self._rng.random(len(batch_indices)), batch_indices + self.row_count
        candidates = [*self._samples[script], *zip(keys.tolist(), indices.tolist(), strict=True)]
        self._samples[script] = heapq.nsmallest(self._max_images, candidates)
