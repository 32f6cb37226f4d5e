"""hOCR 1.2: an XHTML file for each page."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.xml_files import add_element, serialize_xml
from wildtext.datasets.staging import write_staged_file
from wildtext.datasets.text_lines import build_text_lines, compute_bounds
from wildtext.structures.region import Region

_METADATA = {
    "ocr-system": "wildtext",
    "ocr-capabilities": "ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_poly ocrp_lang",
}
_LANGUAGE_TAGS = {"tibetan": "und-Tibt", "chinese": "und-Hani", "latin": "und-Latn"}


def write_records(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """Write each page beside its image. A region is an `ocrx_word`."""
    for record in records:
        image_path = record.save_image(output_directory)
        document = serialize_xml(
            _build_document(record, image_path.name), doctype="<!DOCTYPE html>\n"
        )
        write_staged_file(image_path.with_suffix(".hocr"), document)


def _build_document(record: ExportRecord, image_name: str) -> Element:
    root = Element("html", xmlns="http://www.w3.org/1999/xhtml")
    head = add_element(root, "head")
    add_element(head, "meta", charset="utf-8")
    add_element(head, "title", record.row["uri"])
    for name, content in _METADATA.items():
        add_element(head, "meta", name=name, content=content)

    (width, height), page_index = record.size, record.row["page"] - 1
    title = f'image "{image_name}"; bbox 0 0 {width} {height}; ppageno {page_index}'
    parent = _add_item(add_element(root, "body"), "div", "ocr_page", title)
    if not (lines := build_text_lines(record)):
        return root
    title = _format_bbox([region for line in lines for region in line.regions])
    parent = _add_item(_add_item(parent, "div", "ocr_carea", title), "p", "ocr_par", title)
    for line in lines:
        line_element = _add_item(parent, "span", "ocr_line", _format_bbox(line.regions))
        for region in line.regions:
            vertices = " ".join(str(round(value)) for value in np.ravel(region.polygon))
            title = f"{_format_bbox([region])}; poly {vertices}"
            if region.text_score is not None:
                title += f"; x_wconf {round(100 * region.text_score)}"
            attributes = {"lang": _LANGUAGE_TAGS.get(region.script), "data-script": region.script}
            _add_item(line_element, "span", "ocrx_word", title, **attributes).text = region.text
    return root


def _add_item(parent: Element, tag: str, css_class: str, title: str, **others: object) -> Element:
    return add_element(parent, tag, None, **{"class": css_class, "title": title, **others})


def _format_bbox(regions: Sequence[Region]) -> str:
    return "bbox " + " ".join(map(str, compute_bounds(regions)))
