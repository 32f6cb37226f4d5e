import numpy as np
import pyarrow as pa
import pytest

from wildtext.report.search_index import extract_cause
from wildtext.report.summary import LabelSummary
from wildtext.store.schema import ROW_SCHEMA


def make_rows(count):
    rng = np.random.default_rng(0)

    def make_row(index):
        if index % 10 == 9:
            return {"error": "not an image"}
        scripts = ["tibetan"] if index == 123 else ["latin"] * rng.integers(3)
        regions = [{"script": s, "score": rng.random(), "script_score": 1.0} for s in scripts]
        return {"regions": regions}

    return [make_row(index) for index in range(count)]


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_label_summary_is_independent_of_batches(batch_size):
    rows, summary = make_rows(300), LabelSummary(max_images=9)
    for start in range(0, len(rows), batch_size):
        summary.add_batch(pa.Table.from_pylist(rows[start : start + batch_size], ROW_SCHEMA))

    regions = [
        (region["score"], row_index, region_index)
        for row_index, row in enumerate(rows)
        for region_index, region in enumerate(row.get("regions", []))
    ]
    assert summary.low_confidence_regions == sorted(regions)[:48]
    assert (summary.row_count, summary.failed_count) == (300, 30)
    assert summary.with_text_count == len({row_index for _, row_index, _ in regions})
    latin, tibetan = summary.describe_scripts()
    assert (tibetan["name"], tibetan["imageCount"]) == ("tibetan", 1)
    assert sum(latin["histograms"][0]) == latin["histograms"][1][-1] == len(regions) - 1

    gallery_rows = summary.select_gallery_rows()
    assert len(gallery_rows) == 9
    assert 123 in gallery_rows
    assert sum(not rows[index]["regions"] for index in gallery_rows) == 4


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("truncated (27 bytes not processed)", "truncated (N bytes not processed)"),
        ("20000x15000 is 300.5 megapixels", "N is N megapixels"),
        ("[Errno 13] Permission denied: '/a/1.jpg'", "[Errno 13] Permission denied"),
        ("JPEG2000 in S3: HTTP 503", "JPEG2000 in S3: HTTP 503"),
    ],
)
def test_extract_cause_removes_what_varies_by_file(error, cause):
    assert extract_cause(error) == cause
