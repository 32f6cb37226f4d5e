"""PRImA's PAGE XML: a file for each page. The 2019 schema is written, and any is read."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.xml_files import (
    TextElement,
    add_element,
    convert_empty_block,
    convert_line,
    parse_points,
    read_xml_records,
    serialize_xml,
)
from wildtext.datasets.records import DatasetRecord, DatasetSource
from wildtext.datasets.staging import write_staged_file
from wildtext.datasets.text_lines import build_text_lines, compute_bounds
from wildtext.geometry.polygons import make_rectangle

_NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
_PRIMARY_SCRIPTS = {
    "tibetan": "Tibt - Tibetan",
    "chinese": "Hani - Han (Hanzi, Kanji, Hanja)",
    "latin": "Latn - Latin",
}
_CLASSES_BY_PREFIX = {
    **dict.fromkeys(["Hani", "Hans", "Hant", "Chin"], "chinese"),
    **dict.fromkeys(["Latn", "Lati"], "latin"),
    "Tibt": "tibetan",
}
"""Schemas before 2016 spell the script out, and later ones start with its ISO 15924 code."""
_CUSTOM_CLASS = re.compile(r"\bscript \{name:([^;]+);\}")


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    return read_xml_records(source, "PcGts", _read_page)


def write_records(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """Write each page beside its image. A region is a Word, with its script in `custom`."""
    timestamp = datetime.now(UTC).isoformat(timespec="seconds")
    for record in records:
        image_path = record.save_image(output_directory)
        document = serialize_xml(_build_document(record, image_path.name, timestamp))
        write_staged_file(image_path.with_suffix(".xml"), document)


def _build_document(record: ExportRecord, image_name: str, timestamp: str) -> Element:
    root = Element("PcGts", xmlns=_NAMESPACE)
    metadata = add_element(root, "Metadata")
    add_element(metadata, "Creator", "wildtext")
    add_element(metadata, "Created", timestamp)
    add_element(metadata, "LastChange", timestamp)
    for key in ("uri", "page"):
        add_element(metadata, "MetadataItem", type="other", name=key, value=record.row[key])

    width, height = record.size
    page = add_element(root, "Page", imageFilename=image_name, imageWidth=width, imageHeight=height)
    if not (lines := build_text_lines(record)):
        return root
    block = add_element(page, "TextRegion", id="block")
    _add_coords(block, make_rectangle(*compute_bounds(r for line in lines for r in line.regions)))
    for line_index, line in enumerate(lines):
        line_element = add_element(block, "TextLine", id=f"line_{line_index}", index=line_index)
        _add_coords(line_element, line.compute_polygon())
        for index, region in enumerate(line.regions):
            word = add_element(
                line_element,
                "Word",
                id=f"line_{line_index}_word_{index}",
                primaryScript=_PRIMARY_SCRIPTS.get(region.script),
                custom=f"script {{name:{quote(region.script)};}}",
            )
            _add_coords(word, region.polygon, region.score)
            _add_text(word, region.text, region.text_score)
        _add_text(line_element, line.text)
    _add_text(block, "\n".join(line.text for line in lines if line.text))
    return root


def _add_coords(parent: Element, polygon: ArrayLike, score: float | None = None) -> None:
    points = " ".join(f"{x},{y}" for x, y in np.round(np.asarray(polygon)).astype(int).tolist())
    add_element(parent, "Coords", points=points, conf=score)


def _add_text(parent: Element, text: str | None, score: float | None = None) -> None:
    if text:
        add_element(add_element(parent, "TextEquiv", conf=score), "Unicode", text)


def _read_page(root: Element, source: DatasetSource) -> DatasetRecord:
    page = root.find("{*}Page")
    if page is None or not {"imageFilename", "imageWidth", "imageHeight"} <= page.attrib.keys():
        raise ValueError("expected a Page with imageFilename, imageWidth and imageHeight")
    annotations = []
    for block in page.iterfind(".//{*}*"):
        if block.tag.endswith("TextRegion") and block.find(".//{*}TextLine") is None:
            annotations += convert_empty_block(_read_element(block).polygon, source)
        for line in block.iterfind("{*}TextLine"):
            words = [_read_element(word, line, block, page) for word in line.iterfind("{*}Word")]
            annotations += convert_line(_read_element(line, block, page), words, source)
    size = int(page.attrib["imageWidth"]), int(page.attrib["imageHeight"])
    return DatasetRecord(
        Path(page.attrib["imageFilename"]), annotations, is_upright=True, size=size
    )


def _read_element(element: Element, *ancestors: Element) -> TextElement:
    coords = element.find("{*}Coords")
    points = ""
    if coords is not None:  # schemas before 2013 have a Point for each vertex
        points = coords.get("points") or " ".join(f"{p.get('x')},{p.get('y')}" for p in coords)
    custom_class = _CUSTOM_CLASS.search(element.get("custom", ""))
    scripts = (candidate.get("primaryScript") for candidate in (element, *ancestors))
    script = next(filter(None, scripts), None)
    return TextElement(
        parse_points(points),
        element.findtext("{*}TextEquiv/{*}Unicode", ""),
        unquote(custom_class[1]) if custom_class else None,
        _CLASSES_BY_PREFIX.get(script[:4], "other") if script else None,
    )
