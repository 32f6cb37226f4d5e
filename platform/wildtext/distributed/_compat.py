"""Every dependency on Ray's private modules, developer APIs and undocumented variables.

tests/distributed/test_compat.py fails when a Ray release changes one of them. Ray is imported
inside the functions, because it reads the variables set here on import.
"""

import secrets
import site
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from wildtext.utils.processes import override_environment

if TYPE_CHECKING:
    from ray.data import Dataset
    from ray.train.torch import TorchConfig

SERVE_ENVIRONMENT = {
    # Each replica has one event loop, and passes data over gRPC and not through the object store.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_USE_GRPC_BY_DEFAULT": "1",
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(2**31 - 1),  # the default is 4 MiB
    "RAY_max_direct_call_object_size": "4000000",
}
"""Variables that cut Ray Serve's CPU time. infra/Dockerfile sets them too."""

PRIVATE_ENVIRONMENT = {
    # A private Ray has no dashboard to report to.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    # Prestarted workers would lack the job's runtime environment, and never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
"""Variables that cut the overhead of a Ray that runs one job."""

ISOLATION_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # means "loopback only", on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # the default of 15 stalls a job beside any busy program
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working directory
}

BOOTSTRAP_CONFIG_NAME = "ray_bootstrap_config.yaml"
"""Without this file in `HOME`, Ray probes cloud metadata addresses, whatever its settings."""

_SCHEDULER_PAUSE_S = 0.05


@contextmanager
def isolate_ray() -> Iterator[None]:
    """Make a Ray started in the block listen on loopback, need a token and contact no host."""
    loopback_interface = socket.if_indextoname(1)
    with tempfile.TemporaryDirectory(prefix="wildtext-") as home:
        Path(home, BOOTSTRAP_CONFIG_NAME).write_text("{}")
        variables = {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": loopback_interface,
            "NCCL_SOCKET_IFNAME": loopback_interface,
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
        }
        with override_environment(ISOLATION_ENVIRONMENT | variables):
            yield


def find_worker_processes(ray_processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Return the children of the raylet among the processes that `ray.init` started."""
    workers = []
    for process in ray_processes:
        with suppress(psutil.NoSuchProcess):
            if process.name() == "raylet":
                workers += process.children()
    return workers


def bind_grpc_to_loopback() -> None:
    """In a Ray on loopback, keep this Serve replica from opening gRPC on every interface."""
    import ray
    from ray.serve._private import replica

    if ip_address(ray.util.get_node_ip_address()).is_loopback:
        module: Any = replica
        add_port = module.add_port_to_grpc_server
        module.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")


def throttle_scheduler(dataset: Dataset) -> None:
    """Pause Ray Data's scheduler between steps. With a full queue it spins on half a core."""
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    class ThrottleCallback(ExecutionCallback):
        def on_execution_step(self, executor: Any) -> None:
            time.sleep(_SCHEDULER_PAUSE_S)

    dataset.context.custom_execution_callback_classes = [ThrottleCallback]


def make_file_rendezvous_config(directory: str | Path) -> TorchConfig:
    """Return a Ray Train backend whose workers rendezvous through a file in `directory`.

    torch's default TCP store would listen on every interface.
    """
    from ray.train.backend import Backend
    from ray.train.torch import TorchConfig

    class FileBackend(Backend):
        share_cuda_visible_devices = True

        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            worker_group.execute(_join_process_group, f"file://{directory}/store")

    class FileRendezvousConfig(TorchConfig):
        @property
        def backend_cls(self) -> type[Backend]:
            return FileBackend

    return FileRendezvousConfig()


def _join_process_group(init_method: str) -> None:
    import ray.train
    import torch

    context = ray.train.get_context()
    torch.distributed.init_process_group(
        "nccl" if ray.get_gpu_ids() and torch.cuda.is_available() else "gloo",
        init_method,
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
    )
