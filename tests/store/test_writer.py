import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wildtext import WildtextError
from wildtext.config.pipeline import PipelineConfig
from wildtext.store.manifest import LabelManifest
from wildtext.store.reader import count_rows, iter_rows, read_labels
from wildtext.store.schema import ROW_SCHEMA
from wildtext.store.writer import LabelWriter, RowBatch, open_label_writer
from wildtext.utils.atomic import TEMPORARY_PREFIX

MANIFEST = LabelManifest.from_config(PipelineConfig())


def commit_rows(writer, *uris, page=1):
    rows = pa.Table.from_pylist([{"uri": uri, "page": page} for uri in uris], ROW_SCHEMA)
    writer.commit_batches([RowBatch(rows)])


def test_new_directory_can_be_read_at_once_with_its_schema(tmp_path):
    with open_label_writer(tmp_path, MANIFEST):
        assert pq.read_table(tmp_path).schema.names == ROW_SCHEMA.names


def test_iter_rows_sorts_by_uri_and_page_across_parts(tmp_path):
    with open_label_writer(tmp_path, MANIFEST) as writer:
        commit_rows(writer, "b", "a", page=10)
        commit_rows(writer, "b", page=9)
    keys = [(row["uri"], row["page"]) for row in iter_rows(tmp_path)]
    assert (keys, count_rows(tmp_path)) == ([("a", 10), ("b", 9), ("b", 10)], 3)


def test_half_written_part_is_invisible_and_removed(tmp_path):
    with open_label_writer(tmp_path, MANIFEST):
        leftover = tmp_path / f"{TEMPORARY_PREFIX}part.parquet"
        leftover.write_bytes(b"PAR1")
        assert pq.read_table(tmp_path).num_rows == 0
    with open_label_writer(tmp_path, MANIFEST):
        assert not leftover.exists()


def test_damaged_part_is_named(tmp_path):
    with open_label_writer(tmp_path, MANIFEST):
        (part,) = tmp_path.glob("part-*")
        part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(WildtextError, match=f"{part.name} is damaged"):
        read_labels(tmp_path)


def test_second_writer_is_refused(tmp_path):
    with open_label_writer(tmp_path, MANIFEST), pytest.raises(WildtextError, match="another job"):
        open_label_writer(tmp_path, MANIFEST).__enter__()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"gpu": True}, "gpu=False there, True now"), ({"dpi": 72}, "dpi=200.0 there, 72.0 now")],
)
def test_other_settings_are_refused_with_the_difference(tmp_path, options, message):
    with open_label_writer(tmp_path, MANIFEST):
        pass
    manifest = LabelManifest.from_config(PipelineConfig(**options))
    with pytest.raises(WildtextError, match=message):
        open_label_writer(tmp_path, manifest).__enter__()


@pytest.mark.parametrize("name", ["thesis.doc", ".bashrc", f"part-{'0' * 32}.parquet"])
def test_directory_with_other_files_is_refused_untouched(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(WildtextError, match="did not write"):
        open_label_writer(tmp_path, MANIFEST).__enter__()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_writer_without_the_lock_stops_before_it_duplicates_a_row_on_s3(bucket):
    with open_label_writer(bucket / "out", MANIFEST) as writer:
        earlier_writer = LabelWriter(bucket / "out")
        commit_rows(writer, "a")
        with pytest.raises(WildtextError, match="another job"):
            commit_rows(earlier_writer, "b", "a")
        commit_rows(writer, "b")
    assert read_labels(bucket / "out")["uri"].to_pylist() == ["a", "b"]


def test_full_disk_keeps_what_was_committed(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with open_label_writer(tmp_path, MANIFEST) as writer:
        commit_rows(writer, "a")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                commit_rows(writer, "b")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert pq.read_table(tmp_path)["uri"].to_pylist() == ["a"]
