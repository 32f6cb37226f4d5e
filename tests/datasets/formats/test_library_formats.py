"""The writers of recognized text, and the readers of ALTO and PAGE XML."""

import csv
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from PIL import Image

from helpers import MARKUP, encode_image
from wildtext import WildtextError
from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.registry import get_writer, open_dataset
from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.lazy_image import LazyImage
from wildtext.store.labeled_images import LabeledImage

WORDS = [
    ("latin", "Tashi", 0, make_rectangle(20, 20, 120, 50)),
    ("latin", "café", 0, make_rectangle(140, 20, 220, 50)),
    ("tibetan", "བཀྲ་ཤིས་ཇ་ཁང་།", 1, make_rectangle(20, 80, 380, 120)),
    ("chinese", "扎西𠮷茶馆", 2, np.roll(make_rectangle(340, 130, 370, 280), -1, axis=0)),
]
PAGE_TEXT = "Tashi café\nབཀྲ་ཤིས་ཇ་ཁང་།\n扎西𠮷茶馆\n"


def make_record(words=WORDS, uri="/scans/a.png", page=1, content=None):
    """Return a 400 x 300 page, whose regions are stored in the reverse of reading order."""
    regions = [
        {"polygon": polygon.tolist(), "score": 0.9, "script": script, "script_score": 0.8}
        | {"reading_order": order, "line_index": line, "text": text, "text_score": text and 0.7}
        | {"index": len(words) - 1 - order}
        for order, (script, text, line, polygon) in enumerate(words)
    ]
    row = {"uri": uri, "page": page, "width": 400, "height": 300, "regions": regions[::-1]}
    content = content or encode_image(Image.new("L", (400, 300), 200), "PNG")
    return ExportRecord(row, 144, LabeledImage(row, content, LazyImage(content)))


def write_records(format_name, path, *records):
    get_writer(format_name, path).write(records, path)
    return path


def read_annotations(format_name, path):
    (sample,) = open_dataset(format_name, path, "train").samples
    return [(a.script, a.ignore, a.polygon.round(3).tolist()) for a in sample.annotations]


def parse_xml(directory):
    (path,) = (path for path in directory.iterdir() if path.suffix != ".png")
    return ElementTree.parse(path)


@pytest.mark.parametrize("has_text", [True, False])
@pytest.mark.parametrize("format_name", ["alto", "page-xml"])
def test_xml_round_trips_polygons_and_any_class(tmp_path, format_name, has_text):
    words = [*WORDS, ("梵文 {x;}", "abc", 3, make_rectangle(20, 200, 90, 230))]
    words = [(script, text if has_text else None, *others) for script, text, *others in words]
    write_records(format_name, tmp_path, make_record(words))
    expected = [(script, False, polygon.tolist()) for script, _, _, polygon in words]
    assert read_annotations(format_name, tmp_path) == expected


def test_alto_has_lines_of_strings_in_reading_order(tmp_path):
    lines = parse_xml(write_records("alto", tmp_path, make_record())).findall(".//{*}TextLine")
    texts = [" ".join(s.get("CONTENT") for s in line.findall("{*}String")) for line in lines]
    assert texts == PAGE_TEXT.splitlines()
    box = [lines[0].get(key) for key in ("HPOS", "VPOS", "WIDTH", "HEIGHT")]
    assert box == ["20", "20", "200", "30"]


def test_page_xml_has_lines_in_reading_order(tmp_path):
    document = parse_xml(write_records("page-xml", tmp_path, make_record()))
    texts = document.findall(".//{*}TextLine/{*}TextEquiv/{*}Unicode")
    assert [element.text for element in texts] == PAGE_TEXT.splitlines()


def test_hocr_has_words_with_boxes(tmp_path):
    document = parse_xml(write_records("hocr", tmp_path, make_record()))
    words = document.findall(".//*[@class='ocr_line']/*[@class='ocrx_word']")
    assert [word.text for word in words] == PAGE_TEXT.split()
    assert words[1].get("title").startswith("bbox 140 20 220 50; poly 140 20 220 20 ")
    assert (words[2].get("lang"), words[2].get("title")[-10:]) == ("und-Tibt", "x_wconf 70")


