"""How a long PDF is shared among workers, and how much of it a SIGKILL of the job loses."""

import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import typer
from processes import COMMAND, get_process_tree

EXIT_TIMEOUT_S = 90  # Ray's agents first try to report the failure to the dead head


def main(pdf: Path, kill_after_s: float = 35) -> None:
    with tempfile.TemporaryDirectory() as output:
        job = subprocess.Popen([*COMMAND, "label", pdf, "--out", output])
        time.sleep(kill_after_s)
        assert job.poll() is None, "the job ended too soon: lower --kill-after-s"
        processes = get_process_tree(job.pid)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if "StageActor" in process.cmdline()[0]:
                    print(f"worker {process.pid}: {process.cpu_times().user:.1f} s of CPU")
        job.kill()
        killed_at = time.time()
        _, remaining = psutil.wait_procs(processes, timeout=EXIT_TIMEOUT_S)
        orphans = [process for process in remaining if process.status() != psutil.STATUS_ZOMBIE]
        commit_times = sorted(part.stat().st_mtime for part in Path(output).glob("part-*"))[1:]
        gaps_s = [later - earlier for earlier, later in pairwise([*commit_times, killed_at])]
        print(
            f"{pq.read_table(output).num_rows} pages committed; {len(orphans)} orphans; "
            f"seconds between commits, and from the last to the kill: "
            + " ".join(f"{gap:.1f}" for gap in gaps_s)
        )


if __name__ == "__main__":
    typer.run(main)
