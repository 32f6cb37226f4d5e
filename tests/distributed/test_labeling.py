"""`label_images` inside a user's program."""

import subprocess
import sys

import psutil
import pytest

from helpers import EXAMPLES, find_live_processes
from labeling_helpers import make_blank, read_rows
from wildtext import WildtextError, label_images

# It has no `if __name__ == "__main__"` guard, which multiprocessing would need.
PROGRAM = """
import os, signal, sys, wildtext

def get_state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM), sys.excepthook

os.register_at_fork(before=lambda: print("forked"))
label_images = wildtext.label_images
state = get_state()
summary = label_images([sys.argv[1]], "labels", quality="fast", workers=1)
assert (summary.labeled_count, summary.total_count, summary.failed_count) == (3, 3, 0)
assert get_state() == state and "ray" not in sys.modules
"""


def test_label_images_on_a_private_ray_prints_and_changes_nothing(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "program.py", EXAMPLES]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert len(read_rows(tmp_path / "labels")) == 3


def test_label_images_returns_failures_in_the_summary(tmp_path):
    (tmp_path / "bad.jpg").touch()
    summary = label_images(tmp_path / "bad.jpg", tmp_path / "labels")
    assert (summary.failed_count, summary.unreadable_count) == (1, 0)
    assert summary.errors[0][0] == str(tmp_path / "bad.jpg")


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "no such file"), ({"limit": 0}, "limit must be"), ({"qualty": "fast"}, "qualty")],
)
def test_label_images_raises_for_bad_arguments(tmp_path, options, message):
    with pytest.raises(WildtextError, match=message):
        label_images("missing.jpg", tmp_path / "labels", **options)
    assert not (tmp_path / "labels").exists()


def test_label_images_stops_its_processes_when_the_caller_raises(tmp_path):
    for index in range(30):
        (tmp_path / f"{index}.jpg").symlink_to(EXAMPLES / "badge.jpg")
    (tmp_path / "z.png").write_bytes(make_blank())
    earlier, processes = set(psutil.Process().children(recursive=True)), []

    def raise_interrupt(summary):
        processes.extend(set(psutil.Process().children(recursive=True)) - earlier)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        label_images(tmp_path, tmp_path / "labels", on_progress=raise_interrupt)
    assert processes
    assert not find_live_processes(processes)
    assert read_rows(tmp_path / "labels")
