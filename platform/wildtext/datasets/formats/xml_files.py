"""What ALTO, PAGE XML and hOCR share: safe serialization, and reading lines and words."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from wildtext.datasets.formats.image_locator import ImageLocator
from wildtext.datasets.formats.labels import infer_script, make_annotation
from wildtext.datasets.formats.parsing import parse_numbers
from wildtext.datasets.records import DatasetRecord, DatasetSource, is_image_path, walk_files
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Annotation

_ILLEGAL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_UNSPACED_SCRIPTS = ("tibetan", "chinese")


class TextElement(NamedTuple):
    """A line or a word."""

    polygon: np.ndarray | None
    text: str
    class_name: str | None = None
    """Set if the file names one, as wildtext's exports do."""
    stated_script: str | None = None
    """From the format's own script or language attribute."""

    def get_script(self) -> str | None:
        return self.class_name or infer_script(self.text) or self.stated_script


def add_element(
    parent: Element, tag: str, text: str | None = None, **attributes: object
) -> Element:
    """Append a child. Attributes that are None are left out."""
    values = {key: str(value) for key, value in attributes.items() if value is not None}
    child = ElementTree.SubElement(parent, tag, values)
    child.text = text
    return child


def serialize_xml(root: Element, *, doctype: str = "") -> str:
    """Return an indented document. Characters that XML forbids become U+FFFD.

    With a `doctype`, empty elements get end tags, as HTML parsers require.
    """
    ElementTree.indent(root)
    body = ElementTree.tostring(root, "unicode", short_empty_elements=not doctype)
    document = f'<?xml version="1.0" encoding="UTF-8"?>\n{doctype}{body}\n'
    return _ILLEGAL_CHARACTER.sub("\ufffd", document)


def parse_points(text: str) -> np.ndarray | None:
    """Parse `x,y x,y ...` or `x y x y ...` to (vertices, 2), or to None if there are none."""
    values = parse_numbers(text.replace(",", " ").split())
    if len(values) % 2:
        raise ValueError(f"expected x, y pairs, found {len(values)} numbers")
    return values.reshape(-1, 2) if len(values) else None


def read_xml_records(
    source: DatasetSource,
    root_tag: str,
    read_page: Callable[[Element, DatasetSource], DatasetRecord],
) -> Iterator[DatasetRecord]:
    """Read one XML file, or all at any depth of a directory, and find their images.

    Args:
        source: The file or directory.
        root_tag: Files with another root element, such as METS, are left out.
        read_page: Converts a root element to a record whose path is the file's image reference.
    """
    directory = source.path.parent if source.path.is_file() else source.path
    paths = [source.path] if source.path.is_file() else list(walk_files(directory))
    images_by_stem = defaultdict(list)
    for path in filter(is_image_path, paths):
        images_by_stem[path.stem].append(path)
    for file in (path for path in paths if path.suffix.lower() == ".xml"):
        try:
            root = ElementTree.fromstring(file.read_bytes())
            if root.tag.rpartition("}")[2] != root_tag:
                source.notes[f"XML files without the root element {root_tag} were left out"] += 1
                continue
            record = read_page(root, source)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise WildtextError(f"{file}: {error}") from error
        locator = ImageLocator(file, [file.parent, file.parent.parent])
        image = locator.find_image(str(record.path))
        if image is None and len(namesakes := images_by_stem[file.stem]) == 1:
            image = namesakes[0]
        yield replace(record, path=image or locator.require_image(str(record.path)))


def convert_line(
    line: TextElement, words: Sequence[TextElement], source: DatasetSource
) -> list[Annotation]:
    """Return a line's regions: its words, unless its script does not separate words by spaces."""
    has_words = bool(words) and all(word.polygon is not None for word in words)
    scripts = {word.get_script() for word in words} - {None} or {line.get_script()}
    is_unspaced = len(scripts) == 1 and scripts <= set(_UNSPACED_SCRIPTS)
    is_classified = any(word.class_name for word in words)
    if has_words and (is_classified or not is_unspaced or line.polygon is None):
        return [
            make_annotation(word.polygon, word.get_script() or line.get_script())
            for word in words
            if word.polygon is not None
        ]
    if line.polygon is None:
        source.notes["lines without coordinates were left out"] += 1
        return []
    if not is_unspaced and len(line.text.split()) > 1:
        source.notes["lines without word coordinates became one region each"] += 1
    return [make_annotation(line.polygon, scripts.pop() if is_unspaced else line.get_script())]


def convert_empty_block(polygon: np.ndarray | None, source: DatasetSource) -> list[Annotation]:
    """A text block without lines contains text at unknown positions, so it is ignored."""
    if polygon is None:
        return []
    source.notes["text blocks without lines became ignore regions"] += 1
    return [make_annotation(polygon, None, ignore=True)]
