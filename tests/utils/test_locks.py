import subprocess
import sys

import pytest

from helpers import wait_until
from wildtext import WildtextError
from wildtext.utils import locks
from wildtext.utils.locks import LOCK_NAME, lock_directory


@pytest.fixture(params=["local", "s3"])
def directory(request, tmp_path):
    return tmp_path if request.param == "local" else request.getfixturevalue("bucket") / "out"


def test_lock_directory_refuses_a_second_job_until_it_is_released(directory):
    with (
        lock_directory(directory, "using"),
        pytest.raises(WildtextError, match="another job is using"),
        lock_directory(directory, "using"),
    ):
        pass
    with lock_directory(directory, "using"):
        assert (directory / LOCK_NAME).exists()


def test_lock_directory_takes_over_from_a_killed_local_job_without_waiting(directory, monkeypatch):
    program = f"""
import os
from wildtext.utils.locks import lock_directory
from wildtext.utils.paths import resolve_path
with lock_directory(resolve_path({str(directory)!r}), "using"):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert (directory / LOCK_NAME).exists()
    monkeypatch.setattr(locks, "_MAX_MISSED_RENEWALS", 10**6)
    with lock_directory(directory, "using"):
        pass


def test_lease_of_another_machine_expires(bucket, monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_INTERVAL_S", 0.02)
    (bucket / LOCK_NAME).write_bytes(b"token nonce")
    with lock_directory(bucket, "using"):
        assert not (bucket / LOCK_NAME).read_bytes().startswith(b"token")
    assert not (bucket / LOCK_NAME).exists()


def test_job_that_loses_its_lease_is_stopped(bucket, monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_INTERVAL_S", 0.02)

    def lose_lease():
        with lock_directory(bucket, "using"):
            (bucket / LOCK_NAME).write_bytes(b"token nonce")
            wait_until(lambda: False)

    with pytest.raises(WildtextError, match="another job") as raised:
        lose_lease()
    assert isinstance(raised.value.__context__, KeyboardInterrupt)  # and not the timeout
    assert (bucket / LOCK_NAME).read_bytes() == b"token nonce"
