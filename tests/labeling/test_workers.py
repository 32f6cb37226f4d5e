import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import EXAMPLES
from labeling_helpers import list_sources, make_archive, make_blank, make_document
from wildtext.config.pipeline import PipelineConfig
from wildtext.labeling import pages, workers
from wildtext.labeling.pages import count_pending_pages, split_pending
from wildtext.labeling.planner import MAX_BATCH_FILES, group_batches
from wildtext.labeling.workers import FileReader, PageDecoder, PageLabeler
from wildtext.sources import archives
from wildtext.sources.source import Source
from wildtext.store.resume import PendingFile

UNLIMITED_S = 1e6


@pytest.fixture(scope="module")
def labeler():
    return PageLabeler(PipelineConfig())


def read_archive(directory, members):
    (directory / "a.zip").write_bytes(make_archive("a.zip", members))
    files = list(map(PendingFile, list_sources(directory)))
    return files, FileReader(512).read_files(files)


def test_pixel_blocks_give_the_rows_of_direct_decoding(labeler, tmp_path):
    members = {
        "sign.jpg": (EXAMPLES / "road_sign.jpg").read_bytes(),
        "book.pdf": make_document([50, 100]),
        "corrupt.jpg": b"",
        "README": b"text",
    }
    files, contents = read_archive(tmp_path, members)
    expected, expected_report = labeler.label_files(files, contents, UNLIMITED_S)
    pixels, report = PageDecoder(PipelineConfig()).decode_files(files, contents, UNLIMITED_S)
    batch, label_report = labeler.label_files(report.decoded, contents, 0, pixels)
    assert batch.rows == expected.rows
    assert len(batch.rows) == 4
    assert label_report.summary.script_counts == expected_report.summary.script_counts != {}
    buffers = []
    assert len(pickle.dumps(pixels, 5, buffer_callback=buffers.append)) < pixels.nbytes / 100


def test_pixel_block_of_a_long_document_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "MAX_PIXEL_BLOCK_BYTES", 3 * 50 * 50 * 3)
    files, contents = read_archive(tmp_path, {"a.tif": make_document([50] * 20, "TIFF")})
    pixels, report = PageDecoder(PipelineConfig()).decode_files(files, contents, UNLIMITED_S)
    assert (len(pixels), report.decoded[0].pages) == (3, [1, 2, 3])
    assert report.remaining[0].pages == range(4, 21)


def test_label_files_opens_a_document_once_for_a_range(labeler, tmp_path, monkeypatch):
    (file,), contents = read_archive(tmp_path, {"a.pdf": make_document([50] * 9)})
    calls, open_document = [], pages.open_document
    monkeypatch.setattr(pages, "open_document", lambda *a: calls.append(a) or open_document(*a))
    file = file._replace(pages=range(3, 7), page_count=9)
    batch, report = labeler.label_files([file], contents, UNLIMITED_S)
    assert (batch.rows["page"].to_pylist(), report.remaining, len(calls)) == ([3, 4, 5, 6], [], 1)


def test_reader_exception_is_an_error_row_and_not_a_crash(labeler, tmp_path, monkeypatch):
    monkeypatch.setattr(archives._ZipArchive, "read_member", lambda self, member: {}["oops"])
    files, contents = read_archive(tmp_path, {"a.png": make_blank()})
    batch, _ = labeler.label_files(files, contents, UNLIMITED_S)
    assert batch.rows["error"].to_pylist() == ["cannot read the file: 'oops'"]


@pytest.mark.parametrize(("name", "group_sizes"), [("a.tar", [1, 1, 1]), ("a.tgz", [3])])
def test_group_batches_gives_a_compressed_tar_to_one_reader(tmp_path, name, group_sizes):
    members = {f"{index}.jpg": b"" for index in range(2 * MAX_BATCH_FILES + 1)}
    (tmp_path / name).write_bytes(make_archive(name, members))
    groups = group_batches(map(PendingFile, list_sources(tmp_path)))
    assert list(map(len, groups)) == group_sizes


@given(st.lists(st.integers(0, 9)), st.integers(1, 5))
def test_split_pending_keeps_every_page_once_and_in_order(page_counts, max_pages):
    def list_keys(files):
        return [(file.source.uri, page) for file in files for page in file.pages or [None]]

    files = [
        PendingFile(Source(str(index), ""), range(1, count + 1) or None)
        for index, count in enumerate(page_counts)
    ]
    batches = split_pending(files, max_pages)
    assert [key for batch in batches for key in list_keys(batch)] == list_keys(files)
    assert all(0 < count_pending_pages(batch) <= max_pages for batch in batches)
