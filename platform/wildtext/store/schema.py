"""The schema of label output: one row for each image or page."""

from typing import Any

import pyarrow as pa

type Row = dict[str, Any]

REGION_TYPE = pa.struct(
    [
        ("polygon", pa.list_(pa.list_(pa.float64()))),
        ("score", pa.float64()),
        ("script", pa.string()),
        ("script_score", pa.float64()),
        ("reading_order", pa.int32()),
        ("line_index", pa.int32()),
        ("text", pa.string()),
        ("text_score", pa.float64()),
    ]
)
RESULT_SCHEMA = pa.schema(
    [
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("regions", pa.list_(REGION_TYPE)),
        ("error", pa.string()),
    ]
)
"""The columns that the pipeline produces."""

ROW_SCHEMA = pa.schema(
    [
        ("uri", pa.string()),
        ("page", pa.int32()),
        *RESULT_SCHEMA,
        ("retry", pa.bool_()),
        ("fingerprint", pa.string()),
        ("page_count", pa.int32()),
        ("sha256", pa.string()),
    ]
)
