import signal
import subprocess
import sys
from contextlib import nullcontext

import pytest

from wildtext import WildtextError
from wildtext.datasets.formats.registry import open_dataset
from wildtext.datasets.staging import _is_present, stage_directory, stage_file, write_staged_file

KILLED_JOB = """
import os, pathlib, signal, sys
from wildtext.datasets import staging

def kill_process(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)

def move_and_kill(source, target):
    source.rename(target)
    kill_process()

staging._move_entry = move_and_kill
with staging.stage_directory(pathlib.Path(sys.argv[1])) as staged:
    staging.write_staged_file(staged / "a.txt", "old")
    staging.write_staged_file(staged / "images/a.jpg", "old")
    if sys.argv[2] == "writing":
        kill_process()
"""


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    return tmp_path if request.param == "local" else request.getfixturevalue("bucket")


def list_names(directory):
    return sorted(path.name for path in directory.iterdir() if _is_present(path))


def test_stage_directory_commits_at_the_end(root):
    with stage_directory(root / "out") as staged:
        write_staged_file(staged / "deep/er/a.txt", "a")
        write_staged_file(staged / "b[1].txt", "b")
        assert (staged.name, (root / "out/b[1].txt").exists()) == ("out", False)
    assert list_names(root / "out") == ["b[1].txt", "deep"]
    assert (root / "out/deep/er/a.txt").read_text() == "a"


@pytest.mark.parametrize("fails", [False, True])
def test_stage_file_commits_its_companions_or_nothing(root, fails):
    (root / "unrelated").write_text("")
    with (
        pytest.raises(KeyboardInterrupt) if fails else nullcontext(),
        stage_file(root / "a.json", [root / "a-images"]) as staged,
    ):
        write_staged_file(staged, "{}")
        write_staged_file(staged.with_name("a-images") / "1.jpg", "")
        if fails:
            raise KeyboardInterrupt
    assert list_names(root) == ["a-images", "a.json"] * (not fails) + ["unrelated"]


def test_stage_directory_refuses_a_second_job(root, monkeypatch):
    monkeypatch.setattr("wildtext.utils.locks.RENEWAL_INTERVAL_S", 0.5)
    with stage_directory(root / "out") as staged:
        write_staged_file(staged / "first", "")
        with pytest.raises(WildtextError, match="another job"), stage_directory(root / "out"):
            pass
    assert list_names(root / "out") == ["first"]


@pytest.mark.parametrize("phase", ["writing", "committing"])
def test_stage_directory_recovers_from_a_killed_job(tmp_path, phase):
    assert subprocess.call([sys.executable, "-c", KILLED_JOB, tmp_path, phase]) == -signal.SIGKILL
    with pytest.raises(WildtextError, match="is incomplete: rerun"):
        open_dataset("labelme", tmp_path, "train")
    with stage_directory(tmp_path) as staged:
        write_staged_file(staged / "b.txt", "new")
    assert list_names(tmp_path) == ["b.txt"]


def test_stage_directory_keeps_files_that_were_added_after_a_kill(tmp_path):
    subprocess.call([sys.executable, "-c", KILLED_JOB, tmp_path, "committing"])
    (tmp_path / "mine").write_text("")
    with pytest.raises(WildtextError, match="not an empty directory"), stage_directory(tmp_path):
        pass
    assert list_names(tmp_path) == ["mine"]
