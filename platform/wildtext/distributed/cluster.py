"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from wildtext.distributed._compat import PRIVATE_ENVIRONMENT, find_worker_processes, isolate_ray
from wildtext.errors import WildtextError
from wildtext.utils.processes import override_environment

# These variables stand for --address and --wait. A submitted job has them set.
ADDRESS_VARIABLE = "WILDTEXT_ADDRESS"
WAIT_VARIABLE = "WILDTEXT_WAIT"
DEFAULT_WAIT_TIMEOUT_S = 10.0
_CONNECT_TIMEOUT_S = 5
_MIN_SCHEDULING_TIMEOUT_S = 2


@dataclass(frozen=True)
class Cluster:
    """The Ray cluster that this process is connected to."""

    wait_timeout_s: float | None
    """How long a shared cluster may take to free or add workers. None for a private Ray."""

    @property
    def is_private(self) -> bool:
        return self.wait_timeout_s is None

    def resolve_worker_count(self, requested: int | None, gpu: bool) -> int:
        """Return how many workers to start, each with one CPU and, if `gpu`, one GPU.

        Args:
            requested: The exact count, or None for all that are free now and at least one.
            gpu: Whether each worker needs a GPU.

        Raises:
            WildtextError: The workers do not fit, even after `wait_timeout_s`.
        """
        import ray

        bundle = dict.fromkeys(("CPU", "GPU") if gpu else ("CPU",), 1.0)
        min_count = requested or 1
        requirement = f"the job needs {min_count} worker(s) with a {' and a '.join(bundle)} each"

        def count_capacity() -> int:
            nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
            return sum(int(min(node.get(name, 0) for name in bundle)) for node in nodes)

        def count_available() -> int:
            available = ray.available_resources()
            return min(int(min(available.get(name, 0) for name in bundle)), count_capacity())

        if self.wait_timeout_s is None:
            if min_count > (capacity := count_capacity()):
                raise WildtextError(f"{requirement}, but the cluster has capacity for {capacity}")
            return requested or capacity
        available_count = count_available()
        # An autoscaler sees this demand. It also fails where the counts include a dead node.
        demand = ray.util.placement_group([bundle] * min_count)
        is_scheduled = demand.wait(max(self.wait_timeout_s, _MIN_SCHEDULING_TIMEOUT_S))
        ray.util.remove_placement_group(demand)
        if not is_scheduled:
            capacity = count_capacity()
            state = "is busy" if min_count <= capacity else f"has capacity for {capacity}"
            raise WildtextError(
                f"{requirement}, but after a --wait of {self.wait_timeout_s:g} s "
                f"the cluster {state}"
            )
        return requested or available_count or max(count_available(), 1)


def is_ray_connected() -> bool:
    """Return whether this process has called `ray.init`, without importing Ray."""
    is_initialized = getattr(sys.modules.get("ray"), "is_initialized", None)
    return bool(is_initialized and is_initialized())


@contextmanager
def connect_ray(
    address: str | None = None,
    wait_timeout_s: float = DEFAULT_WAIT_TIMEOUT_S,
    environment: Mapping[str, str] = {},
) -> Iterator[Cluster]:
    """Connect to Ray for the duration of the block.

    Ray reads some environment variables once, on import, so import it inside the block. A process
    that is connected already keeps its connection, also after the block.

    Args:
        address: `HOST:PORT` or `auto`. None starts a private Ray that stops with the block.
        wait_timeout_s: How long a shared cluster may take to free or add workers.
        environment: Variables to set while connected.
    """
    if is_ray_connected():
        yield Cluster(wait_timeout_s)
        return
    with override_environment(environment), _join_cluster(address) if address else _start_ray():
        yield Cluster(wait_timeout_s if address else None)


@contextmanager
def _start_ray() -> Iterator[None]:
    user_home = {"HOME": str(Path.home())}  # for credentials and caches
    with isolate_ray(), override_environment(PRIVATE_ENVIRONMENT):
        import ray

        earlier_children = psutil.Process().children()
        ray.init(
            address="local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": user_home},
        )
        try:
            with override_environment(user_home):
                yield
        finally:
            # A worker can deadlock on exit, and would then keep its memory forever.
            workers = find_worker_processes(set(psutil.Process().children()) - {*earlier_children})
            ray.shutdown()
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    if address != "auto":
        _require_listener(address)
    import ray

    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ray.exceptions.RayError) as error:
        raise WildtextError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Fail fast, since `ray.init` retries an unreachable address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("expected HOST:PORT or auto")
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise WildtextError(f"no Ray cluster answers at {address}: {error}") from error
