import io
import json
from pathlib import Path

import pypdfium2
import pytest
from PIL import Image, PngImagePlugin

from helpers import encode_image, evaluate_result
from wildtext import ImageError
from wildtext.imaging.decode import count_pages, read_header
from wildtext.imaging.lazy_image import LazyImage, decode_pages

CASES = Path(__file__).parent / "cases"


def encode_book(format_name, widths=(30, 40, 50)):
    first, *others = (Image.new("L", (width, 60), width) for width in widths)
    return encode_image(first, format_name, save_all=True, append_images=others, resolution=72)


@pytest.mark.parametrize("format_name", ["TIFF", "PDF"])
def test_lazy_image_requires_a_valid_page(format_name):
    book = encode_book(format_name)
    assert count_pages(book) == 3
    assert LazyImage(book, page=2, dpi=72).get_pixels().shape == (60, 40, 3)
    with pytest.raises(ImageError, match="has 3 pages"):
        LazyImage(book)
    with pytest.raises(ImageError, match="no page 4"):
        LazyImage(book, page=4)


def test_lazy_image_selects_the_page_of_a_pil_tiff_without_seeking_it():
    with Image.open(io.BytesIO(encode_book("TIFF"))) as tiff:
        tiff.seek(2)
        assert LazyImage(tiff, page=2).get_pixels().shape == (60, 40, 3)
        assert (tiff.tell(), tiff.getpixel((0, 0))) == (2, 50)
        assert LazyImage(tiff).width == 50
        with pytest.raises(ImageError, match="no page 4"):
            LazyImage(tiff, page=4)


def test_count_pages_excludes_a_tiff_thumbnail():
    path = CASES / "with-thumbnail.tif"
    with Image.open(path) as tiff:
        assert (tiff.n_frames, count_pages(path), count_pages(tiff)) == (2, 1, 1)
        assert LazyImage(path).width == tiff.width


def test_decode_pages_opens_a_pdf_once(monkeypatch):
    opened, open_pdf = [], pypdfium2.PdfDocument
    monkeypatch.setattr(pypdfium2, "PdfDocument", lambda data: opened.append(1) or open_pdf(data))
    pages = decode_pages(encode_book("PDF"), [2, 3], dpi=72)
    assert [(page, image.get_pixels().shape[1]) for page, image in pages] == [(2, 40), (3, 50)]
    assert len(opened) == 1


@pytest.mark.parametrize("format_name", ["TIFF", "PDF"])
def test_decode_pages_continues_after_a_bad_page(format_name):
    book = encode_book(format_name, widths=(30, 400, 50))
    results = dict(decode_pages(book, dpi=72, max_megapixels=0.01))
    assert "over the limit" in str(results[2])
    assert [results[page].get_pixels()[0, 0, 0] for page in (1, 3)] == [30, 50]


@pytest.mark.parametrize(("pages", "expected"), [(None, [1]), (range(3, 5), [3, 4])])
def test_decode_pages_yields_the_error_of_an_unreadable_file(pages, expected):
    results = dict(decode_pages(b"junk", pages))
    assert list(results) == expected
    assert all("not an image" in str(error) for error in results.values())


@pytest.mark.parametrize("name", ["newline-first.pdf", "bom-before-header.pdf"])
def test_pdf_may_have_bytes_before_its_signature(pipeline, name):
    assert pipeline(CASES / name).regions


def test_pdf_signature_in_image_metadata_is_ignored():
    info = PngImagePlugin.PngInfo()
    info.add_text("Source", "%PDF-1.7")
    assert read_header(encode_image(Image.new("L", (9, 9)), "PNG", pnginfo=info)).width == 9


def test_pdf_form_fields_are_rendered(pipeline):
    lines = json.loads((CASES / "pdf-form-a.json").read_text())["lines"]
    result = pipeline(CASES / "pdf-form-a.pdf")
    assert (len(lines), evaluate_result([line["polygon"] for line in lines], result).f1) == (8, 1)
