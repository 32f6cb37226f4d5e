import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wildtext.geometry.polygons import (
    clip_polygons,
    make_rectangle,
    pairwise_ioa,
    pairwise_iou,
    polygon_nms,
    to_geometries,
)

random_polygons = arrays(
    float, (6, 10, 2), elements=st.integers(-5000, 15000).map(lambda n: n / 100), fill=st.nothing()
)


@given(random_polygons)
def test_clip_polygons_gives_valid_clockwise_rings_inside_image(polygons):
    for polygon in clip_polygons(polygons, 100, 80):
        if polygon is not None:
            geometry = shapely.Polygon(polygon)
            assert geometry.is_valid
            assert geometry.exterior.is_ccw  # clockwise with y down
            assert shapely.box(0, 0, 100, 80).covers(geometry)


def test_clip_polygons_keeps_inner_cuts_crossing_drops_outer():
    boxes = np.array(
        [
            make_rectangle(1, 2, 30, 9),
            make_rectangle(90, 0, 120, 10),
            make_rectangle(200, 0, 220, 10),
        ]
    )
    inside, crossing, outside = clip_polygons(boxes, 100, 80)
    np.testing.assert_array_equal(inside, boxes[0])
    assert shapely.Polygon(crossing).equals(shapely.box(90, 0, 100, 10))
    assert outside is None


@given(random_polygons)
def test_pairwise_iou_is_symmetric_and_at_most_one(polygons):
    overlaps = pairwise_iou(to_geometries(polygons), to_geometries(polygons))
    np.testing.assert_allclose(overlaps, overlaps.T, atol=1e-6)
    assert overlaps.max() <= 1 + 1e-6


@given(random_polygons)
def test_polygon_nms_leaves_no_overlapping_pair(polygons):
    geometries = to_geometries(polygons)
    kept = geometries[polygon_nms(geometries, np.arange(6.0), 0.5)]
    assert (pairwise_ioa(kept, kept) - np.eye(len(kept)) <= 0.5 + 1e-6).all()


def test_polygon_nms_ignores_suppressed_geometries():
    chain = to_geometries(
        [make_rectangle(8, 0, 18, 5), make_rectangle(0, 0, 10, 5), make_rectangle(4, 0, 14, 5)]
    )
    assert polygon_nms(chain, np.array([0.5, 0.9, 0.7]), 0.5).tolist() == [1, 0]


def test_polygon_nms_by_iou_keeps_fragments():
    geometries = to_geometries(
        [make_rectangle(0, 0, 10, 5), make_rectangle(1, 0, 11, 5), make_rectangle(0, 0, 4, 5)]
    )
    assert polygon_nms(geometries, np.array([0.9, 0.8, 0.7]), 0.7, use_iou=True).tolist() == [0, 2]


def test_to_geometries_repairs_self_intersection_and_point():
    geometries = to_geometries([np.array([[0, 0], [4, 4], [4, 0], [0, 4]]), np.array([[1, 1]])])
    assert shapely.area(geometries) == pytest.approx([8, 0])
