"""Running the Serve application on a private Ray on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed._compat import SERVE_ENVIRONMENT
from wildtext.distributed.cluster import connect_ray
from wildtext.errors import WildtextError
from wildtext.labeling.subprocess_pipeline import SubprocessPipeline
from wildtext.service.config import TOKEN_VARIABLE, ServiceConfig, get_token, is_loopback


@contextmanager
def run_local_server(
    pipeline_config: PipelineConfig,
    service_config: ServiceConfig,
    host: str,
    port: int,
    workers: int | None = None,
) -> Iterator[str]:
    """Serve HTTP for the duration of the block, and yield the base URL.

    Args:
        pipeline_config: The models and their inference options.
        service_config: The access rule and the request limits.
        host: The address to listen on. Any but loopback needs a token or `allow_anonymous`.
        port: The TCP port to listen on.
        workers: The maximum number of detector replicas. Defaults to one per CPU or GPU.
    """
    if not (is_loopback(host) or get_token() or service_config.allow_anonymous):
        raise WildtextError(
            f"--host {host} is reachable from other machines: "
            f"set {TOKEN_VARIABLE} to a secret, or pass --allow-anonymous"
        )
    from wildtext.service.listener import bind_socket  # uvicorn is slow to import

    # Serve would retry a port in use or an invalid model for a minute.
    bind_socket(host, port).close()
    SubprocessPipeline(pipeline_config).close()

    with connect_ray(environment=SERVE_ENVIRONMENT) as cluster:
        # Ray reads the environment on import.
        from wildtext.distributed.serve import run_application

        max_detectors = cluster.resolve_worker_count(workers, pipeline_config.gpu)
        with run_application(pipeline_config, service_config, max_detectors, (host, port)):
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
