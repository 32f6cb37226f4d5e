import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from helpers import EXAMPLES
from wildtext import Pipeline, WildtextError
from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed.data import LabelBatch, decode_batch
from wildtext.store.schema import RESULT_SCHEMA

DOCS_PAGE = Path(__file__).parents[2] / "docs/ray-data.md"
PROGRAM = """
import copy, sys
from wildtext.distributed.cluster import connect_ray

with connect_ray():
    import pyarrow as pa, pyarrow.parquet as pq, ray, wildtext

    context = ray.data.DataContext.get_current()
    images = ray.data.read_binary_files("photos")
    settings = copy.deepcopy(vars(context))
    wildtext.label_dataset(images, "missing")  # lazy, so the wrong column goes unnoticed
    assert ray.data.DataContext.get_current() is context
    assert repr(vars(context)) == repr(settings)

    exec(sys.argv[1])
    pq.write_table(pa.concat_tables(ray.get(labeled.to_arrow_refs())), "labeled.parquet")

    options = {"recognize": True, "recognizers": {"tibetan": "none"}}
    summary = wildtext.label_images("photos", "labels", workers=1, **options)
    assert (summary.labeled_count, summary.failed_count, ray.is_initialized()) == (3, 1, True)
"""


def test_label_dataset_runs_the_documented_pipeline_with_a_corrupt_image(tmp_path):
    photos = shutil.copytree(EXAMPLES, tmp_path / "photos")
    (photos / "corrupt.jpg").write_bytes((EXAMPLES / "badge.jpg").read_bytes()[:5000])
    (example,) = re.findall(r"```python\n(.*?)```", DOCS_PAGE.read_text(), re.DOTALL)
    command = [sys.executable, "-c", PROGRAM, example]
    stdout = subprocess.check_output(command, cwd=tmp_path, text=True)

    table = pq.read_table(tmp_path / "labeled.parquet")
    assert table.schema == pa.schema([("path", pa.string()), *RESULT_SCHEMA])
    rows = {Path(row.pop("path")).name: row for row in table.to_pylist()}
    corrupt = rows.pop("corrupt.jpg")
    assert (corrupt["width"], corrupt["regions"]) == (None, [])
    assert "corrupt.jpg: the image is damaged" in stdout
    pipeline = Pipeline.load(quality="fast")
    assert rows == {p.name: pipeline(p).to_dict() | {"error": None} for p in EXAMPLES.iterdir()}

    expected = {n for n, row in rows.items() if "tibetan" in [r["script"] for r in row["regions"]]}
    paths = pq.read_table(tmp_path / "tibetan")["path"].to_pylist()
    assert {Path(path).name for path in paths} == expected != set()

    regions = pq.read_table(tmp_path / "labels")["regions"].combine_chunks().flatten().to_pylist()
    assert {region["script"] for region in regions if region["text"]} == {"chinese", "latin"}


@pytest.fixture(scope="module")
def label_batch():
    return LabelBatch(PipelineConfig(), "image")


def test_label_batch_reads_paths_and_reports_null_and_missing_ones(label_batch, pipeline):
    paths = [str(EXAMPLES / "badge.jpg"), None, str(EXAMPLES / "missing.jpg")]
    found, null, missing = label_batch(pa.table({"image": paths, "error": [1, 2, 3]})).to_pylist()
    assert found == pipeline(paths[0]).to_dict() | {"image": paths[0], "error": None}
    assert "is null" in null["error"]
    assert "No such file" in missing["error"]


def test_label_batch_recognizes_text():
    config = PipelineConfig(recognize=True, recognizers={"tibetan": "none"})
    table = pa.table({"image": [(EXAMPLES / "badge.jpg").read_bytes()]})
    (row,) = LabelBatch(config, "image")(table).to_pylist()
    assert any(region["text"] for region in row["regions"])
    assert (
        row["regions"] == Pipeline.from_config(config)(EXAMPLES / "badge.jpg").to_dict()["regions"]
    )


def test_label_batch_reads_tensor_columns(label_batch, pipeline):
    from ray.data.extensions import ArrowTensorArray

    pixels = np.asarray(Image.open(EXAMPLES / "badge.jpg").reduce(2))
    table = label_batch(pa.table({"image": ArrowTensorArray.from_numpy(pixels[None])}))
    assert table["regions"].to_pylist() == [pipeline(pixels).to_dict()["regions"]] != [[]]


def test_decode_batch_changes_no_result(label_batch, pipeline):
    batch = pa.table({"image": [(EXAMPLES / "road_sign.jpg").read_bytes(), b"", None]})
    assert label_batch(decode_batch(batch, pipeline.decoder, "image")) == label_batch(batch)


def test_label_batch_names_the_columns_when_image_column_is_missing(label_batch):
    with pytest.raises(WildtextError, match=r"'image', but the columns are \['bytes'\]"):
        label_batch(pa.table({"bytes": [b""]}))
