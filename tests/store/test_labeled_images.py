import os
import shutil
import tarfile
from pathlib import Path

import pytest

from helpers import invoke_cli
from labeling_helpers import make_archive, make_blank, make_document
from wildtext.store.labeled_images import LabeledImage, read_labeled_images
from wildtext.store.reader import iter_rows


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def label_inputs(inputs, *options):
    invoke_cli("label", inputs, "--out", inputs.with_name("labels"), *options, check=True)
    return list(iter_rows(inputs.with_name("labels")))


def list_outcomes(rows):
    return [
        result.image.width if isinstance(result, LabeledImage) else result.reason
        for result in read_labeled_images(rows)
    ]


def test_read_labeled_images_detects_changes_by_content(inputs):
    for name in ("copied.bmp", "deleted.bmp", "replaced.bmp"):
        (inputs / name).write_bytes(make_blank(40, "BMP"))
    rows = label_inputs(inputs)
    os.utime(inputs / "copied.bmp", (0, 0))
    (inputs / "deleted.bmp").unlink()
    (inputs / "replaced.bmp").write_bytes(make_blank(40, "BMP", color=0))
    copied, deleted, replaced = list_outcomes(rows)
    assert (copied, replaced) == (40, "it has changed since it was labeled")
    assert "No such file" in deleted


def test_read_labeled_images_detects_a_replaced_bitmap_without_a_digest(inputs):
    for name in ("copied.png", "kept.bmp", "replaced.bmp"):
        (inputs / name).write_bytes(make_blank(40, name[-3:].upper()))
    rows = [row | {"sha256": None} for row in label_inputs(inputs)]
    os.utime(inputs / "copied.png", (0, 0))
    (inputs / "replaced.bmp").write_bytes(make_blank(40, "BMP", color=0))
    assert list_outcomes(rows) == [40, 40, "it has changed since it was labeled"]


def test_read_labeled_images_accepts_members_of_an_appended_tar(inputs, tmp_path):
    members = {"b.png": make_blank(41), "a.zip": make_archive("a.zip", {"a.png": make_blank(42)})}
    (inputs / "a.tar").write_bytes(make_archive("a.tar", members))
    rows = label_inputs(inputs)
    (tmp_path / "new.png").write_bytes(bytes(20_000))
    with tarfile.open(inputs / "a.tar", "a") as archive:
        archive.add(tmp_path / "new.png", "new.png")
    assert list_outcomes(rows) == [41, 42]

    (inputs / "a.tar").write_bytes(make_archive("a.tar", {"b.png": members["b.png"]}))
    assert list_outcomes(rows) == ["its archive no longer has it", 41]


def test_read_labeled_images_opens_every_page(inputs):
    (inputs / "a.pdf").write_bytes(make_document([50, 100, 150]))
    assert list_outcomes(label_inputs(inputs)) == [50, 100, 150]


def test_read_labeled_images_finds_zip_members_under_another_name_encoding(inputs):
    shutil.copy(Path(__file__).parents[1] / "sources/cases/gbk.zip", inputs)
    (row,) = label_inputs(inputs, "--zip-encoding", "cp437")
    assert "拉萨" not in row["uri"]
    assert list_outcomes([row]) == [row["width"]]
