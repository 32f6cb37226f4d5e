import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wildtext.geometry import ribbons
from wildtext.inference.detection.tta import fuse_detections
from wildtext.structures.detections import Detections

WORD = ribbons.from_box((100, 100, 300, 140), 5)


def make_view(*detections):
    vertices = np.array([ribbon for ribbon, _ in detections], np.float32).reshape(-1, 2, 5, 2)
    return Detections(vertices, np.array([score for _, score in detections], np.float32))


@given(st.floats(0.3, 1), st.floats(0, 3))
def test_fuse_detections_averages_matches_in_either_direction(score, shift):
    views = make_view((WORD + shift, score)), make_view((WORD[::-1, ::-1] - shift, score))
    fused = fuse_detections(views, [1, 1]).apply_nms()
    np.testing.assert_allclose(ribbons.orient_left_to_right(fused.ribbons), [WORD], atol=1e-3)
    np.testing.assert_allclose(fused.scores, [score], atol=1e-5)


def test_fuse_detections_weights_views_by_text_height():
    views = make_view((WORD, 0.6)), make_view(), make_view(), make_view()
    assert fuse_detections(views, [1, 1, 1, 1]).scores < 0.45
    assert fuse_detections(views, [1, 0.1, 0.1, 0.1]).scores > 0.55


def test_fuse_detections_accepts_empty_views():
    assert len(fuse_detections([make_view(), make_view()], [1, 2]).scores) == 0


def test_flip_horizontal_keeps_vertex_order():
    flipped = make_view((WORD, 1)).flip_horizontal(1000).ribbons
    np.testing.assert_array_equal(flipped, [ribbons.from_box((700, 100, 900, 140), 5)])
