"""Prometheus metrics of one ingress replica."""

import time
import uuid
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wildtext.service.errors import CLIENT_DISCONNECTED_STATUS

_LATENCY_BUCKETS_S = 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60


class Metrics:
    """Counters have an `ingress` label, because successive scrapes may reach different replicas."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._ingress_id = uuid.uuid4().hex[:8]
        self._latency = Histogram(
            "wildtext_request_seconds",
            "Time from a request's arrival to its response",
            ["ingress", "route", "status"],
            buckets=_LATENCY_BUCKETS_S,
            registry=self._registry,
        )
        self._regions = Counter(
            "wildtext_regions", "Regions returned", ["ingress", "script"], registry=self._registry
        )
        self._replicas = Gauge(
            "wildtext_replicas", "Running replicas", ["deployment"], registry=self._registry
        )

    def count_regions(self, scripts: Iterable[str]) -> None:
        """Count one returned region for each item of `scripts`."""
        for script in scripts:
            self._regions.labels(self._ingress_id, script).inc()

    def render_text(self, replica_counts: Mapping[str, int]) -> bytes:
        """Return all metrics in Prometheus's text format, given the replicas by deployment."""
        for deployment, count in replica_counts.items():
            self._replicas.labels(deployment).set(count)
        return generate_latest(self._registry)

    def wrap_app(self, app: ASGIApp) -> ASGIApp:
        """ASGI middleware that records each request's latency and status."""

        async def time_request(scope: Scope, receive: Receive, send: Send) -> None:
            start_time, status = time.perf_counter(), CLIENT_DISCONNECTED_STATUS

            async def record_status(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, record_status)
            except Exception:
                status = 500
                raise
            finally:
                if route := scope.get("route"):  # the raw path would have unbounded cardinality
                    series = self._latency.labels(self._ingress_id, route.path, status)
                    series.observe(time.perf_counter() - start_time)

        return time_request
