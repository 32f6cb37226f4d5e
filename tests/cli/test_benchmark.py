import re
import shutil

import pytest

from helpers import EXAMPLES, invoke_cli, run_cli
from wildtext.benchmarking import throughput


def test_benchmark_reports_agreement_and_throughput_on_the_readable_images(tmp_path):
    shutil.copy(EXAMPLES / "badge.jpg", tmp_path)
    (tmp_path / "damaged.jpg").write_bytes(b"not a photo")
    sections = (f"--only={name}" for name in ("agreement", "python", "serve"))
    output = run_cli("benchmark", tmp_path, "--seconds=1", *sections, check=True).stdout
    assert re.search(r"CPU: \d+ cores of \S", output)
    assert "Images: 1 from" in output
    assert "agreement: F 1.000" in output
    rates = dict(re.findall(r"(\w+): ([\d.]+) images/s", output))
    assert rates.keys() == {"python", "serve"}
    assert all(float(rate) > 0 for rate in rates.values())


def test_benchmark_without_images_prints_the_cause(tmp_path):
    assert "found no readable single-page image" in invoke_cli("benchmark", tmp_path).stderr


def test_rate_meter_leaves_out_the_start_up_and_the_warm_up(monkeypatch):
    meter = throughput.RateMeter(duration_s=9)
    counts = [0, 0, 0, 1, 2, 3, *range(10, 80, 10)]
    for second, count in enumerate(counts):
        assert not meter.is_finished
        monkeypatch.setattr(throughput.time, "monotonic", lambda second=second: second)
        meter.record_count(count)
    assert meter.is_finished
    assert meter.compute_rate() == pytest.approx(10)
