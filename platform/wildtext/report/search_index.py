"""The page's record of every row, which it searches, lists and downloads."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wildtext.store.schema import REGION_TYPE

_SEARCHED_FIELDS = {"script", "text", "reading_order"}
_QUOTED_PATH = re.compile(r""": (['"]).*\1$""")
_NUMBER = re.compile(r"(?<!Errno )(?<!HTTP )(?<![\w.-])\d+(?:[.,x]\d+)*(?!\w)")


def iter_index_records(rows: pa.Table) -> Iterator[list[Any]]:
    """Yield `[uri, page, scripts, text]` for each row, and then `error, cause` if it failed."""
    # Converting the polygons to Python would take most of the report's time.
    fields = [field for field in REGION_TYPE if field.name in _SEARCHED_FIELDS]
    region_lists = pc.cast(rows["regions"], pa.list_(pa.struct(fields))).to_pylist()
    columns = (rows[name].to_pylist() for name in ("uri", "page", "error"))
    for uri, page, error, regions in zip(*columns, region_lists, strict=True):
        regions = sorted(regions or [], key=lambda region: region.get("reading_order") or 0)
        scripts = sorted({region["script"] for region in regions})
        text = " ".join(region["text"] for region in regions if region.get("text"))
        yield [uri, page, scripts, text, *([] if error is None else [error, extract_cause(error)])]


def extract_cause(error: str) -> str:
    """Return an error message without the path and the numbers that differ between files."""
    return _NUMBER.sub("N", _QUOTED_PATH.sub("", error))
