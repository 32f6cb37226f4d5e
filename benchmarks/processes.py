"""Timing `wildtext label` as a whole process, and watching its memory."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq

from wildtext.distributed._compat import isolate_ray

COMMAND = [sys.executable, "-m", "wildtext"]


@dataclass(frozen=True)
class LabelRun:
    seconds: float
    rows: int
    megabytes: float
    """The peak of all the job's processes together, sampled every second."""
    worker_megabytes: float
    """The largest resident size seen in a Ray worker."""


def run_label(*arguments: str | Path, output_directory: Path | None = None) -> LabelRun:
    """Run the command, into a new directory unless given one. Any error row fails the benchmark."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [*COMMAND, "label", *arguments, "--out", output_directory or scratch]
        peak_megabytes = worker = 0.0
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes = list(_iter_resident_sizes(process.pid))
                peak_megabytes = max(peak_megabytes, sum(size for _, size in sizes))
                worker = max([worker, *(size for name, size in sizes if name.startswith("ray::"))])
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=1)
        seconds = time.perf_counter() - started
        errors = pq.read_table(output_directory or scratch, columns=["error"])["error"]
    if process.returncode or errors.null_count != len(errors):
        raise RuntimeError(f"{command} failed")
    return LabelRun(seconds, len(errors), peak_megabytes, worker)


@contextlib.contextmanager
def serving(*arguments: str) -> Iterator[tuple[str, int]]:
    """`wildtext serve` on loopback. Gives its URL and process ID."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*COMMAND, "serve", f"--port={port}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()


@contextlib.contextmanager
def start_two_nodes() -> Iterator[Any]:
    """A Ray cluster on loopback: a head that takes no work, and a node of two cores."""
    with isolate_ray():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False)
            cluster.add_node(num_cpus=2)
            yield cluster
        finally:
            cluster.shutdown()


def get_process_tree(driver: int) -> list[psutil.Process]:
    return [psutil.Process(driver), *psutil.Process(driver).children(recursive=True)]


def megabytes(driver: int) -> float:
    """Resident sizes added up, which counts shared memory once for each process that maps it."""
    return sum(size for _, size in _iter_resident_sizes(driver))


def _iter_resident_sizes(driver: int) -> Iterator[tuple[str, float]]:
    """The name and megabytes of each of the job's processes."""
    for process in get_process_tree(driver):
        with contextlib.suppress(psutil.NoSuchProcess):
            yield process.name(), process.memory_info().rss / 1e6
