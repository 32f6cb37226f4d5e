"""The steady-state throughput of each interface, without its start-up."""

import logging
import socket
import tempfile
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from itertools import batched, cycle, islice
from pathlib import Path
from statistics import fmean

import numpy as np

from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed.labeling import label_images
from wildtext.distributed.local_server import run_local_server
from wildtext.distributed.train import train_model
from wildtext.errors import WildtextError
from wildtext.labeling.summary import LabelSummary
from wildtext.pipeline.pipeline import Pipeline
from wildtext.service.config import ServiceConfig, get_token
from wildtext.utils.cpus import count_usable_cpus
from wildtext.utils.processes import iter_in_subprocess

_HOST = "127.0.0.1"
_CLIENTS_PER_CPU = 4
_MAX_IMAGES_PER_CPU_SECOND = 300  # sizes the input of `label`, so that it does not run out
_REQUEST_TIMEOUT_S = 120
_GPU_TRAINING_BATCH_SIZE = 64
_TRAINING_SAMPLES_PER_CPU = 4


class _MeasurementEnded(BaseException):
    """Stops a job from one of its callbacks."""


class RateMeter:
    """Fits a rate to a growing count. The first third of the time is warm-up, and is left out."""

    def __init__(self, duration_s: float) -> None:
        self._duration_s = duration_s
        self._samples: list[tuple[float, int]] = []

    def record_count(self, count: int) -> None:
        """Record the total so far. The time starts with the first that is above 0."""
        if count > (self._samples[-1][1] if self._samples else 0):
            self._samples.append((time.monotonic(), count))

    @property
    def is_finished(self) -> bool:
        samples = self._samples
        return len(samples) > 3 and samples[-1][0] - samples[0][0] >= self._duration_s

    def compute_rate(self) -> float:
        """Return the count's growth per second."""
        times, counts = np.array(self._samples).T
        elapsed = times - times[0]
        start = min(int(np.searchsorted(elapsed, elapsed[-1] / 3)), len(elapsed) - 2)
        return float(np.polyfit(elapsed[start:], counts[start:], 1)[0])


@dataclass(frozen=True)
class Benchmark:
    """Each method runs one interface for about `duration_s` after its start-up."""

    images: Sequence[Path]
    """Single-page files, which are labeled over and over."""
    config: PipelineConfig
    duration_s: float
    workers_per_gpu: int = 1

    def measure_python(self) -> float:
        """Return the images a second of `Pipeline.batch`, in one process."""
        pipeline, meter, count = Pipeline.from_config(self.config), RateMeter(self.duration_s), 0
        batch_size = pipeline.detector.runtime.batch_policy.max_images
        batches = batched(cycle(self.images), batch_size)
        while not meter.is_finished:
            count += len(pipeline.batch(next(batches)))
            meter.record_count(count)
        return meter.compute_rate()

    def measure_label(self) -> float:
        """Return the images a second of `label` on Ray, from files to Parquet."""
        meter = RateMeter(self.duration_s)

        def record_progress(summary: LabelSummary) -> None:
            if summary.errors:
                raise WildtextError(f"label failed on an image: {summary.errors[0][1]}")
            meter.record_count(summary.labeled_count)
            if meter.is_finished:
                raise _MeasurementEnded

        count = round(_MAX_IMAGES_PER_CPU_SECOND * count_usable_cpus() * (self.duration_s + 5))
        with tempfile.TemporaryDirectory(prefix="wildtext-") as name, suppress(_MeasurementEnded):
            (inputs := Path(name, "images")).mkdir()
            for index, path in enumerate(islice(cycle(self.images), count)):
                (inputs / f"{index}{path.suffix}").symlink_to(path.absolute())
            label_images(
                inputs,
                Path(name, "labels"),
                workers_per_gpu=self.workers_per_gpu,
                on_progress=record_progress,
                **self.config.model_dump(),
            )
        return meter.compute_rate()

    def measure_serve(self) -> float:
        """Return the images a second of `serve`, with concurrent clients on loopback."""
        with socket.create_server((_HOST, 0)) as probe:
            port = probe.getsockname()[1]
        client_count = min(_CLIENTS_PER_CPU * count_usable_cpus(), ServiceConfig().max_requests)
        meter, count = RateMeter(self.duration_s), 0
        with (
            closing(iter_in_subprocess(partial(_run_server, self.config, port))) as server,
            ThreadPoolExecutor(client_count) as clients,
        ):
            next(server)
            requests = (clients.submit(_post_image, port, path) for path in cycle(self.images))
            pending = deque(islice(requests, 2 * client_count))
            while not meter.is_finished:
                pending.popleft().result()
                pending.append(next(requests))
                meter.record_count(count := count + 1)
        return meter.compute_rate()

    def measure_train(self, shards: Path) -> float:
        """Return the samples a second of `train` on Ray, for the default detector on `shards`."""
        cpu_batch_size = _TRAINING_SAMPLES_PER_CPU * count_usable_cpus()
        overrides = {
            "batch_size": _GPU_TRAINING_BATCH_SIZE if self.config.gpu else cpu_batch_size,
            "mix": None,
            "steps": 100_000,
        }
        handler, logger = _ProgressHandler(self.duration_s), logging.getLogger("wildtext")
        level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with (
                tempfile.TemporaryDirectory(prefix="wildtext-") as run,
                suppress(_MeasurementEnded),
            ):
                train_model("detector", shards, run, overrides=overrides, gpu=self.config.gpu)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)
        return fmean(handler.rates[1:])


class _ProgressHandler(logging.Handler):
    """Collects the rates of the trainer's progress records. The first one includes the warm-up."""

    def __init__(self, duration_s: float) -> None:
        super().__init__()
        self.rates: list[float] = []
        self._duration_s, self._started_at = duration_s, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if rate := getattr(record, "samples_per_second", None):
            self.rates.append(rate)
            self._started_at = self._started_at or record.created
            if record.created - self._started_at >= self._duration_s * 2 / 3:
                raise _MeasurementEnded


def _run_server(config: PipelineConfig, port: int) -> Generator[str]:
    with run_local_server(config, ServiceConfig(), _HOST, port) as url:
        yield url
        while True:  # until the parent closes this generator
            time.sleep(1)


def _post_image(port: int, path: Path) -> None:
    headers = {"Authorization": f"Bearer {token}".encode()} if (token := get_token()) else {}
    with closing(HTTPConnection(_HOST, port, timeout=_REQUEST_TIMEOUT_S)) as connection:
        connection.request("POST", "/v1/label", path.read_bytes(), headers)
        response = connection.getresponse()
        body = response.read().decode()
    if response.status != 200:
        raise WildtextError(f"serve returned {response.status} for {path}: {body}")
