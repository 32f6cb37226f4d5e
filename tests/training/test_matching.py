import numpy as np
import pytest
import shapely
import torch

from wildtext.geometry.polygons import make_rectangle
from wildtext.geometry.ribbons import from_box
from wildtext.training.data.detector_transforms import DetectionSample
from wildtext.training.data.targets import collate_samples
from wildtext.training.objectives.matching import (
    compute_iou_targets,
    compute_valid_mask,
    match_ground_truth,
)
from wildtext.training.objectives.overlaps import compute_area, compute_intersection

BLANK = np.zeros((128, 256, 3), np.uint8)
LEFT, RIGHT = from_box((16, 16, 80, 48), 5), from_box((160, 16, 224, 48), 5)


def make_star_polygons(count, vertex_count, rng):
    """Concave, in either winding, and on whole pixels so that edges coincide and are vertical."""
    steps = np.arange(vertex_count) + rng.uniform(0, 0.5, (count, vertex_count))
    angles = steps * 2 * np.pi / vertex_count * rng.choice([-1, 1], (count, 1))
    directions = np.stack([np.cos(angles), np.sin(angles)], -1)
    centers = rng.uniform(700, 740, (count, 1, 2))
    return (centers + directions * rng.uniform(10, 40, (count, vertex_count, 1))).round()


@pytest.mark.parametrize("vertex_count", [4, 10])
def test_areas_match_shapely(vertex_count):
    rng = np.random.default_rng(vertex_count)
    pair = make_star_polygons(500, 10, rng), make_star_polygons(500, vertex_count, rng)
    first, second = (torch.from_numpy(polygons).float() for polygons in pair)
    geometries = [shapely.polygons(polygons) for polygons in pair]
    expected = shapely.area(shapely.intersection(*geometries))
    assert compute_intersection(first, second).numpy() == pytest.approx(expected, abs=0.05)
    areas = pytest.approx(shapely.area(geometries[0]), abs=0.05)
    assert compute_area(first).numpy() == areas
    assert compute_intersection(first, first).numpy() == areas


def test_proposals_match_only_their_own_image():
    triangle = np.array([[0, 0], [200, 0], [0, 120]])
    samples = [
        DetectionSample(BLANK, LEFT[None], [make_rectangle(150, 0, 256, 60)]),
        DetectionSample(BLANK, np.stack([LEFT + 64, RIGHT]), [triangle]),
    ]
    batch = collate_samples(samples).map_arrays(torch.from_numpy)
    proposals = torch.tensor(np.array([[LEFT, RIGHT], [LEFT, RIGHT + np.array([16, 0])]])).float()

    ious, indices = match_ground_truth(proposals, batch.words)
    assert ious.flatten().tolist() == pytest.approx([1, 0, 0, 0.6], abs=1e-5)
    assert indices.diagonal().tolist() == [0, 1]
    targets = compute_iou_targets(ious, (0.5, 0.7))
    assert targets.flatten().tolist() == pytest.approx([1, 0, 0, 0.5], abs=1e-4)
    is_valid = compute_valid_mask(proposals, batch.matched_indices, batch.pixels.shape[1:3])
    assert is_valid.tolist() == [[True, False], [False, True]]
