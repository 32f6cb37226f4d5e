"""Each test fails when Ray changes something private that `_compat` depends on."""

import inspect
import mmap
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from helpers import find_live_processes
from wildtext.distributed import _compat

RAY_DIRECTORY = Path(find_spec("ray").origin).parent
VARIABLES = [
    *_compat.SERVE_ENVIRONMENT,
    *_compat.PRIVATE_ENVIRONMENT,
    *_compat.ISOLATION_ENVIRONMENT,
    "RAY_AUTH_TOKEN",
]
PROGRAM = """
import atexit, os, time
from wildtext.distributed import _compat
from wildtext.distributed.cluster import connect_ray

with connect_ray():
    import ray

    assert ray.util.get_node_ip_address() == "127.0.0.1"

    dataset = ray.data.from_items([1]).map(lambda row: row)
    pauses, sleep = [], time.sleep
    time.sleep = lambda seconds: (pauses.append(seconds), sleep(seconds))
    _compat._SCHEDULER_PAUSE_S = 0.0123
    _compat.throttle_scheduler(dataset)
    assert len(dataset.take_all()) == 1 and 0.0123 in pauses

    @ray.remote
    class HangsOnExit:
        def exit(self):
            atexit.register(time.sleep, 60)
            ray.actor.exit_actor()

        def get_pid(self):
            return os.getpid()

    actor = HangsOnExit.remote()
    print(ray.get(actor.get_pid.remote()))
    ray.wait([actor.exit.remote()])
"""


@pytest.fixture(scope="module")
def ray_sources():
    paths = [RAY_DIRECTORY / "_private", RAY_DIRECTORY / "_common", RAY_DIRECTORY / "serve"]
    return "".join(file.read_text() for path in paths for file in path.rglob("*.py"))


@pytest.mark.parametrize("name", VARIABLES)
def test_environment_variable_is_read_by_ray(name, ray_sources):
    if f'"{name}"' not in ray_sources:
        with (
            (RAY_DIRECTORY / "core/src/ray/raylet/raylet").open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raylet,
        ):
            assert raylet.find(name.removeprefix("RAY_").encode() + b"\0") >= 0


def test_bootstrap_config_is_read_by_the_usage_module():
    source = (RAY_DIRECTORY / "dashboard/modules/usage_stats/usage_stats_head.py").read_text()
    assert f"~/{_compat.BOOTSTRAP_CONFIG_NAME}" in source


def test_private_ray_is_on_loopback_throttles_and_kills_hung_workers():
    pid = int(subprocess.check_output([sys.executable, "-c", PROGRAM]).split()[-1])
    assert not find_live_processes([p for p in psutil.process_iter() if p.pid == pid])


def test_bind_grpc_to_loopback_replaces_the_address_that_replicas_bind(monkeypatch):
    import ray
    from ray.serve._private import replica

    assert "add_port_to_grpc_server(" in inspect.getsource(replica)
    assert len(inspect.signature(replica.add_port_to_grpc_server).parameters) == 2
    monkeypatch.setattr(replica, "add_port_to_grpc_server", lambda server, address: address)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")
    _compat.bind_grpc_to_loopback()
    assert replica.add_port_to_grpc_server(None, "[::]:0") == "127.0.0.1:0"


def test_file_rendezvous_config_overrides_the_hooks_of_rays_torch_backend(tmp_path):
    from ray.train.torch import TorchConfig

    backend = _compat.make_file_rendezvous_config(tmp_path).backend_cls
    default_backend = TorchConfig().backend_cls
    assert list(inspect.signature(backend.on_start).parameters) == list(
        inspect.signature(default_backend.on_start).parameters
    )
    assert backend.share_cuda_visible_devices == default_backend.share_cuda_visible_devices
    assert "worker_group.execute(" in inspect.getsource(default_backend)
