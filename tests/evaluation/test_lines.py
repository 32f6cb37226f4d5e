import numpy as np
import pytest

from wildtext.datasets.formats.shapes import rotate_points
from wildtext.evaluation.detection import ImageEvaluation
from wildtext.evaluation.lines import evaluate_whole_lines
from wildtext.geometry.polygons import make_rectangle
from wildtext.structures.annotations import Annotation


def compute_recall(line, detections):
    image = ImageEvaluation([Annotation(line)], list(map(Annotation, detections)))
    return evaluate_whole_lines([image]).recall


@pytest.mark.parametrize("degrees", [0, 30, 90])
@pytest.mark.parametrize(
    ("spans", "expected"),
    [([(9, 391)], 1), ([(11, 400)], 0), ([(0, 389)], 0), ([(0, 250), (150, 400)], 0), ([], 0)],
)
def test_whole_line_needs_one_detection_within_half_a_height_of_both_ends(spans, expected, degrees):
    line, *detections = (
        rotate_points(make_rectangle(start, 0, stop, 20), np.radians(degrees), (0, 0))
        for start, stop in [(0, 400), *spans]
    )
    assert compute_recall(line, detections) == expected


def test_whole_line_follows_a_curve():
    angles = np.linspace(0, 2.5, 12)
    arc = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    line = np.concatenate([200 * arc, 180 * arc[::-1]])
    chord = line[[0, 11, 12, 23]]
    assert (compute_recall(line, [line]), compute_recall(line, [chord])) == (1, 0)


def test_whole_line_of_one_glyph_needs_its_center():
    glyph = make_rectangle(0, 0, 20, 20)
    assert (compute_recall(glyph, [glyph + 5]), compute_recall(glyph, [glyph + 15])) == (1, 0)


def test_whole_lines_exclude_ignore_regions():
    ground_truth = [
        Annotation(make_rectangle(0, 0, 90, 9), ignore=True),
        Annotation(np.ones((1, 2))),
    ]
    assert evaluate_whole_lines([ImageEvaluation(ground_truth, [])]).ground_truth_count == 0
