import numpy as np
import pytest

from wildtext.config.detector import DetectorInferenceConfig
from wildtext.geometry import ribbons
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.predictor import RibbonDetector
from wildtext.inference.runtimes.batching import CPU_BATCH_POLICY

LONG, SHORT, LOW_IOU = (10, 10, 200, 40), (210, 10, 240, 40), (10, 100, 200, 130)
SCENE = np.random.default_rng(0).integers(0, 256, (160, 256, 3), np.uint8)


class FakeRuntime:
    """A runtime whose base-scale locations are each a box, a logit and a local-maximum flag."""

    batch_policy = CPU_BATCH_POLICY
    find_nonzero = staticmethod(np.nonzero)

    def __init__(self, *locations, iou_logit=1.0):
        boxes, self.logits, self.maxima = zip(*locations, strict=True)
        self.ribbons = np.stack([ribbons.from_box(box, 5) for box in boxes])
        self.iou_logit, self.input_widths, self.head_batch_sizes = iou_logit, [], []

    def to_numpy(self, *outputs):
        return outputs

    def run_proposer(self, images, shapes):
        self.input_widths.append(images.shape[2])
        logits = np.where(self.input_widths[-1] == 256, self.logits, -9)
        return [np.array([part]) for part in (logits, self.maxima, self.ribbons, 0, 0)]

    def run_graph(self, graph, *inputs):
        vertices = inputs[2]
        self.head_batch_sizes.append(len(vertices))
        return [np.where(vertices[:, 0, 0, 1] == LOW_IOU[1], -5.0, self.iou_logit), vertices]


def detect_ribbons(runtime, pixels=SCENE):
    detector = RibbonDetector(runtime, DetectorInferenceConfig(max_scale=1, penalty_height_px=0))
    return detector(LazyImage(pixels)).ribbons


def test_base_pass_finds_word_without_local_maximum():
    runtime = FakeRuntime((LONG, 3, True), (LONG, 2, False), (SHORT, 1, False), (SHORT, 0, False))
    np.testing.assert_allclose(detect_ribbons(runtime), runtime.ribbons[[0, 2]])
    assert runtime.head_batch_sizes == [2, 2]


def test_base_pass_keeps_end_segment_without_local_maximum():
    runtime = FakeRuntime(((10, 10, 190, 25), 3, True), ((60, 10, 240, 25), 2, False))
    np.testing.assert_allclose(
        detect_ribbons(runtime), [ribbons.from_box((10, 10, 240, 25), 5)], atol=0.01
    )


def test_refine_proposals_stops_at_low_score():
    runtime = FakeRuntime((LONG, 3, True), (LOW_IOU, 0, True))
    np.testing.assert_allclose(detect_ribbons(runtime), runtime.ribbons[:1])
    assert runtime.head_batch_sizes == [2, 1]


def test_refine_proposals_stops_at_high_iou():
    runtime = FakeRuntime((LONG, 3, True), iou_logit=5.0)
    np.testing.assert_allclose(detect_ribbons(runtime), runtime.ribbons)
    assert runtime.head_batch_sizes == [1]


@pytest.mark.parametrize(("height", "input_widths"), [(80, [256]), (100, [256, 64, 128])])
def test_large_text_pass_runs_only_for_large_text(height, input_widths):
    runtime = FakeRuntime(((10, 10, 200, 10 + height), 3, True))
    np.testing.assert_allclose(detect_ribbons(runtime), runtime.ribbons)
    assert runtime.input_widths == input_widths


def test_large_text_pass_runs_without_confident_location():
    runtime = FakeRuntime((LONG, -1, True))
    detect_ribbons(runtime)
    assert runtime.input_widths == [256, 64]
