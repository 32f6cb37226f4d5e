"""Parsing of text and JSON annotation files, with errors that name the file and the line or key."""

import math
import zipfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import FiniteFloat, TypeAdapter, ValidationError

from wildtext.errors import WildtextError, format_validation_error
from wildtext.utils.paths import read_text

AnnotationFile = Path | zipfile.Path
Points = list[tuple[FiniteFloat, FiniteFloat]]
_get_adapter: Any = cache(TypeAdapter)


def parse_lines[T](file: AnnotationFile, parse: Callable[[str], T]) -> list[T]:
    """Parse each line that is not blank. A ValueError is reported with its file and line."""
    return parse_records(file, enumerate(read_text(file).split("\n"), start=1), parse)


def parse_records[T](
    file: AnnotationFile, records: Iterable[tuple[int, str]], parse: Callable[[str], T]
) -> list[T]:
    """As `parse_lines`, for records that come with the number of their first line."""
    parsed = []
    for line_number, record in records:
        try:
            if record.replace(",", "").strip():  # spreadsheets save an empty row as commas
                parsed.append(parse(record.strip()))
        except ValueError as error:
            raise WildtextError(f"{file}, line {line_number}: {error}") from error
    return parsed


def parse_numbers(fields: Iterable[str]) -> np.ndarray:
    """Parse finite numbers, or raise a ValueError that quotes the first bad field."""
    return np.array([_parse_number(field) for field in fields])


def parse_json[T](text: str, schema: type[T]) -> T:
    """Parse and validate JSON, or raise a ValueError that names the invalid keys."""
    try:
        return _get_adapter(schema).validate_json(text)
    except ValidationError as error:
        raise ValueError(format_validation_error(error)) from error


def parse_json_file[T](file: Path, schema: type[T]) -> T:
    if file.is_dir():
        raise WildtextError(f"expected a JSON file, but {file} is a directory")
    try:
        return parse_json(read_text(file), schema)
    except ValueError as error:
        raise WildtextError(f"{file}: {error}") from error


def _parse_number(field: str) -> float:
    try:
        if math.isfinite(number := float(field)):
            return number
    except ValueError:
        pass
    raise ValueError(f"expected a number, found {field.strip()[:40]!r}")
