"""`wildtext submit` and the Serve config, on a head node started by `ray start`."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
import yaml

from helpers import EXAMPLES, find_free_ports, run_cli, wait_for_port, wait_until, write_recipe
from wildtext.config.models import compute_model_digest
from wildtext.distributed._compat import isolate_ray
from wildtext.store.manifest import read_manifest
from wildtext.store.reader import read_labels

BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def address_option(tmp_path_factory):
    """The `--address` option of a head node, whose token is in the environment meanwhile."""
    port, dashboard_port, client_port, agent_port = find_free_ports(4)
    with isolate_ray(), tempfile.TemporaryDirectory() as ray_directory:
        command = [
            *(BIN / "ray", "start", "--head", "--block", "--num-cpus=2", f"--port={port}"),
            *(f"--dashboard-port={dashboard_port}", f"--ray-client-server-port={client_port}"),
            f"--dashboard-agent-listen-port={agent_port}",
            *("--min-worker-port=0", "--max-worker-port=0"),
            f"--temp-dir={ray_directory}",  # a job joins the last cluster that started in it
        ]
        environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
        with subprocess.Popen(command, env=environment, cwd=tmp_path_factory.mktemp("head")) as ray:
            try:
                wait_for_port(agent_port)
                yield f"--address=http://127.0.0.1:{dashboard_port}"
            finally:
                for process in psutil.Process(ray.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                ray.kill()


def test_submit_trains_then_labels_with_trained_model(address_option, page_shards, tmp_path):
    recipe = write_recipe(tmp_path, model="classifier", classes="auto", steps=4, batch_size=4)
    run, labels = tmp_path / "it's $HOME; a run", tmp_path / "labels"
    arguments = recipe.name, "--data", page_shards, "--out", run, "--workers=0"
    train = run_cli("submit", "train", address_option, "--", *arguments, cwd=tmp_path)
    assert train.returncode == 0, train.stdout + train.stderr
    assert train.stdout.count("checkpoint at step 4") == 1

    (tmp_path / "job.yaml").write_text(f"command: label\narguments: '\"{EXAMPLES}\" --workers 1'")
    arguments = "--classifier", run / "model", "--out", labels
    label = run_cli("submit", tmp_path / "job.yaml", address_option, "--", *arguments, check=True)
    assert "Labeled 3" in label.stdout
    assert read_manifest(labels).classifier == compute_model_digest(run / "model")
    scripts = {r["script"] for row in read_labels(labels)["regions"].to_pylist() for r in row}
    assert set() < scripts <= {"sharp", "blurred"}


def test_submit_passes_on_error_and_exit_status(address_option):
    result = run_cli("submit", "evaluate", address_option, "--", "--no-such-option")
    assert result.returncode == 2
    assert "--no-such-option" in result.stdout
    job_id = result.stderr.split()[1]
    assert "FAILED" in run_cli("job", "status", job_id, address_option).stdout


def test_job_outlives_interrupted_logs_until_stopped(address_option, tmp_path):
    arguments = "--", EXAMPLES, "--gpu", "--out", tmp_path  # waits, as the cluster has no GPU
    submitted = run_cli("submit", "label", address_option, "--detach", *arguments, check=True)
    job_id = submitted.stdout.strip()
    command = [BIN / "wildtext", "job", "logs", job_id, address_option]
    # Tests that a shell runs in the background ignore SIGINT, and their children inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=restore_sigint) as logs:
        try:
            assert logs.stdout.readline()
            logs.send_signal(signal.SIGINT)
            assert logs.wait(30)
        finally:
            logs.kill()
    assert f"{job_id}  RUNNING" in run_cli("job", "status", address_option).stdout
    assert run_cli("job", "stop", job_id, address_option).stdout == f"{job_id} stopped\n"


def test_job_status_names_unknown_id(address_option):
    result = run_cli("job", "status", "no such?job", address_option)
    assert (result.returncode, result.stderr) == (1, "error: the cluster has no job no such?job\n")


def test_job_status_names_wrong_token(address_option):
    result = run_cli("job", "status", address_option, env=os.environ | {"RAY_AUTH_TOKEN": "wrong"})
    assert result.returncode == 1
    assert "needs the cluster's token" in result.stderr


def test_serve_config_deploys_and_labels(address_option, pipeline, tmp_path):
    config = yaml.safe_load((EXAMPLES.parent / "cluster/serve.yaml").read_text())
    (port,) = find_free_ports(1)
    config["http_options"]["port"] = port
    (tmp_path / "serve.yaml").write_text(json.dumps(config))
    subprocess.run([BIN / "serve", "deploy", tmp_path / "serve.yaml", address_option], check=True)
    photo = (EXAMPLES / "shopfront.jpg").read_bytes()

    def post_photo():
        with suppress(OSError):
            return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/v1/label", photo)

    assert json.load(wait_until(post_photo, 300)) == pipeline(photo).to_dict() | {"page": 1}