@pytest.mark.parametrize("format_name", ["alto", "page-xml", "hocr"])
def test_xml_keeps_markup_as_text(tmp_path, format_name):
    text = f'{MARKUP}"&amp;]]>\x01'
    record = make_record([(MARKUP, text, 0, WORDS[0][3])], uri=f"/</title>{MARKUP}\x02.png")
    elements = list(parse_xml(write_records(format_name, tmp_path, record)).iter())
    assert text.replace("\x01", "\ufffd") in [e.get("CONTENT", e.text) for e in elements]

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(next(p for p in tmp_path.iterdir() if p.suffix != ".png").read_text())
    assert "img" not in tags


def test_csv_has_a_row_for_each_region_and_no_formula(tmp_path):
    formulas = [("=A1", text, 3, WORDS[0][3]) for text in ("=1+1", "@SUM(A1)", " -2", 'a,"b"\nc')]
    path = write_records("csv", tmp_path / "a.csv", make_record([*WORDS, *formulas]))
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows[:4]] == PAGE_TEXT.split()
    assert [row["text"] for row in rows[4:]] == ["'=1+1", "'@SUM(A1)", "' -2", 'a,"b"\nc']
    assert (rows[4]["script"], rows[0]["region"], rows[0]["right"]) == ("'=A1", "7", "120.0")
    assert json.loads(rows[0]["polygon"]) == WORDS[0][3].tolist()


def test_text_is_a_file_for_each_page_or_one_file(tmp_path):
    records = make_record(), make_record(WORDS[:1], page=2)
    paths = write_records("text", tmp_path / "pages", *records).iterdir()
    assert sorted(path.read_text() for path in paths) == ["Tashi\n", PAGE_TEXT]
    assert (
        write_records("text", tmp_path / "a.txt", *records).read_text() == f"{PAGE_TEXT}\fTashi\n"
    )


def test_pdf_text_is_found_at_its_region(tmp_path):
    (page,) = pypdfium2.PdfDocument(write_records("pdf", tmp_path / "a.pdf", make_record()))
    assert page.get_size() == (200, 150)
    text_page = page.get_textpage()
    assert text_page.get_text_range().split() == PAGE_TEXT.split()
    for _, text, _, polygon in WORDS:
        start, _ = text_page.search(text[:2]).get_next()  # PDFium can't search for surrogates
        count = len(text.encode("utf-16-le")) // 2
        boxes = [text_page.get_charbox(index) for index in range(start, start + count)]
        corners = np.reshape(boxes, (-1, 2)) * (2, -2) + (0, 300)
        np.testing.assert_allclose(corners.min(axis=0), polygon.min(axis=0), atol=0.5)
        np.testing.assert_allclose(corners.max(axis=0), polygon.max(axis=0), atol=0.5)


@pytest.mark.parametrize(
    ("mode", "format_name"), [("RGB", "JPEG"), ("L", "JPEG"), ("RGB", "PNG"), ("1", "TIFF")]
)
def test_pdf_shows_the_image_at_its_resolution_and_no_text(tmp_path, mode, format_name):
    image = Image.new("RGB", (400, 300), "white")
    image.paste("navy", (0, 0, 192, 64))
    image = image.convert(mode, dither=Image.Dither.NONE)
    record = make_record(content=encode_image(image, format_name, dpi=(288, 288)))
    (page,) = pypdfium2.PdfDocument(write_records("pdf", tmp_path / "a.pdf", record))
    assert page.get_size() == pytest.approx((100, 75), abs=0.01)
    rendered = np.asarray(page.render(scale=3.9999).to_pil().convert("RGB"), int)
    assert np.abs(rendered - image.convert("RGB")).mean() < 1


