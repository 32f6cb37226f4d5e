"""The driver's memory and CPU time in a large `label` job, with the models replaced by a no-op."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed.cluster import connect_ray
from wildtext.distributed.labeling import run_label_job
from wildtext.labeling.job import LabelJob
from wildtext.labeling.rows import RowBuilder
from wildtext.sources.source import SourceOptions

FILES_PER_DIRECTORY = 1000
app = typer.Typer()


class NoOpLabeler:
    """Gives every file a row without opening it."""

    def __init__(self, config: PipelineConfig) -> None:
        pass

    def label_files(self, files: list[Any], *unused: Any) -> Any:
        result: Any = SimpleNamespace(regions=[], to_dict=lambda: {"regions": []})
        builder = RowBuilder()
        for file in files:
            builder.add_result(file._replace(page_count=1), 1, result)
        return builder.finish_task(files, remaining=[])


@app.command()
def measure(counts: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    """Label COUNTS files, and then rerun with nothing to do. The default is 100000 5000000."""
    for count in counts or [100_000, 5_000_000]:
        with tempfile.TemporaryDirectory() as scratch:
            create_files(Path(scratch, "images"), count)
            for name in ("first run", "rerun"):
                command = [sys.executable, __file__, "run-driver", scratch]
                usage = json.loads(subprocess.check_output(command))
                assert usage["file_count"] == count
                print(
                    f"{count} files, {name}: driver peak {usage['megabytes']:.0f} MB, "
                    f"{usage['cpu_s'] / count * 1e6:.1f} µs of CPU a file "
                    f"({count / usage['cpu_s']:.0f} files/s)",
                    flush=True,
                )


@app.command(hidden=True)
def run_driver(scratch: Path) -> None:
    with connect_ray():
        from wildtext.distributed import _scheduler

        _scheduler.PageLabeler = NoOpLabeler
        inputs, output = [str(scratch / "images")], str(scratch / "labels")
        job = LabelJob(inputs, output, PipelineConfig(), SourceOptions(), wait_timeout_s=10)
        started_cpu_s = time.process_time()
        for summary in run_label_job(job):
            file_count = summary.labeled_count + summary.already_done_count
        cpu_s = time.process_time() - started_cpu_s
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(json.dumps({"file_count": file_count, "cpu_s": cpu_s, "megabytes": megabytes}))


def create_files(root: Path, count: int) -> None:
    """Create hard links to one empty file in each directory, which spares inodes."""
    for start in range(0, count, FILES_PER_DIRECTORY):
        directory = root / f"box-{start // FILES_PER_DIRECTORY:04}"
        directory.mkdir(parents=True)
        first_path = directory / f"photo-{start:07}.jpg"
        first_path.touch()
        for index in range(start + 1, min(start + FILES_PER_DIRECTORY, count)):
            os.link(first_path, f"{directory}/photo-{index:07}.jpg")


if __name__ == "__main__":
    app()
