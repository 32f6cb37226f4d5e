import tracemalloc

import pyarrow as pa
import pytest

from wildtext.report.writer import write_report
from wildtext.store.schema import ROW_SCHEMA


def test_write_report_memory_does_not_grow_with_rows(
    example_rows, labels_directory, tmp_path, monkeypatch
):
    table = pa.Table.from_pylist([example_rows["招牌.jpg"]] * 500, ROW_SCHEMA)
    monkeypatch.setattr("wildtext.report.writer._ROWS_PER_INDEX_FILE", 500)
    monkeypatch.setattr("wildtext.report.summary._LOW_CONFIDENCE_COUNT", 1)

    def measure_peak_bytes(batch_count):
        monkeypatch.setattr("wildtext.report.writer.iter_batches", lambda _: [table] * batch_count)
        tracemalloc.start()
        try:
            write_report(labels_directory, tmp_path / str(batch_count), max_images=0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(1)  # imports and caches
    assert measure_peak_bytes(30) < 1.2 * measure_peak_bytes(3)
    assert len(list(tmp_path.glob("30/data/index-*.js"))) == 30


def test_write_report_can_be_rerun_after_interrupt(labels_directory, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("wildtext.report.writer._write_image", interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_report(labels_directory, tmp_path / "report", max_images=1)
    assert write_report(labels_directory, tmp_path / "report", max_images=1) == []
    assert (tmp_path / "report/index.html").is_file()


def test_write_report_to_s3(labels_directory, bucket):
    assert write_report(labels_directory, bucket / "report", max_images=1) == []
    assert b"receiveData" in (bucket / "report/data/summary.js").read_bytes()
