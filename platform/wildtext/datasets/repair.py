"""Repair of invalid ground-truth polygons."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from wildtext.geometry.polygons import to_geometries
from wildtext.imaging.decode import open_document
from wildtext.structures.annotations import Annotation, Sample

_MIN_MAIN_PART_FRACTION = 0.8


@dataclass
class PolygonRepairer:
    """Repairs self-intersecting polygons, and turns irreparable ones into ignore regions."""

    outcome_counts: Counter[str] = field(default_factory=Counter)
    """Polygons by outcome: "valid", "repaired" or "invalid"."""
    class_counts: Counter[str] = field(default_factory=Counter)
    """Valid and repaired polygons by class."""

    def repair_sample(self, sample: Sample) -> Sample:
        with open_document(sample.image) as document:
            bounds = shapely.box(0, 0, *document.read_size(1))
        return replace(
            sample, annotations=[self._repair_annotation(a, bounds) for a in sample.annotations]
        )

    def _repair_annotation(self, annotation: Annotation, bounds: shapely.Polygon) -> Annotation:
        polygon = _repair_polygon(annotation.polygon)
        if polygon is None or not shapely.Polygon(polygon).intersection(bounds).area:
            self.outcome_counts["invalid"] += 1
            return replace(annotation, script=None, ignore=True)
        self.outcome_counts["valid" if polygon is annotation.polygon else "repaired"] += 1
        self.class_counts.update([annotation.script] if annotation.script else [])
        return replace(annotation, polygon=polygon)


def _repair_polygon(polygon: np.ndarray) -> np.ndarray | None:
    """Return the polygon itself if it is valid, its repair if that is unambiguous, or None."""
    (geometry,) = to_geometries([polygon])
    if not geometry.area:
        return None
    if shapely.Polygon(polygon).is_valid:
        return polygon
    if len(polygon) == 4:  # the corners are out of order
        main_part = geometry.convex_hull
    else:  # a misplaced vertex has made a small loop
        main_part = max(shapely.get_parts(geometry), key=shapely.area)
    if main_part.area < _MIN_MAIN_PART_FRACTION * geometry.area:
        return None
    return np.array(main_part.exterior.coords[:-1])
