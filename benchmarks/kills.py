"""Kills a `label` job's driver, workers and nodes after several delays, and compares the rows."""

import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import typer
from processes import COMMAND, get_process_tree, start_two_nodes

from wildtext.utils.paths import is_local, resolve_path

KILL_DELAYS_S = (12.0, 1.0, 4.0)  # seconds after a worker starts; rows are committed every five


def read_rows(out: Path) -> pa.Table:
    remote: Any = out
    rows = pq.read_table(out) if is_local(out) else pq.read_table(remote.path, filesystem=remote.fs)
    return rows.sort_by("uri")


def find_workers(node: Any) -> list[psutil.Process]:
    raylet = node.all_processes["raylet"][0].process.pid
    workers = []
    for process in get_process_tree(raylet):
        with suppress(psutil.NoSuchProcess):
            if "StageActor" in "".join(process.cmdline()) and process.status() != "zombie":
                workers.append(process)
    return workers


def run_with_kills(command: list[str], out: Path, cluster: Any, target: str) -> None:
    """Kill the target once after each delay, starting the job again whenever it has died."""
    job = subprocess.Popen(command)
    for delay_s in KILL_DELAYS_S:
        (node,) = cluster.worker_nodes
        wait_for_workers(node, job)
        time.sleep(delay_s)
        workers = wait_for_workers(node, job)
        if target == "driver":
            job.kill()
            job.wait()
        elif target == "worker":
            workers[0].kill()
        else:
            cluster.remove_node(node, allow_graceful=False)
            cluster.add_node(num_cpus=2)
        print(f"  killed the {target} after {delay_s} s, with {len(read_rows(out))} rows committed")
        if target == "driver":
            psutil.wait_procs(workers)
            job = subprocess.Popen(command)
    print(f"  the job ended with status {job.wait()}")
    subprocess.run(command, check=True)


def wait_for_workers(node: Any, job: subprocess.Popen) -> list[psutil.Process]:
    while not (workers := find_workers(node)):
        assert job.poll() is None, "the job ended too soon: give it more --copies"
        time.sleep(0.1)
    return workers


def main(
    directory: Path,
    s3: Annotated[str, typer.Argument(help="An empty s3:// prefix.")],
    copies: int = 6,
) -> None:
    with start_two_nodes() as cluster, tempfile.TemporaryDirectory() as scratch:
        images = Path(scratch, "images")
        for copy in range(copies):
            shutil.copytree(directory, images / str(copy))
        label = [*COMMAND, "label", str(images), "--address", cluster.address, "--out"]
        subprocess.run([*label, f"{scratch}/expected"], check=True)
        expected = read_rows(Path(scratch, "expected"))
        for root in (Path(scratch), resolve_path(s3)):
            for target in ("driver", "worker", "node"):
                run_with_kills([*label, str(root / target)], root / target, cluster, target)
                print(f"{root / target}: same rows: {read_rows(root / target) == expected}")


if __name__ == "__main__":
    typer.run(main)
