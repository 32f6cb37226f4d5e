import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from helpers import EXAMPLES, encode_image
from wildtext import ImageError
from wildtext.imaging.lazy_image import LazyImage
from wildtext.imaging.orientation import to_stored_frame, to_stored_pixels, to_upright_pixels

CASES = Path(__file__).parent / "cases"
COLOR = Image.open(EXAMPLES / "shopfront.jpg").resize((200, 150))
GRAY = COLOR.convert("L")
T = Image.Transpose
TO_STORED = {
    2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE,
    6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270,
}  # fmt: skip


def compute_mean_error(source, expected):
    image = LazyImage(source)
    assert (image.width, image.height) == expected.size
    return np.abs(image.get_pixels().astype(int) - np.asarray(expected.convert("RGB"))).mean()


def encode_with_orientation(image, orientation, format_name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"exif": exif} if format_name == "TIFF" else {"exif": exif.tobytes(), "quality": 95}
    return encode_image(image.transpose(TO_STORED[orientation]), format_name, **options)


@pytest.mark.parametrize("name", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"])
def test_lazy_image_detects_the_format_from_content(name, tmp_path):
    path = tmp_path / "image.JPG"
    path.write_bytes(encode_image(COLOR, name))
    assert compute_mean_error(path, COLOR) < 7


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", TO_STORED)
def test_lazy_image_applies_exif_orientation(orientation, format_name, tmp_path):
    path = tmp_path / "image"
    path.write_bytes(encode_with_orientation(COLOR, orientation, format_name))
    assert compute_mean_error(path, COLOR) < 6
    assert compute_mean_error(path.read_bytes(), COLOR) < 6
    with Image.open(path) as image:
        assert compute_mean_error(image, COLOR) < 6


@pytest.mark.parametrize("orientation", TO_STORED)
def test_orientation_maps_points_and_pixels_to_the_stored_frame(orientation):
    upright = np.arange(28, dtype=np.uint8).reshape(4, 7)
    stored = np.asarray(Image.fromarray(upright).transpose(TO_STORED[orientation]))
    x, y = to_stored_frame(np.array([5.5, 1.5]), orientation, 7, 4)
    assert stored[int(y), int(x)] == upright[1, 5]
    np.testing.assert_array_equal(to_stored_pixels(upright, orientation), stored)
    np.testing.assert_array_equal(to_upright_pixels(stored, orientation), upright)


def test_lazy_image_reads_a_binary_file_object_and_outlives_it(tmp_path):
    with (tmp_path / "image").open("w+b") as file:
        COLOR.save(file, "PNG")
        image = LazyImage(file).without_pixels()
        assert not file.closed
    np.testing.assert_array_equal(image.get_pixels(), COLOR)
    with pytest.raises(TypeError, match=r"binary file object.*got StringIO"):
        LazyImage(io.StringIO())


@pytest.mark.parametrize(
    ("mode", "format_name"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("LAB", "TIFF")]
)
def test_lazy_image_converts_color_spaces(mode, format_name):
    assert compute_mean_error(encode_image(COLOR.convert(mode), format_name), COLOR) < 5


@pytest.mark.parametrize("image", [COLOR.quantize(), GRAY, GRAY.convert("1"), GRAY.convert("LA")])
def test_lazy_image_converts_palette_gray_and_bilevel(image):
    assert compute_mean_error(encode_image(image, "PNG"), image) == 0


@pytest.mark.parametrize("format_name", ["PNG", "TIFF"])
@pytest.mark.parametrize("white", [65535, 4095])
def test_lazy_image_scales_16_bit_gray(format_name, white):
    values = (np.asarray(GRAY) / 255 * white).round().astype(np.uint16)
    assert compute_mean_error(encode_image(Image.fromarray(values), format_name), GRAY) == 0


@pytest.mark.parametrize("outlier", [1.6, 300, np.inf, np.nan, -50])
def test_lazy_image_ignores_an_outlier_in_a_float_tiff(outlier):
    values = np.asarray(GRAY, np.float32) / 255
    values[0, 0] = outlier
    assert compute_mean_error(encode_image(Image.fromarray(values), "TIFF"), GRAY) < 0.01


@pytest.mark.parametrize(("gain", "offset"), [(1.6, 0), (40, 0), (2, -1)])
def test_lazy_image_scales_floats_of_any_range(gain, offset):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (40, 1))
    assert compute_mean_error(ramp / 255 * gain + offset, Image.fromarray(ramp)) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("foreground", "background"), [("black", "white"), ("white", "black")])
