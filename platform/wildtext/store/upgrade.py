"""Reading labels that earlier releases wrote.

Format 1 lacked the manifest's `gpu`, the columns `page_count` and `sha256`, and the region fields
from `reading_order` on. It committed all pages of a file together, so a null `page_count` means
that the file is complete. Its regions had no
text and no reading order, which is computed from their polygons.
"""

from typing import Any

import pyarrow as pa

from wildtext.store.schema import ROW_SCHEMA
from wildtext.structures.region import Region, assign_reading_order

_FORMAT_1_DEFAULTS = {"quality": "balanced", "tile_megapixels": None, "dpi": 200.0, "gpu": None}


def upgrade_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored manifest in the current format."""
    if stored.get("format_version") == 1:
        return _FORMAT_1_DEFAULTS | stored | {"format_version": 2}
    return stored


def upgrade_rows(rows: pa.Table, columns: list[str]) -> pa.Table:
    """Return `columns` in their current types, with nulls for missing columns and fields."""
    schema = pa.schema(map(ROW_SCHEMA.field, columns))
    arrays = [
        rows[field.name].cast(field.type)
        if field.name in rows.column_names
        else pa.nulls(len(rows), field.type)
        for field in schema
    ]
    if "regions" in columns and rows["regions"].type.value_type.get_field_index("line_index") < 0:
        ordered = [_add_reading_order(chunk) for chunk in rows["regions"].chunks]
        arrays[columns.index("regions")] = pa.chunked_array(ordered, schema.field("regions").type)
    return pa.Table.from_arrays(arrays, schema=schema)


def _add_reading_order(pages: pa.Array) -> pa.Array:
    ordered = (assign_reading_order([Region(**x) for x in page.as_py() or ()]) for page in pages)
    values = [list(map(vars, regions)) for regions in ordered]
    return pa.array(values, ROW_SCHEMA.field("regions").type)
