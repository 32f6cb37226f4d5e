"""Training throughput on Ray and in one process, and peak memory on ten times the data."""

import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import typer
from processes import COMMAND, megabytes

from wildtext.config.recipes import load_recipe
from wildtext.datasets.shards.dataset import ShardedDataset, write_shards

CHECKPOINT_COUNT = 6  # timing runs from the first to the second to last


@dataclass(frozen=True)
class Measurement:
    samples_per_second: float
    memory_mb: float
    """The peak over the checkpoints, summed over the job's processes."""

    def __str__(self) -> str:
        return f"{self.samples_per_second:.1f} samples/s, {self.memory_mb:.0f} MB"


def measure_training(recipe: str, shards: Path, workers: int, steps: int) -> Measurement:
    overrides = {
        "steps": steps,
        "checkpoint_steps": steps // CHECKPOINT_COUNT,
        "validation_steps": steps,
        "mix": "null",
        "pretrained": False,
    }
    checkpoints, memory_samples = [], []
    with tempfile.TemporaryDirectory() as directory:
        command = [*COMMAND, "train", recipe, f"--data={shards}", f"--out={directory}"]
        command += [f"--workers={workers}", *(f"--set={k}={v}" for k, v in overrides.items())]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or ():
                if match := re.match(r"checkpoint at step (\d+)", line):
                    checkpoints.append((int(match[1]), time.perf_counter()))
                    memory_samples.append(megabytes(process.pid))
                if len(checkpoints) == CHECKPOINT_COUNT - 1:
                    process.send_signal(signal.SIGINT)
                    break
            process.communicate()
    (first_step, start_time), (last_step, end_time) = checkpoints[0], checkpoints[-1]
    sample_count = (last_step - first_step) * load_recipe(recipe).trainer.batch_size
    return Measurement(sample_count / (end_time - start_time), max(memory_samples))


def main(recipe: str, shards: Path, steps: int = 300, workers: int = 2) -> None:
    in_process, on_ray = (measure_training(recipe, shards, n, steps) for n in (0, workers))
    print(f"in process: {in_process}")
    print(f"Ray: {on_ray} ({on_ray.samples_per_second / in_process.samples_per_second:.0%})")

    dataset = ShardedDataset.open(shards)
    copies = (
        replace(sample, name=f"{index}-{sample.name}")
        for index in range(10)
        for sample in dataset.read_samples("train")
    )
    with tempfile.TemporaryDirectory() as directory:
        write_shards(copies, Path(directory), "larger", 0, dataset.manifest.content)
        print(f"Ray, tenfold data: {measure_training(recipe, Path(directory), workers, steps)}")


if __name__ == "__main__":
    typer.run(main)
