import cv2
import numpy as np

from wildtext.geometry import ribbons
from wildtext.imaging.crops import extract_padded_crop, rectify_region


def test_rectify_region_copies_an_axis_aligned_box_exactly():
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    crop = rectify_region(pixels, ribbons.from_box((10, 5, 42, 21), 5), 32, 16)
    np.testing.assert_array_equal(crop, pixels[5:21, 10:42])


def test_rectify_region_maps_an_arc_to_rows():
    y, x = np.mgrid[:200, :400] + 0.5
    rings = np.repeat(np.hypot(x - 200, y - 200).astype(np.uint8)[..., None], 3, axis=2)
    angles = np.linspace(-2.4, -0.7, 9)
    arc = 200 + np.array([150, 110])[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], -1)
    crop = rectify_region(rings, arc, 100, 40)[..., 0]
    assert np.abs(crop - np.linspace(149, 110, 40)[:, None]).max() < 2


def test_rectify_region_reaches_past_32767_pixels():
    pixels = np.zeros((20, 40_000, 3), np.uint8)
    pixels[:, 39_000:] = 200
    crop = rectify_region(pixels, ribbons.from_box((39_900, -5, 40_050, 25), 5), 64, 16)
    assert (crop == 200).all()


def test_extract_padded_crop_locates_the_region_in_the_crop():
    pixels = np.zeros((200, 400, 3), np.uint8)
    pixels[80:120, 100:300] = 255
    jpeg, corners = extract_padded_crop(pixels, ribbons.from_box((100, 80, 300, 120), 5), 20)
    ys, xs = np.nonzero(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) > 128)
    np.testing.assert_allclose(corners[::2], [[7, 7], [107, 27]])
    assert (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) == (7, 7, 107, 27)
