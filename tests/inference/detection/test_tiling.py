from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from helpers import evaluate_result, render_page
from wildtext.geometry import ribbons
from wildtext.inference.detection.executor import DetectionExecutor
from wildtext.inference.detection.tiling import detect_tiled
from wildtext.inference.runtimes.batching import CPU_BATCH_POLICY
from wildtext.structures.detections import Detections


async def detect_bright_boxes(tile):
    stats = cv2.connectedComponentsWithStats(np.ascontiguousarray(tile))[2][1:]
    vertices = [ribbons.from_box((x, y, x + w, y + h), 5) for x, y, w, h, _ in stats]
    return Detections(np.reshape(vertices, (-1, 2, 5, 2)), np.ones(len(vertices)))


@settings(max_examples=40)
@given(st.integers(0, 1500), st.integers(30, 2500), st.integers(0, 1400))
def test_detect_tiled_merges_lines_across_any_border(left, length, top):
    pixels = np.zeros((1500, 4000), np.uint8)
    lines = [(left, y, left + length, y + 20) for y in (top, top + 24)]
    for x0, y0, x1, y1 in lines:
        pixels[y0:y1, x0:x1] = 255
    executor = DetectionExecutor(Mock(batch_policy=CPU_BATCH_POLICY))
    (detections,) = executor.run_tasks([detect_tiled(pixels, detect_bright_boxes)])
    merged = detections.apply_nms().ribbons
    edges = np.concatenate([merged.min(axis=(1, 2)), merged.max(axis=(1, 2))], axis=1)
    np.testing.assert_allclose(sorted(edges.tolist(), key=lambda e: e[1]), lines, atol=1)


@pytest.mark.parametrize(
    ("size", "patch", "corner"),
    [((10_000, 10_000), (3, 28), (4000, 5400)), ((6400, 280), (3, 85), (0, 60))],
)
def test_tiled_pass_finds_small_text_in_large_and_elongated_images(pipeline, size, patch, corner):
    text, boxes = render_page((6400, 160), 18, *patch)
    image = Image.new("L", size, "white")
    image.paste(text, corner)
    assert evaluate_result([box + corner for box in boxes], pipeline(image)).f1 > 0.95
