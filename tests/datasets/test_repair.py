import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import encode_image
from wildtext.datasets.repair import PolygonRepairer
from wildtext.structures.annotations import Annotation, Sample

IMAGE = encode_image(Image.new("RGB", (100, 100)), "PNG")


def repair_polygon(points):
    repairer = PolygonRepairer()
    annotation = Annotation(np.array(points, float).reshape(-1, 2), "latin")
    (annotation,) = repairer.repair_sample(Sample("a", IMAGE, [annotation])).annotations
    (outcome,) = repairer.outcome_counts
    return outcome, annotation


@pytest.mark.parametrize(
    ("points", "expected", "area"),
    [
        ([0, 0, 40, 0, 40, 10, 0, 10], "valid", 400),
        ([0, 0, 40, 0, 0, 10, 40, 10], "repaired", 400),
        ([0, 0, 40, 0, 40, 11, 41, 10, 0, 10], "repaired", 400),
        ([5, 5], "invalid", None),
        ([0, 0, 5, 5, 9, 9, 7, 7], "invalid", None),
        ([200, 0, 240, 0, 240, 10, 200, 10], "invalid", None),
        ([0, 0, 20, 0, 40, 10, 60, 10, 60, 0, 40, 0, 20, 10, 0, 10], "invalid", None),
    ],
)
def test_repairer_keeps_repairs_or_ignores_a_polygon(points, expected, area):
    outcome, annotation = repair_polygon(points)
    assert (outcome, annotation.ignore) == (expected, area is None)
    assert area is None or shapely.Polygon(annotation.polygon).area == area


@given(st.lists(st.tuples(st.integers(-20, 120), st.integers(-20, 120)), max_size=9))
def test_repairer_returns_a_valid_polygon_or_an_ignore_region(points):
    _, result = repair_polygon(points)
    assert result.ignore or (len(result.polygon) >= 3 and shapely.Polygon(result.polygon).is_valid)
