import io

import numpy as np
import pytest
import tifffile

from wildtext import ImageError
from wildtext.imaging.lazy_image import LazyImage, decode_pages

GRAY = np.tile(np.arange(256, dtype=np.uint8), (24, 1))
RGB = np.dstack([GRAY, GRAY[:, ::-1], GRAY // 2])


def encode_tiff(*pages):
    """Each page is an array and its options for tifffile."""
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        for array, options in pages:
            writer.write(array, metadata=None, **options)
    return buffer.getvalue()


def scale_to_bits(pixels, bit_count):
    return (pixels / 255 * (2**bit_count - 1)).round().astype(np.uint16)


def check_pixels(image, expected):
    expected = np.broadcast_to(np.atleast_3d(expected), (image.height, image.width, 3))
    np.testing.assert_array_equal(image.get_pixels(), expected)


@pytest.mark.parametrize("expected", [GRAY, RGB], ids=["gray", "rgb"])
@pytest.mark.parametrize("bit_count", [10, 12, 14, 16])
@pytest.mark.parametrize("is_packed", [True, False])
def test_tiff_of_10_to_16_bits_is_scaled(expected, bit_count, is_packed):
    options = {"bitspersample": bit_count} if is_packed else {"compression": "lzw"}
    check_pixels(LazyImage(encode_tiff((scale_to_bits(expected, bit_count), options))), expected)


@pytest.mark.parametrize("expected", [GRAY, RGB], ids=["gray", "rgb"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_tiff_of_floats_is_scaled(expected, dtype):
    options = {"photometric": "rgb" if expected is RGB else "minisblack"}
    check_pixels(LazyImage(encode_tiff(((expected / 255).astype(dtype), options))), expected)


@pytest.mark.parametrize("extra_sample", ["assocalpha", "unassalpha", "unspecified"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiff_of_gray_with_alpha_is_flattened(extra_sample, dtype):
    is_text = GRAY % 16 < 4
    samples = np.dstack([0 * is_text, np.iinfo(dtype).max * is_text]).astype(dtype)
    options = {"photometric": "minisblack", "extrasamples": [extra_sample]}
    expected = 0 * GRAY if extra_sample == "unspecified" else 255 * ~is_text
    check_pixels(LazyImage(encode_tiff((samples, options))), expected)


def test_tiff_array_respects_planes_polarity_and_orientation():
    planes = np.moveaxis(scale_to_bits(RGB, 16), -1, 0)
    options = {"photometric": "rgb", "planarconfig": "separate"}
    check_pixels(LazyImage(encode_tiff((planes, options))), RGB)
    options = {"photometric": "miniswhite", "extratags": [(274, "H", 1, 6)]}
    stored = scale_to_bits(255 - np.rot90(GRAY), 16)
    check_pixels(LazyImage(encode_tiff((stored, options))), GRAY)


def test_tiff_may_mix_pixel_formats_and_thumbnails():
    opaque = np.dstack([GRAY, 0 * GRAY + 255])
    content = encode_tiff(
        (GRAY[::4, ::4], {"subfiletype": 1}),
        (GRAY, {}),
        (opaque, {"photometric": "minisblack", "extrasamples": ["assocalpha"]}),
        (scale_to_bits(GRAY, 12), {"bitspersample": 12}),
        (RGB, {"compression": "zlib"}),
    )
    for (_, image), expected in zip(decode_pages(content), [GRAY, GRAY, GRAY, RGB], strict=True):
        check_pixels(image, expected)


def test_tiff_truncation_keeps_earlier_pages_and_gives_an_error():
    content = encode_tiff(*[(GRAY, {})] * 4)
    third_page_offset = tifffile.TiffFile(io.BytesIO(content)).pages[2].offset
    (_, first), (_, second), (_, error) = decode_pages(content[:third_page_offset])
    check_pixels(first, GRAY)
    check_pixels(second, GRAY)
    assert isinstance(error, ImageError)
    assert "truncated at page 3" in str(error)
