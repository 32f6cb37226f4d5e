import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wildtext.config.baseline import BaselineArchitecture
from wildtext.geometry import ribbons
from wildtext.inference.detection.baseline import filter_proposals
from wildtext.modeling.baselines import encoding
from wildtext.modeling.baselines.frcnn import BaselineFRCNN, crop_and_pool
from wildtext.modeling.roi_head import sample_features
from wildtext.training.data.detector_transforms import DetectionSample
from wildtext.training.objectives.baseline import BaselineObjective

coordinates = st.floats(-2000, 2000)
sides = st.floats(1, 1000)
pairs = st.sampled_from([3, 5])
boxes = st.builds(
    lambda x, y, w, h: torch.tensor([[x, y, x + w, y + h]], dtype=torch.float64),
    *(coordinates, coordinates, sides, sides),
)
any_ribbons = pairs.flatmap(lambda n: arrays(float, (1, 2, n, 2), elements=coordinates))


def assert_round_trip(ribbon, proposal):
    targets = encoding.encode_polygon_targets(ribbon, proposal)
    assert targets.shape == (1, ribbon.shape[2], 5)
    torch.testing.assert_close(
        encoding.decode_polygon_targets(targets, proposal), ribbon, atol=1e-6, rtol=0
    )


@given(any_ribbons, boxes)
def test_polygon_targets_round_trip(ribbon, proposal):
    assert_round_trip(torch.from_numpy(ribbon), proposal)


@pytest.mark.parametrize("quarter_turns", range(4))
@given(boxes, pairs, boxes)
def test_polygon_targets_round_trip_at_right_angles(quarter_turns, word, count, proposal):
    turn = torch.tensor([[0, 1], [-1, 0]], dtype=torch.float64).matrix_power(quarter_turns)
    ribbon = encoding.boxes_to_ribbons(word, count) @ turn
    heights = encoding.encode_polygons(ribbon)[0, :, 2]
    assert heights.sign().tolist() == [[1, 0, -1, 0][quarter_turns]] * count
    assert_round_trip(ribbon, proposal)


def test_encode_polygons_gives_fifteen_numbers():
    slanted = torch.tensor([[[[2.0, 0], [12, 2], [22, 0]], [[0, 6], [10, 8], [20, 6]]]])
    assert encoding.encode_polygons(slanted).flatten().tolist() == [
        *(1, 3, 6, -1, -1),
        *(10, 2, 6, -1, -1),
        *(10, -2, 6, -1, -1),
    ]


@given(boxes, pairs)
def test_polygon_targets_are_zero_for_exact_proposal(box, count):
    ribbon = encoding.boxes_to_ribbons(box, count)
    assert not encoding.encode_polygon_targets(ribbon, box).any()
    torch.testing.assert_close(encoding.ribbons_to_boxes(ribbon), box)


@given(boxes, st.floats(0.1, 4), coordinates)
def test_box_targets_round_trip(anchor, growth, shift):
    box = (anchor + torch.tensor([0, 0, 10, 10])) * growth + shift
    torch.testing.assert_close(
        encoding.decode_box_targets(encoding.encode_box_targets(box, anchor), anchor), box
    )


def test_crop_and_pool_equals_separate_steps():
    features = torch.randn(9, 12, 5, generator=torch.Generator().manual_seed(0))
    box = [-10.0, 20, 150, 90]
    steps = (np.arange(17) + 0.5) / 17
    points = torch.from_numpy(ribbons.sample_grid(ribbons.from_box(box, 2), steps, steps)).float()
    crop = sample_features(features[None], points.reshape(1, -1, 2) / 16, torch.zeros(1).long())
    pooled = F.adaptive_avg_pool2d(crop.reshape(17, 17, 5).permute(2, 0, 1), 4).permute(1, 2, 0)
    torch.testing.assert_close(crop_and_pool(features, torch.tensor([box]))[0], pooled)


def test_filter_proposals_applies_nms_and_clips():
    candidates = np.array([[0, 0, 100, 10], [0, 0, 65, 10], [0, 0, 55, 10], [90, 20, 300, 30]])
    chosen = filter_proposals(np.array([3.0, 2, 1, 0]), candidates, size=(200, 50))
    assert chosen.tolist() == [[0, 0, 100, 10], [0, 0, 55, 10], [90, 20, 200, 30]]


def test_baseline_objective_has_finite_gradients_without_text():
    objective = BaselineObjective(BaselineFRCNN(BaselineArchitecture())).train()
    pixels = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    assert objective.network.proposer(torch.from_numpy(pixels[None])).features.shape == (6, 8, 1088)
    sum(
        objective([DetectionSample(pixels, np.zeros((0, 2, 3, 2), np.float32), [])]).values()
    ).backward()
    assert all(parameter.grad.isfinite().all() for parameter in objective.parameters())