def test_pdf_directory_has_a_file_for_each_source_with_its_pages_in_order(tmp_path):
    records = [make_record(WORDS[page - 1 : page], "/b.pdf", page) for page in (2, 1)]
    first, second = sorted(write_records("pdf", tmp_path, make_record(), *records).iterdir())
    assert len(pypdfium2.PdfDocument(first)) == 1
    pages = pypdfium2.PdfDocument(second)
    assert [page.get_textpage().get_text_range().strip() for page in pages] == ["Tashi", "café"]


def test_crops_manifest_identifies_each_file_whatever_the_filter(tmp_path):
    record = make_record()
    write_records("crops", tmp_path / "all", record)
    del record.row["regions"][1:]
    write_records("crops", tmp_path / "one", record)
    manifest, (entry,) = (
        [json.loads(line) for line in (tmp_path / name / "manifest.jsonl").read_text().splitlines()]
        for name in ("all", "one")
    )
    assert (len(manifest), entry in manifest) == (4, True)
    assert [entry[key] for key in ("uri", "page", "region")] == ["/scans/a.png", 1, 0]
    with Image.open(tmp_path / "one" / entry["file"]) as column:
        assert column.width > 150 > 2 * column.height


def test_page_xml_reads_a_transkribus_export(tmp_path):
    def format_element(tag, box, text, children=""):
        points = " ".join(f"{x:.0f},{y:.0f}" for x, y in make_rectangle(*box))
        equivalent = f"<TextEquiv><Unicode>{text}</Unicode></TextEquiv>"
        return f'<{tag}><Coords points="{points}"/>{children}{equivalent}</{tag}>'

    boxes = [(0, 10 * index, 50, 10 * index + 9) for index in range(6)]
    lines = format_element("TextLine", boxes[0], "བོད", format_element("Word", boxes[1], "བོད"))
    lines += format_element("TextLine", boxes[2], "a", format_element("Word", boxes[3], "a"))
    lines += format_element("TextLine", boxes[4], "")
    blocks = format_element("TextRegion", boxes[0], "", lines)
    blocks += format_element("TextRegion", boxes[5], "")
    (tmp_path / "page").mkdir()
    (tmp_path / "page/0001.xml").write_text(
        '<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/2013-07-15">'
        f'<Page imageFilename="old.tif" imageWidth="99" imageHeight="80">{blocks}</Page></PcGts>',
        "utf-16",
    )
    (tmp_path / "mets.xml").write_text("<mets/>")
    Image.new("L", (99, 80)).save(tmp_path / "0001.png")
    expected = [("tibetan", False, 0), ("latin", False, 3), (None, False, 4), (None, True, 5)]
    assert read_annotations("page-xml", tmp_path) == [
        (script, ignore, make_rectangle(*boxes[index]).tolist())
        for script, ignore, index in expected
    ]


def test_alto_scales_other_units_to_pixels(tmp_path):
    Image.new("L", (100, 50)).save(tmp_path / "a.png")
    strings = "".join(
        f'<String CONTENT="word" HPOS="{left}" VPOS="100" WIDTH="300" HEIGHT="100"/>'
        for left in (100, 500)
    )
    (tmp_path / "a.xml").write_text(
        "<alto><Description><MeasurementUnit>mm10</MeasurementUnit></Description><Layout>"
        f'<Page WIDTH="1000" HEIGHT="500"><TextBlock><TextLine>{strings}</TextLine></TextBlock>'
        "</Page></Layout></alto>"
    )
    assert read_annotations("alto", tmp_path) == [
        ("latin", False, make_rectangle(left, 10, left + 30, 20).tolist()) for left in (10, 50)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<alto><Page>", "no element found: line 1"),
        ("<alto><Page/><Page/></alto>", "expected one Page, found 2"),
        ('<alto><Page WIDTH="wide"/></alto>', "expected a number, found 'wide'"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "b.txt">]><alto>&e;</alto>', "entity"),
    ],
)
def test_alto_error_names_the_file_and_the_cause(tmp_path, content, message):
    (tmp_path / "a.xml").write_text(content)
    with pytest.raises(WildtextError, match=rf"a\.xml: .*{message}"):
        open_dataset("alto", tmp_path, "train")
