from wildtext.evaluation.detection import (
    ImageEvaluation,
    evaluate_by_script,
    evaluate_detections,
    evaluate_thresholds,
)
from wildtext.evaluation.protocols import MatchCounts
from wildtext.evaluation.scripts import ConfusionMatrix
from wildtext.geometry.polygons import make_rectangle
from wildtext.structures.annotations import Annotation
from wildtext.structures.region import Region


def make_words(*scripts):
    return [
        Annotation(make_rectangle(0, 20 * index, 50, 20 * index + 10), script)
        for index, script in enumerate(scripts)
    ]


def test_evaluate_by_script_counts_a_wrong_script_as_a_miss_and_a_false_positive():
    ground_truth = make_words("tibetan", "chinese", None)
    images = [ImageEvaluation(ground_truth, make_words("tibetan", "latin", "latin"))]
    assert evaluate_detections(images).f1 == 1
    assert evaluate_by_script(images) == {
        "chinese": MatchCounts(ground_truth_count=1),
        "latin": MatchCounts(detection_count=1),
        "tibetan": MatchCounts(1, 1, 1, 1),
    }


def test_evaluate_by_script_is_empty_without_predicted_scripts():
    assert evaluate_by_script([ImageEvaluation(make_words("latin"), make_words(None))]) == {}


def test_evaluate_thresholds_trades_false_positives_for_misses():
    word, other = make_words("latin", "latin")
    regions = [Region(word.polygon, 0.8, "latin", 1), Region(other.polygon, 0.4, "latin", 1)]
    counts = evaluate_thresholds([word], regions, [0.3, 0.6, 0.9])
    assert [(c.detection_count, c.recall_credit) for c in counts] == [(2, 1), (1, 1), (0, 0)]


def test_macro_f1_weights_the_true_classes_equally():
    confusion = ConfusionMatrix({("a", "a"): 98, ("b", "b"): 1, ("b", "c"): 3})
    assert list(confusion.compute_match_counts()) == ["a", "b"]
    assert confusion.compute_macro_f1() == (1 + 0.4) / 2
