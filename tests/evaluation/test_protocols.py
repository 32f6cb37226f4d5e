import pytest

from wildtext.evaluation.detection import ImageEvaluation, evaluate_detections, evaluate_protocols
from wildtext.geometry.polygons import make_rectangle
from wildtext.structures.annotations import Annotation

LEFT, RIGHT = make_rectangle(0, 0, 50, 10), make_rectangle(50, 0, 100, 10)
BOTH, DISTANT = make_rectangle(0, 0, 100, 10), make_rectangle(0, 50, 50, 60)


def compute_precision_recall(ground_truth, polygons, *protocol):
    image = ImageEvaluation(ground_truth, list(map(Annotation, polygons)))
    counts = evaluate_detections([image], *protocol)
    return pytest.approx((counts.precision, counts.recall))


def test_iou_matches_a_word_once():
    ground_truth = [Annotation(LEFT), Annotation(DISTANT)]
    assert compute_precision_recall(ground_truth, [LEFT, LEFT]) == (0.5, 0.5)


def test_iou_must_exceed_one_half():
    assert compute_precision_recall([Annotation(BOTH)], [LEFT]) == (0, 0)
    assert compute_precision_recall([Annotation(BOTH)], [make_rectangle(0, 0, 51, 10)]) == (1, 1)


def test_iou_drops_a_detection_inside_an_ignore_region():
    ground_truth = [Annotation(DISTANT), Annotation(BOTH, ignore=True)]
    assert compute_precision_recall(ground_truth, [DISTANT, LEFT]) == (1, 1)


def test_deteval_gives_splits_and_merges_partial_credit():
    whole, halves = [Annotation(BOTH)], [Annotation(LEFT), Annotation(RIGHT)]
    assert compute_precision_recall(whole, [LEFT, RIGHT], "DetEval 0.7/0.6") == (0.8, 0.8)
    assert compute_precision_recall(halves, [BOTH], "DetEval 0.7/0.6") == (0.8, 0.8)


def test_deteval_settings_differ_on_loose_and_short_boxes():
    word, short = [Annotation(LEFT)], make_rectangle(0, 0, 38, 10)
    assert compute_precision_recall(word, [BOTH], "DetEval 0.7/0.6") == (0, 0)
    assert compute_precision_recall(word, [BOTH], "DetEval 0.8/0.4") == (1, 1)
    assert compute_precision_recall(word, [short], "DetEval 0.7/0.6") == (1, 1)
    assert compute_precision_recall(word, [short], "DetEval 0.8/0.4") == (0, 0)


def test_evaluate_protocols_ignores_words_outside_a_subset():
    ground_truth = [Annotation(LEFT, curved=True), Annotation(DISTANT)]
    images = [ImageEvaluation(ground_truth, [Annotation(DISTANT)]), ImageEvaluation([], [])]
    counts = evaluate_protocols(images)
    assert counts["IoU 0.5", "non-curved"].f1 == 1
    assert counts["IoU 0.5", "whole"].recall == 0.5
    assert (counts["IoU 0.5", "curved"].detection_count, counts["IoU 0.5", "curved"].f1) == (0, 0)
