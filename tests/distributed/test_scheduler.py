"""Labeling jobs on a real Ray cluster, whose workers, nodes and drivers get killed."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from helpers import EXAMPLES, find_live_processes, run_cli, wait_until
from labeling_helpers import make_archive, make_blank, make_document, read_rows

CRASH_WIDTH, BLOCK_WIDTH = 100, 150  # as in scripted_label.py
CLUSTER_PROGRAM = """
import json, os, sys
from wildtext.distributed._compat import PRIVATE_ENVIRONMENT, isolate_ray

with isolate_ray():
    os.environ.update(PRIVATE_ENVIRONMENT)
    from ray.cluster_utils import Cluster

    cluster, nodes = Cluster(), []
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False)
        variables = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
        print("reply", json.dumps(variables | {"WILDTEXT_ADDRESS": cluster.address}), flush=True)
        for line in sys.stdin:
            if (command := json.loads(line)) == "kill":
                cluster.remove_node(nodes.pop(0), allow_graceful=False)
            elif command == "clear":
                while nodes:
                    cluster.remove_node(nodes.pop(), allow_graceful=True)
                cluster.wait_for_nodes(timeout=120)  # until then, Ray counts their resources
            else:
                nodes.append(cluster.add_node(**command))
            print("reply null", flush=True)
    finally:
        cluster.shutdown()
"""


class ClusterProcess:
    """A head without CPUs, in a process of its own because Ray reads its settings on import."""

    def __init__(self, process):
        self._process = process
        self.variables = self._read_reply()

    def add_node(self, **resources):
        self._send_command(resources)

    def kill_oldest_node(self):
        self._send_command("kill")

    def remove_all_nodes(self):
        self._send_command("clear")

    def _send_command(self, command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        self._read_reply()

    def _read_reply(self):
        reply = next(line for line in self._process.stdout if line.startswith("reply "))
        return json.loads(reply.removeprefix("reply "))


@pytest.fixture(scope="module")
def head():
    command = [sys.executable, "-c", CLUSTER_PROGRAM]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield ClusterProcess(process)


@pytest.fixture
def cluster(head):
    yield head
    head.remove_all_nodes()


@pytest.fixture
def control(tmp_path):
    (tmp_path / "control").mkdir()
    return tmp_path / "control"


@contextmanager
def start_job(cluster, control, *arguments):
    program = Path(__file__).with_name("scripted_label.py")
    command = [sys.executable, program, control, *map(str, arguments), "--wait=200"]
    environment = os.environ | cluster.variables
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as job:
        try:
            yield job
        finally:
            job.kill()


def wait_for_processes(job, control, role, count):
    def list_processes():
        assert job.poll() is None
        pids = [int(path.name.split("-")[1]) for path in control.glob(f"{role}-*")]
        return len(pids) >= count and pids

    processes = []
    for pid in wait_until(list_processes):
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
    return processes


def test_long_pdf_uses_every_worker_and_survives_killed_workers_and_driver(
    cluster, control, tmp_path, bucket
):
    widths = [BLOCK_WIDTH if page in (500, 1000) else 50 for page in range(1, 1001)]
    (tmp_path / "book.pdf").write_bytes(make_document(widths))
    (control / "gate").touch()
    cluster.add_node(num_cpus=2)
    arguments = tmp_path / "book.pdf", "--out", bucket / "out"

    with start_job(cluster, control, *arguments) as job:
        first_worker, _ = wait_for_processes(job, control, "blocked", 2)
        wait_until(lambda: len(read_rows(bucket / "out")) > 100)
        first_worker.kill()
        workers = wait_for_processes(job, control, "worker", 3)
    assert not find_live_processes(workers, timeout_s=60)
    committed_count = len(read_rows(bucket / "out"))

    (control / "gate").unlink()
    with start_job(cluster, control, *arguments) as job:
        assert f"Labeled {1000 - committed_count} " in job.communicate()[0]
    rows = read_rows(bucket / "out")
    assert [(row["page"], row["width"]) for row in rows] == list(enumerate(widths, start=1))


def test_job_waits_for_nodes_grows_its_readers_and_outlives_a_lost_node(cluster, control, tmp_path):
    widths = [BLOCK_WIDTH if index % 32 == 31 else 50 for index in range(640)]
    members = {f"{index:03}.png": make_blank(width) for index, width in enumerate(widths)}
    (tmp_path / "a.tgz").write_bytes(make_archive("a.tgz", members))
    (control / "gate").touch()

    with start_job(cluster, control, tmp_path / "a.tgz", "--out", tmp_path / "out") as job:
        wait_until((tmp_path / "out/_listings").exists)
        cluster.add_node(num_cpus=1)
        wait_for_processes(job, control, "blocked", 1)
        assert len(list(control.glob("reader-*"))) == 1
        cluster.add_node(num_cpus=1)
        wait_for_processes(job, control, "blocked", 2)
        wait_for_processes(job, control, "reader", 2)
        cluster.kill_oldest_node()
        (control / "gate").unlink()
        assert job.wait() == 0
    assert [row["width"] for row in read_rows(tmp_path / "out")] == widths


def test_page_that_crashes_a_gpu_worker_costs_only_its_own_row(cluster, control, tmp_path):
    members = {"a.png": make_blank(), "b.tif": make_document([50, CRASH_WIDTH, 60], "TIFF")}
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.zip").write_bytes(make_archive("a.zip", members | {"c.png": b""}))
    (tmp_path / "in/d.png").write_bytes(make_blank(70))
    cluster.add_node(num_cpus=1, num_gpus=1)  # only declared, since the workers are scripted

    with start_job(cluster, control, tmp_path / "in", "--out", tmp_path / "out", "--gpu") as job:
        assert "Labeled 4 " in job.communicate()[0]
    outcomes = [row["width"] or row["error"][:12] for row in read_rows(tmp_path / "out")]
    assert outcomes == [40, 50, "the file cra", 60, "not an image", 70]


def test_job_is_refused_by_a_cluster_that_is_too_small_or_busy(cluster, control, tmp_path):
    def run_second_job(*options):
        arguments = "label", EXAMPLES, "--out", tmp_path / f"second{len(options)}", "--wait", 1
        return run_cli(*arguments, *options, env=os.environ | cluster.variables).stderr

    (tmp_path / "a.png").write_bytes(make_blank(BLOCK_WIDTH))
    (control / "gate").touch()
    cluster.add_node(num_cpus=1)
    with start_job(cluster, control, tmp_path / "a.png", "--out", tmp_path / "out") as job:
        wait_for_processes(job, control, "blocked", 1)
        assert "a --wait of 1 s the cluster is busy" in run_second_job()
        assert "a GPU each, but after a --wait of 1 s the cluster has capacity for 0" in (
            run_second_job("--gpu")
        )
