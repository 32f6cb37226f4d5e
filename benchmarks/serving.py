"""Load tests of `wildtext serve`, over loopback. Every response is compared with Python's."""

import asyncio
import itertools
import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import aiohttp
import numpy as np
import typer
from processes import get_process_tree, megabytes, serving

from wildtext import Pipeline
from wildtext.datasets.records import list_images
from wildtext.utils.cpus import count_usable_cpus

_CLIENTS_PER_CORE = 4
_OVERLOAD_FACTOR = 5
_CORRUPT_INTERVAL = 10  # during overload, every tenth request is a truncated JPEG
_CANCEL_INTERVAL = 11  # and every eleventh is canceled
_CANCEL_TIMEOUT_S = 0.1
_TIMEOUT_S = 90


@dataclass
class LoadGenerator:
    session: aiohttp.ClientSession
    samples: list[tuple[bytes, dict[str, Any]]]
    """Request bodies, each with its expected response."""
    latencies: dict[str, list[float]] = field(default_factory=dict)
    """Seconds, by outcome."""

    async def send_request(
        self, index: int, is_corrupt: bool = False, timeout_s: float = _TIMEOUT_S
    ) -> None:
        body, expected = self.samples[index % len(self.samples)]
        body = body[: len(body) // 2] if is_corrupt else body
        timeout, start_time = aiohttp.ClientTimeout(timeout_s), time.perf_counter()
        try:
            async with self.session.post("/v1/label", data=body, timeout=timeout) as response:
                text = await response.text()
            if response.status == 503 and "Retry-After" in response.headers:
                outcome = "rejected"
            elif is_corrupt and response.status == 422 and "damaged" in text:
                outcome = "reported as damaged"
            elif not is_corrupt and response.status == 200 and json.loads(text) == expected:
                outcome = "correct"
            else:
                outcome = f"WRONG: {response.status} {text[:60]}"
        except TimeoutError:
            outcome = f"canceled after {timeout_s} s"
        except aiohttp.ClientError as error:
            outcome = f"WRONG: {error!r}"
        self.latencies.setdefault(outcome, []).append(time.perf_counter() - start_time)

    async def run_closed_loop(self, duration_s: float) -> None:
        """Each client sends its next request as soon as it has a response."""
        indices, end_time = itertools.count(), time.monotonic() + duration_s

        async def run_client() -> None:
            while time.monotonic() < end_time:
                await self.send_request(next(indices))

        client_count = _CLIENTS_PER_CORE * count_usable_cpus()
        await asyncio.gather(*(run_client() for _ in range(client_count)))

    async def run_open_loop(self, requests_per_second: float, duration_s: float) -> None:
        """Requests arrive at a fixed rate, regardless of the responses."""
        start_time = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for index in range(int(requests_per_second * duration_s)):
                await asyncio.sleep(start_time + index / requests_per_second - time.monotonic())
                timeout_s = _TIMEOUT_S if index % _CANCEL_INTERVAL else _CANCEL_TIMEOUT_S
                tasks.create_task(
                    self.send_request(index, not index % _CORRUPT_INTERVAL, timeout_s)
                )

    async def count_detectors(self) -> int:
        async with self.session.get("/metrics") as response:
            return int(re.search(r'"detector"} (\d+)', await response.text())[1])

    async def wait_for_detectors(self, count: int) -> float:
        """Return the seconds that passed until `count` detector replicas were running."""
        start_time = time.monotonic()
        async with asyncio.timeout(120):
            while await self.count_detectors() != count:
                await asyncio.sleep(1)
        return time.monotonic() - start_time

    def print_latencies(self, title: str) -> Counter[str]:
        """Print and reset the latencies, and return the number of requests by outcome."""
        latencies, self.latencies = self.latencies, {}
        for outcome, values in latencies.items():
            print(f"{title}: {len(values)} {outcome}; {format_percentiles(values)}", flush=True)
        return Counter({outcome: len(values) for outcome, values in latencies.items()})


def format_percentiles(latencies_s: Any) -> str:
    p50, p95, p99 = np.percentile(latencies_s, [50, 95, 99]) * 1e3
    return f"p50 {p50:.0f}, p95 {p95:.0f}, p99 {p99:.0f} ms"


async def run_phases(
    load: LoadGenerator, python_latencies: list[float], server_pid: int, minutes: int
) -> None:
    for index in range(len(load.samples)):
        await load.send_request(index)
    overheads = np.subtract(load.latencies["correct"], python_latencies)
    print(f"sequential, minus Python: {format_percentiles(overheads)}")
    load.print_latencies("sequential")

    initial_count, max_count = await load.count_detectors(), count_usable_cpus()
    delay_s, _ = await asyncio.gather(load.wait_for_detectors(max_count), load.run_closed_loop(15))
    print(f"detectors: {initial_count}, then {max_count} after {delay_s:.0f} s of load")
    load.print_latencies("scaling up")
    start_time = time.monotonic()
    await load.run_closed_loop(30)
    throughput = load.print_latencies("steady")["correct"] / (time.monotonic() - start_time)
    print(f"steady: {throughput:.1f} images/s")

    rate = _OVERLOAD_FACTOR * throughput
    overload = asyncio.create_task(load.run_open_loop(rate, 60 * minutes))
    for minute in range(1, minutes + 1):
        await asyncio.sleep(30)
        if minute == (minutes + 1) // 2:
            processes = get_process_tree(server_pid)
            next(p for p in processes if ":detector" in " ".join(p.cmdline())).kill()
            print("killed a detector")
        await asyncio.sleep(29.5)
        correct_count = len(load.latencies.get("correct", []))
        memory = megabytes(server_pid)
        print(f"minute {minute}: {memory:.0f} MB, {correct_count} correct so far", flush=True)
    await overload
    load.print_latencies(f"overload of {rate:.0f} requests/s")
    print(f"detectors: 1 after {await load.wait_for_detectors(1):.0f} s idle")


def main(
    image_directory: Annotated[Path, typer.Argument(help="A directory of JPEG photos.")],
    minutes: Annotated[int, typer.Option(min=0, max=60, help="Duration of the overload.")] = 10,
) -> None:
    pipeline, samples, python_latencies = Pipeline.load(), [], []
    for path in list_images(image_directory):
        body, start_time = path.read_bytes(), time.perf_counter()
        samples.append((body, pipeline(body).to_dict() | {"page": 1}))
        python_latencies.append(time.perf_counter() - start_time)
    print(f"Python: {format_percentiles(python_latencies)}")

    async def run_benchmark(url: str, server_pid: int) -> None:
        connector = aiohttp.TCPConnector(limit=2000)
        async with aiohttp.ClientSession(url, connector=connector) as session:
            await run_phases(LoadGenerator(session, samples), python_latencies, server_pid, minutes)

    with serving() as (url, server_pid):
        asyncio.run(run_benchmark(url, server_pid))


if __name__ == "__main__":
    typer.run(main)
