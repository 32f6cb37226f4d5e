"""ALTO: an XML file for each page. Version 4 is written, and any version is read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.parsing import parse_numbers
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
from wildtext.structures.region import Region

_NAMESPACE = "http://www.loc.gov/standards/alto/ns-v4#"
_BOX_ATTRIBUTES = "HPOS", "VPOS", "WIDTH", "HEIGHT"
_SCRIPT_TAG_TYPE = "script"


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    return read_xml_records(source, "alto", _read_page)


def write_records(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """Write each page beside its image. A region is a String, and its script a tag."""
    for record in records:
        image_path = record.save_image(output_directory)
        document = serialize_xml(_build_document(record, image_path.name))
        write_staged_file(image_path.with_suffix(".xml"), document)


def _build_document(record: ExportRecord, image_name: str) -> Element:
    root = Element("alto", xmlns=_NAMESPACE)
    description = add_element(root, "Description")
    add_element(description, "MeasurementUnit", "pixel")
    image_information = add_element(description, "sourceImageInformation")
    add_element(image_information, "fileName", image_name)
    add_element(image_information, "fileIdentifier", record.row["uri"])

    scripts = sorted({region["script"] for region in record.regions})
    tag_ids = {script: f"script_{index}" for index, script in enumerate(scripts)}
    tags = add_element(root, "Tags")
    for script, tag_id in tag_ids.items():
        add_element(tags, "OtherTag", ID=tag_id, TYPE=_SCRIPT_TAG_TYPE, LABEL=script)

    size = {"WIDTH": record.size[0], "HEIGHT": record.size[1]}
    layout = add_element(root, "Layout")
    page = add_element(layout, "Page", None, ID="page", PHYSICAL_IMG_NR=record.row["page"], **size)
    print_space = add_element(page, "PrintSpace", None, HPOS=0, VPOS=0, **size)
    if not (lines := build_text_lines(record)):
        return root
    block = _add_box(print_space, "TextBlock", "block", [r for line in lines for r in line.regions])
    for line_index, line in enumerate(lines):
        line_element = _add_box(block, "TextLine", f"line_{line_index}", line.regions)
        _add_polygon(line_element, line.compute_polygon())
        for index, region in enumerate(line.regions):
            if index:
                add_element(line_element, "SP")
            string = _add_box(
                line_element,
                "String",
                f"line_{line_index}_string_{index}",
                [region],
                CONTENT=region.text or "",
                WC=region.text_score,
                TAGREFS=tag_ids[region.script],
            )
            _add_polygon(string, region.polygon)
    return root


def _add_box(
    parent: Element, tag: str, element_id: str, regions: Sequence[Region], **attributes: object
) -> Element:
    left, top, right, bottom = compute_bounds(regions)
    box = dict(zip(_BOX_ATTRIBUTES, (left, top, right - left, bottom - top), strict=True))
    return add_element(parent, tag, None, ID=element_id, **box, **attributes)


def _add_polygon(parent: Element, polygon: ArrayLike) -> None:
    points = " ".join(map(str, np.ravel(polygon).tolist()))
    add_element(add_element(parent, "Shape"), "Polygon", POINTS=points)


def _read_page(root: Element, source: DatasetSource) -> DatasetRecord:
    pages = root.findall(".//{*}Page")
    if len(pages) != 1:
        raise ValueError(f"expected one Page, found {len(pages)}")
    class_names = {
        tag.get("ID", ""): tag.get("LABEL", "")
        for tag in root.iterfind(f".//{{*}}OtherTag[@TYPE='{_SCRIPT_TAG_TYPE}']")
    }
    annotations = []
    for block in pages[0].iterfind(".//{*}TextBlock"):
        if not (lines := block.findall("{*}TextLine")):
            annotations += convert_empty_block(_read_polygon(block), source)
        for line in lines:
            words = [_read_string(string, class_names) for string in line.iterfind("{*}String")]
            line_element = TextElement(_read_polygon(line), " ".join(word.text for word in words))
            # Line-based tools put the whole line in one String, and its polygon on the TextLine.
            if len(words) == 1 and not words[0].class_name and line_element.polygon is not None:
                words = []
            annotations += convert_line(line_element, words, source)

    path = Path(root.findtext(".//{*}sourceImageInformation/{*}fileName", "").strip())
    size = parse_numbers(pages[0].get(key, "0") for key in ("WIDTH", "HEIGHT"))
    if size.all():  # this covers mm10 and inch1200, and images that were scaled after OCR
        annotations = [replace(a, polygon=a.polygon / size) for a in annotations]
        return DatasetRecord(path, annotations, is_upright=True, is_normalized=True)
    if (unit := root.findtext(".//{*}MeasurementUnit", "pixel").strip()) != "pixel":
        raise ValueError(f"the MeasurementUnit {unit} needs the WIDTH and HEIGHT of the Page")
    return DatasetRecord(path, annotations, is_upright=True)


def _read_string(string: Element, class_names: Mapping[str, str]) -> TextElement:
    names = (class_names.get(tag_id) for tag_id in string.get("TAGREFS", "").split())
    class_name = next(filter(None, names), None)
    return TextElement(_read_polygon(string), string.get("CONTENT", ""), class_name)


def _read_polygon(element: Element) -> np.ndarray | None:
    if (polygon := element.find("{*}Shape/{*}Polygon")) is not None:
        return parse_points(polygon.get("POINTS", ""))
    if not all(key in element.attrib for key in _BOX_ATTRIBUTES):
        return None
    left, top, width, height = parse_numbers(element.attrib[key] for key in _BOX_ATTRIBUTES)
    return make_rectangle(left, top, left + width, top + height)
