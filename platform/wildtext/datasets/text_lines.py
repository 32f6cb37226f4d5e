"""The regions of an exported page, grouped into lines in reading order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from wildtext.datasets.export_record import ExportRecord
from wildtext.structures.region import Region, group_lines


@dataclass(frozen=True)
class TextLine:
    regions: Sequence[Region]
    """In reading order."""

    @property
    def text(self) -> str:
        return " ".join(region.text for region in self.regions if region.text)

    def compute_polygon(self) -> np.ndarray:
        """Return the polygon of the only region, or else the convex hull of all of them."""
        if len(self.regions) == 1:
            return np.array(self.regions[0].polygon)
        hull = shapely.multipoints(_stack_vertices(self.regions)).convex_hull
        return shapely.get_coordinates(shapely.orient_polygons(hull))[:-1]


def build_text_lines(record: ExportRecord) -> list[TextLine]:
    regions = [
        Region(**{key: value for key, value in row.items() if key != "index"})
        for row in record.regions
    ]
    return list(map(TextLine, group_lines(regions)))


def compute_bounds(regions: Iterable[Region]) -> list[int]:
    """Return the left, top, right and bottom of the box around some regions, in whole pixels."""
    vertices = _stack_vertices(regions)
    corners = np.floor(vertices.min(axis=0)), np.ceil(vertices.max(axis=0))
    return np.concatenate(corners).astype(int).tolist()


def _stack_vertices(regions: Iterable[Region]) -> np.ndarray:
    return np.concatenate([region.polygon for region in regions])
