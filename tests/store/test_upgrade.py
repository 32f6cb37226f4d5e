"""Labels written by earlier releases open and resume."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from wildtext import label_images
from wildtext.config.pipeline import PipelineConfig
from wildtext.store.labeled_images import read_labeled_images
from wildtext.store.manifest import LabelManifest, read_manifest
from wildtext.store.reader import iter_rows, read_labels
from wildtext.store.schema import ROW_SCHEMA

# Release 0.7.0 labeled the first three members of this archive. The path is relocatable.
ARCHIVE = "/proc/self/cwd/images.zip"


@pytest.fixture
def labels(tmp_path, monkeypatch):
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs procfs")
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("written-by-0.7.0"), tmp_path / "a"))
    return Path("labels").absolute()


def test_labels_of_0_7_0_open_with_their_images(labels):
    rows = [row for row in iter_rows(labels) if not row["error"]]
    sizes = [(item.image.width, item.row["page"]) for item in read_labeled_images(rows)]
    assert sizes == [(rows[0]["width"], 1), (60, 1), (60, 2)]
    assert rows[0]["regions"][0]["script"] == "latin"
    regions = sorted(rows[0]["regions"], key=lambda region: region["polygon"][0][::-1])
    assert sorted(region["reading_order"] for region in regions) == list(range(len(regions)))
    assert (regions[0]["line_index"], regions[0]["text"]) == (0, None)


def test_labels_of_0_7_0_resume(labels):
    # The bundled models change between releases, and other models are rightly refused.
    digests = LabelManifest.from_config(PipelineConfig()).model_dump()
    stored = json.loads((labels / "_labels.json").read_text())
    stored |= {role: digests[role] for role in ("detector", "classifier")}
    (labels / "_labels.json").write_text(json.dumps(stored))
    earlier_rows = read_labels(labels).to_pylist()

    summary = label_images(ARCHIVE, labels)
    assert (summary.already_done_count, summary.labeled_count, summary.failed_count) == (3, 1, 0)
    *rows, new_row = read_labels(labels).to_pylist()
    assert (rows, new_row["uri"]) == (earlier_rows, f"{ARCHIVE}!/pending.png")
    assert {tuple(pq.read_schema(part).names) for part in labels.glob("part-*")} == {
        tuple(ROW_SCHEMA.names)
    }


def test_upgrade_manifest_fills_in_the_keys_that_0_1_0_lacked(tmp_path):
    stored = {"detector": "d", "classifier": "c", "threshold": None, "keep_non_text": False}
    (tmp_path / "_labels.json").write_text(json.dumps({"format_version": 1} | stored))
    manifest = read_manifest(tmp_path)
    assert (manifest.quality, manifest.tile_megapixels, manifest.dpi) == ("balanced", None, 200)
