"""Detection in overlapping tiles, and merging of the text that tile borders cut."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import shapely

from wildtext.geometry.graphs import label_components
from wildtext.geometry.segments import fit_ribbon
from wildtext.inference.detection.context import DetectionContext
from wildtext.inference.detection.requests import Task, gather_tasks
from wildtext.inference.detection.windows import is_near_border
from wildtext.structures.detections import Detections

MAX_TILE_SIDE_PX = 1280
TILE_OVERLAP_PX = 192
MIN_TILE_CONTRAST = 12
"""A tile whose pixel values span less than this is skipped."""


@dataclass(frozen=True)
class TiledPass:
    """Detects in tiles of a large or elongated image, from full resolution down to the base."""

    min_aspect_ratio: float = 4
    """An image this elongated is tiled whatever its area."""
    max_base_scale: float = 0.8
    """An image whose base scale is at least this is never tiled."""
    level_ratio: int = 3
    """The ratio between the resolutions of successive levels."""
    min_height_px: float = 16
    """Every level but the finest keeps only taller text, in its own pixels. So does the base."""
    max_height_px: float = 70
    """Every tiled level keeps only smaller text, in its own pixels."""

    async def __call__(self, context: DetectionContext) -> None:
        if not self._needs_tiling(context):
            return
        is_kept = context.compute_base_heights(context.detections) > self.min_height_px
        # No level is added whose resolution is within a quarter step of the base's.
        count = max(math.ceil(math.log(1 / context.base_scale, self.level_ratio) - 0.25), 1)
        levels = [await self._detect_level(context, level) for level in range(count)]
        context.detections = Detections.concatenate([context.detections[is_kept], *levels])
        context.is_tiled = True

    def _needs_tiling(self, context: DetectionContext) -> bool:
        short, long = sorted((context.image.width, context.image.height))
        is_large = short * long > context.config.tile_megapixels * 1e6
        is_elongated = long >= self.min_aspect_ratio * short
        return context.base_scale < self.max_base_scale and (is_large or is_elongated)

    async def _detect_level(self, context: DetectionContext, level: int) -> Detections:
        pixels = context.image.resize(self.level_ratio**-level)
        detections = await detect_tiled(pixels, context.detect_small_text)
        heights = detections.compute_text_heights()
        is_kept = (heights > (self.min_height_px if level else 0)) & (heights < self.max_height_px)
        return detections[is_kept].scale_coordinates(context.compute_scale_factors(pixels))


async def detect_tiled(
    pixels: np.ndarray, detect: Callable[[np.ndarray], Task[Detections]]
) -> Detections:
    """Run `detect` on each tile of an image, and merge the results.

    Args:
        pixels: The image (height, width, ...).
        detect: Returns one tile's detections after NMS, in that tile's pixels.

    Returns:
        Detections in image pixels. Text that lies whole in two tiles still needs NMS.
    """
    size = np.array(pixels.shape[1::-1])
    tiles: dict[tuple[int, int, int, int], np.ndarray] = {}
    for (left, right), (top, bottom) in product(*map(_compute_tile_ranges, size)):
        tile = pixels[top:bottom, left:right]
        if not tiles or int(tile.max()) - int(tile.min()) >= MIN_TILE_CONTRAST:
            tiles[left, top, right, bottom] = tile
    results = await gather_tasks(map(detect, tiles.values()))
    windows = np.reshape(list(tiles), (-1, 2, 2))
    translated = map(Detections.translate, results, windows[:, 0], strict=True)
    detections = Detections.concatenate(list(translated))
    return _merge_tiles(detections, windows.repeat(list(map(len, results)), axis=0), size)


def _compute_tile_ranges(length: int) -> list[tuple[int, int]]:
    """Return equal, overlapping ranges of at most MAX_TILE_SIDE_PX that cover `length`."""
    count = max(math.ceil((length - TILE_OVERLAP_PX) / (MAX_TILE_SIDE_PX - TILE_OVERLAP_PX)), 1)
    starts = np.linspace(0, length - TILE_OVERLAP_PX, count + 1).round().astype(int).tolist()
    return [(max(start, 0), stop + TILE_OVERLAP_PX) for start, stop in pairwise(starts)]


def _merge_tiles(detections: Detections, tiles: np.ndarray, size: np.ndarray) -> Detections:
    """`tiles` (count, 2, 2) holds the window that each detection came from."""
    # A detection whose center is near a border is a sliver of text that the next tile contains.
    centers, heights = detections.compute_centers(), detections.compute_text_heights()
    is_valid = ~is_near_border(centers[:, None, None], heights, tiles, size)
    detections, tiles = detections[is_valid], tiles[is_valid]
    is_truncated = is_near_border(detections.ribbons, heights[is_valid], tiles, size)

    is_kept = np.zeros(len(detections), bool)
    vertices = detections.ribbons.copy()
    for group in _group_across_tiles(detections.to_geometries(), tiles):
        if (complete := group[~is_truncated[group] | (len(group) == 1)]).size:
            is_kept[complete] = True
        else:
            best = group[detections.scores[group].argmax()]
            is_kept[best] = True
            vertices[best] = fit_ribbon(detections.ribbons[group], detections.scores[group])
    return Detections(vertices, detections.scores)[is_kept]


def _group_across_tiles(geometries: np.ndarray, tiles: np.ndarray) -> list[np.ndarray]:
    """Group the indices of geometries from different tiles that match where those tiles overlap."""
    pairs = shapely.STRtree(geometries).query(geometries)
    first, second = pairs[:, (tiles[pairs[0]] != tiles[pairs[1]]).any(axis=(1, 2))]
    starts = np.maximum(tiles[first, 0], tiles[second, 0])
    stops = np.minimum(tiles[first, 1], tiles[second, 1])
    overlaps = shapely.box(*starts.T, *stops.T)
    visible = [shapely.area(shapely.intersection(geometries[i], overlaps)) for i in (first, second)]
    intersections = shapely.area(shapely.intersection(geometries[first], geometries[second]))
    is_match = intersections > np.minimum(*visible) / 2

    labels = label_components(len(geometries), first[is_match], second[is_match])
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []
