"""Reruns of a job that is small enough to need no Ray."""

import os
import shutil
from pathlib import Path

import pytest

from helpers import invoke_cli
from labeling_helpers import make_archive, make_blank, make_document, read_rows
from wildtext.distributed import labeling
from wildtext.labeling import subprocess_pipeline
from wildtext.labeling.subprocess_pipeline import SubprocessPipeline
from wildtext.utils import s3

EXIT_RETRYABLE = 75


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/deep").mkdir(parents=True)
    for name in ("a.png", "b.png", "deep/c.png"):
        Path("photos", name).write_bytes(make_blank())
    Path("list.txt").write_text("photos/a.png\nphotos/b.png\nphotos/deep/c.png\n")


def run_label(*arguments, status=0):
    result = invoke_cli("label", *arguments, "--out", "labels")
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def list_names():
    return [row["uri"].rpartition("/")[2] for row in read_rows("labels")]


def test_rerun_labels_only_new_and_changed_files():
    run_label("photos", "photos/a.png", "photos/deep/../a.png")
    assert "Labeled 0 " in run_label("photos")
    Path("photos/a.png").write_bytes(make_blank(50))
    Path("photos/new.png").write_bytes(make_blank(60))
    assert "Labeled 2 " in run_label("photos")
    assert [row["width"] for row in read_rows("labels")] == [50, 40, 40, 60]


def test_rerun_replaces_every_page_of_a_changed_document():
    Path("a.tif").write_bytes(make_document([50, 60, 70], "TIFF"))
    run_label("a.tif")
    Path("a.tif").write_bytes(make_document([80, 90], "TIFF"))
    run_label("a.tif")
    assert [(row["width"], row["page_count"]) for row in read_rows("labels")] == [(80, 2), (90, 2)]


def test_rerun_retries_only_the_pages_marked_retry():
    Path("a.tif").write_bytes(make_document([50, 400, 70], "TIFF"))
    assert "1 failed" in run_label("a.tif", "--max-megapixels", 0.01)
    assert "Labeled 1 " in run_label("a.tif")
    assert [row["width"] for row in read_rows("labels")] == [50, 400, 70]


def test_interrupt_commits_finished_pages_and_a_rerun_labels_the_rest(monkeypatch):
    Path("a.pdf").write_bytes(make_document([50, 100, 150]))
    label_file = SubprocessPipeline.label_file

    def interrupt_at_page_3(self, file, content):
        if file.pages and file.pages[0] == 3:
            raise KeyboardInterrupt
        return label_file(self, file, content)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess_pipeline, "TASK_DURATION_S", 0)
        patch.setattr(SubprocessPipeline, "label_file", interrupt_at_page_3)
        run_label("a.pdf", status=130)
    assert [row["page"] for row in read_rows("labels")] == [1, 2]
    assert "Labeled 1 " in run_label("a.pdf")
    assert [row["width"] for row in read_rows("labels")] == [50, 100, 150]


@pytest.mark.parametrize("options", [[], ["--prune"]])
def test_unplugged_drive_keeps_its_rows_and_gives_the_retry_status(options):
    Path("photos/d.zip").write_bytes(make_archive("d.zip", {"d.png": make_blank()}))
    Path("list.txt").write_text(Path("list.txt").read_text() + "photos/d.zip")
    run_label("list.txt")
    expected = read_rows("labels")
    Path("photos").rename("unplugged")
    assert "4 could not be read" in run_label("list.txt", *options, status=EXIT_RETRYABLE)
    assert [row for row in read_rows("labels") if row["uri"][-3:] != "zip"] == expected
    Path("unplugged").rename("photos")
    assert "Labeled 0 " in run_label("list.txt", *options)
    assert read_rows("labels") == expected


def test_missing_file_gets_an_error_row_that_a_rerun_replaces():
    Path("photos/a.png").rename("a.png")
    run_label("list.txt", status=EXIT_RETRYABLE)
    assert [row["retry"] for row in read_rows("labels")] == [True, False, False]
    Path("a.png").rename("photos/a.png")
    run_label("list.txt")
    assert [row["error"] for row in read_rows("labels")] == [None] * 3


def test_changed_object_keeps_its_rows_while_it_cannot_be_downloaded(bucket, s3_proxy, monkeypatch):
    monkeypatch.setattr(s3, "RETRY_TIMEOUT_S", 0)
    (bucket / "a.png").write_bytes(make_blank(40))
    run_label(bucket)
    (bucket / "a.png").write_bytes(make_blank(50))
    s3_proxy.should_fail = lambda method, path: path.endswith("a.png")
    run_label(bucket, status=EXIT_RETRYABLE)
    assert [row["width"] for row in read_rows("labels")] == [40]
    s3_proxy.should_fail = lambda method, path: False
    run_label(bucket)
    assert [row["width"] for row in read_rows("labels")] == [50]


def test_error_row_of_a_link_goes_once_it_leads_to_a_directory(tmp_path):
    Path("photos/link").symlink_to("link")
    assert "1 failed" in run_label("photos")
    Path("photos/link").unlink()
    Path("photos/link").mkdir()
    run_label("photos")
    assert list_names() == ["a.png", "b.png", "c.png"]


def test_rows_of_members_that_an_archive_has_lost_are_removed():
    members = {"kept.png": make_blank(), "lost.png": make_blank()}
    for name in ("a.zip", "other.zip"):
        Path(name).write_bytes(make_archive(name, members))
    run_label("a.zip", "other.zip")
    run_label("a.zip", "--limit", 1)
    assert len(list_names()) == 4
    Path("a.zip").write_bytes(make_archive("a.zip", {"kept.png": make_blank()}))
    assert "Removed 1 " in run_label("a.zip")
    assert list_names() == ["kept.png", "kept.png", "lost.png"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("photos", ["other.png", "b.png"]),
        ("list.txt", ["other.png", "b.png", "c.png"]),
        ("photos/b.png", ["other.png", "b.png", "c.png"]),
    ],
)
def test_prune_removes_only_the_rows_of_deleted_files(name, expected):
    Path("other.png").write_bytes(make_blank())
    run_label("photos", "other.png")
    Path("photos/a.png").unlink()
    shutil.rmtree("photos/deep")  # outside a listed directory, this looks like an unplugged drive
    run_label("photos")
    assert len(list_names()) == 4
    run_label(name, "--prune", status=EXIT_RETRYABLE if name == "list.txt" else 0)
    assert list_names() == expected


def test_prune_removes_the_rows_of_deleted_objects(bucket):
    for name in ("a.png", "b.png"):
        (bucket / name).write_bytes(make_blank())
    run_label(bucket)
    (bucket / "a.png").unlink()
    run_label(bucket, "--prune")
    assert list_names() == ["b.png"]


@pytest.mark.parametrize("location", ["local", "s3"])
def test_output_inside_an_input_is_not_listed(request, location):
    root = request.getfixturevalue("bucket") if location == "s3" else Path("photos/deep")
    (root / "c.png").write_bytes(make_blank())
    for expected in ("0 already done", "1 already done"):
        result = invoke_cli("label", root, "--out", root / "labels", check=True)
        assert f"0 failed, {expected}, 0 other files skipped" in result.stdout


def test_member_without_a_suffix_is_labeled_or_skipped_by_its_content():
    members = {"scan": make_blank(), "README": b"text", "cut": make_blank(format_name="BMP")[:-9]}
    Path("a.tar").write_bytes(make_archive("a.tar", members))
    assert "1 failed, 0 already done, 1 other files skipped" in run_label("a.tar")
    assert list_names() == ["cut", "scan"]


def test_guessed_zip_encoding_is_reported_with_its_option():
    output = run_label(Path(__file__).parents[1] / "sources/cases/gbk.zip")
    assert ("read as gbk" in output, "--zip-encoding" in output) == (True, True)
    assert list_names() == ["路牌.jpg"]


def test_limit_stops_the_listing(monkeypatch):
    Path("z.zip").touch()
    monkeypatch.setattr(labeling, "list_archive", pytest.fail)
    run_label("photos", "z.zip", "--limit", 2)
    assert list_names() == ["a.png", "b.png"]


def test_page_that_crashes_the_process_costs_only_its_own_row(monkeypatch):
    from wildtext import Pipeline

    label_decoded = Pipeline.label_decoded

    def crash_on_width_60(self, images):
        return os._exit(1) if images[0].width == 60 else label_decoded(self, images)

    monkeypatch.setattr(Pipeline, "label_decoded", crash_on_width_60)  # the child is forked
    Path("a.tif").write_bytes(make_document([50, 60, 70], "TIFF"))
    run_label("a.tif")
    assert [row["width"] or row["error"][:16] for row in read_rows("labels")] == [
        50,
        "the file crashed",
        70,
    ]