def test_lazy_image_puts_transparency_on_a_contrasting_background(foreground, background, mode):
    alpha = GRAY.point(lambda value: 255 * (value > 200))
    image = Image.new("RGBA", GRAY.size, foreground)
    image.putalpha(alpha)
    expected = Image.new("RGB", GRAY.size, background)
    expected.paste(foreground, mask=alpha)
    assert compute_mean_error(encode_image(image.convert(mode), "PNG"), expected) < 1


@pytest.mark.parametrize(
    ("name", "word_count"),
    [("logo-yellow-disc-black-text.png", 2), ("transparent-black-and-white-ink.png", 4)],
)
def test_lazy_image_keeps_dark_and_light_text_on_transparency(pipeline, name, word_count):
    assert [region.script for region in pipeline(CASES / name).regions] == ["latin"] * word_count


def test_lazy_image_accepts_arrays_of_any_type():
    rgb = np.asarray(COLOR)
    for array in (rgb, rgb / 255, rgb.astype(float), rgb.astype(int), rgb.astype(np.uint16) * 257):
        assert compute_mean_error(array, COLOR) == 0
    assert compute_mean_error(np.asarray(GRAY)[..., None], GRAY) == 0
    assert compute_mean_error(rgb[:, ::-1], COLOR.transpose(T.FLIP_LEFT_RIGHT)) == 0


def test_lazy_image_decodes_a_jpeg_again_at_a_higher_resolution():
    jpeg = encode_with_orientation(COLOR.resize((2000, 1504)), 6, "JPEG")
    image = LazyImage(jpeg, min_pixels=120_000)
    assert image.get_pixels(0.2).shape == (376, 500, 3)
    assert image.resize(0.2).shape == (301, 400, 3)
    assert image.get_pixels(0.4).shape == (752, 1000, 3)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "1", "P", "I;16"])
def test_lazy_image_caches_a_huge_scan_reduced(mode):
    scan = Image.new("L", (5000, 5000))
    scan.paste(255, (0, 0, 2500, 5000))
    pixels = LazyImage(scan.convert(mode), min_pixels=480_000).get_pixels(0.1)
    assert pixels.shape == (2500, 2500, 3)
    assert (pixels[:, :1250].min(), pixels[:, 1250:].max()) == (255, 0)


def test_lazy_image_does_not_modify_a_pil_image():
    with Image.open(io.BytesIO(encode_with_orientation(COLOR, 6, "JPEG"))) as image:
        LazyImage(image, min_pixels=100)
        assert (image.size, image.getexif()[ExifTags.Base.Orientation]) == ((150, 200), 6)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_lazy_image_refuses_an_oversized_image_from_its_header(side):
    png = bytearray(encode_image(Image.new("1", (1, 1)), "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(ImageError, match="limit of 250 megapixels"):
        LazyImage(bytes(png))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (b"%PDF-1.7 and nothing else", "the PDF is damaged"),
        (encode_image(COLOR, "JPEG")[:3000], "damaged"),
        (encode_image(COLOR, "PNG")[:3000], "damaged"),
        (encode_image(COLOR, "TIFF")[:3000], "damaged"),
        ("missing.jpg", "No such file"),
        (np.zeros((3, 40, 40)), "shape"),
        (np.zeros((0, 40, 3)), "shape"),
        (Image.new("RGB", (0, 0)), "no pixels"),
    ],
    ids=range(10),
)
def test_lazy_image_names_the_cause_of_an_error(source, message):
    with pytest.raises(ImageError, match=message):
        LazyImage(source)


def test_lazy_image_from_pixels_decodes_only_for_a_higher_resolution():
    preview = np.zeros((75, 100, 3), np.uint8)
    image = LazyImage.from_pixels(encode_image(COLOR, "PNG"), None, 200, 150, preview)
    assert image.get_pixels(0.5) is preview
    np.testing.assert_array_equal(image.get_pixels(), COLOR)
