"""From the labels and transcriptions of annotation files to classes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wildtext.datasets.records import DatasetRecord, DatasetSource
from wildtext.datasets.staging import write_staged_file
from wildtext.structures.annotations import Annotation
from wildtext.structures.scripts import NON_TEXT, SCRIPTS
from wildtext.utils.paths import read_text

IGNORE_LABEL = "###"
CLASS_LIST_NAME = "classes.txt"
_CLASS_NAME = re.compile(r"[a-z][a-z0-9_-]*")
_UNICODE_SCRIPTS = {"TIBETAN": "tibetan", "CJK": "chinese", "LATIN": "latin"}
_UNIT_SYMBOLS = "\u03bc\u03a9"  # micro and ohm are Greek letters
_SCRIPT_PRIORITY = ("tibetan", "other", "chinese", "latin")
"""For mixed text: Japanese has Chinese characters, and every script borrows Latin ones."""


def make_annotation(points: ArrayLike, label: str | None, ignore: bool = False) -> Annotation:
    """Build an annotation from vertices and a class name.

    `###` gives an ignore region. So does `non_text`, which keeps its class for classifiers.
    """
    label = (label or "").strip() or None
    polygon = np.array(points, float).reshape(-1, 2)
    if ignore or label == IGNORE_LABEL:
        return Annotation(polygon, None, ignore=True)
    return Annotation(polygon, label, ignore=label == NON_TEXT)


def make_transcribed_annotation(points: ArrayLike, text: str, ignore: bool = False) -> Annotation:
    """Build an annotation whose script is that of its transcription. `###` is an ignore region."""
    return make_annotation(points, infer_script(text), ignore or text.strip() == IGNORE_LABEL)


def infer_script(text: str) -> str | None:
    """Return the bundled class of a transcription, or None if it has no letter or digit."""
    scripts = {
        "latin" if c.isascii() else _UNICODE_SCRIPTS.get(_get_name_prefix(c), "other")
        for c in unicodedata.normalize("NFKC", text)
        if unicodedata.category(c) in ("Ll", "Lu", "Lo", "Nd") and c not in _UNIT_SYMBOLS
    }
    return next((script for script in _SCRIPT_PRIORITY if script in scripts), None)


def resolve_transcriptions(
    records: Sequence[DatasetRecord], directory: Path, source: DatasetSource
) -> list[DatasetRecord]:
    """Decide whether each annotation's `script` holds a class name or a transcription.

    ICDAR and PPOCRLabel files have one text field for both. It is a class name if it is a bundled
    class or a line of `directory`'s classes.txt. Where most labels are, a lowercase identifier is a
    new class. Any other text is a transcription, and is replaced with its script.
    """
    class_list = directory / CLASS_LIST_NAME
    lines = read_text(class_list).splitlines() if class_list.is_file() else []
    classes = {*SCRIPTS, *(line.strip() for line in lines)}
    labels = [a.script for record in records for a in record.annotations if a.script]
    if 2 * sum(label.lower() in classes or label in classes for label in labels) >= len(labels):
        classes |= set(filter(_CLASS_NAME.fullmatch, labels))
        spellings = {name.title(): name for name in SCRIPTS} | {name: name for name in classes}
    else:  # among transcriptions, "other" is an English word
        spellings = {name: name for name in classes - {"other"}}

    def resolve_annotation(annotation: Annotation) -> Annotation:
        if annotation.script is None:
            return annotation
        if annotation.script in spellings:
            return make_annotation(annotation.polygon, spellings[annotation.script])
        source.notes[f"labels were read as transcriptions, not being in {CLASS_LIST_NAME}"] += 1
        return replace(annotation, script=infer_script(annotation.script))

    return [replace(r, annotations=list(map(resolve_annotation, r.annotations))) for r in records]


def write_class_list(classes: Iterable[str], directory: Path) -> None:
    """Record which labels of an export are class names, if any of them is not a bundled class."""
    if set(classes := sorted(classes)) - set(SCRIPTS):
        write_staged_file(directory / CLASS_LIST_NAME, "".join(f"{name}\n" for name in classes))


def _get_name_prefix(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]
