"""`wildtext label` with scripted workers in place of the models.

Usage: scripted_label.py CONTROL_DIRECTORY LABEL_ARGUMENTS...

Each actor creates CONTROL_DIRECTORY/ROLE-PID. A page's width decides what its worker does, and its
one region has the worker's process ID as its script.
"""

import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

CRASH_WIDTH, BLOCK_WIDTH = 100, 150
"""At BLOCK_WIDTH a worker creates blocked-PID, and waits while the file `gate` exists."""


def main(control_directory, arguments):
    from wildtext.cli.main import main as run_command
    from wildtext.distributed import _commits, _scheduler
    from wildtext.inference.runtimes.batching import CPU_BATCH_POLICY
    from wildtext.labeling import planner, workers
    from wildtext.pipeline.stages import ImageDecoder

    def label_image(image):
        if image.width == CRASH_WIDTH:
            os._exit(1)
        while image.width == BLOCK_WIDTH and (control_directory / "gate").exists():
            (control_directory / f"blocked-{os.getpid()}").touch()
            time.sleep(0.05)
        regions = [{"script": str(os.getpid())}]
        return SimpleNamespace(
            regions=[], to_dict=lambda: {"width": image.width, "regions": regions}
        )

    class ScriptedLabeler(workers.PageLabeler):
        def __init__(self, config):
            (control_directory / f"worker-{os.getpid()}").touch()
            self._pipeline = SimpleNamespace(
                decoder=ImageDecoder.from_config(config),
                detector=SimpleNamespace(runtime=SimpleNamespace(batch_policy=CPU_BATCH_POLICY)),
                label_decoded=lambda images: list(map(label_image, images)),
            )

    class RecordedReader(workers.FileReader):
        def __init__(self, max_member_mib):
            (control_directory / f"reader-{os.getpid()}").touch()
            super().__init__(max_member_mib)

    _scheduler.PageLabeler, _scheduler.FileReader = ScriptedLabeler, RecordedReader
    _scheduler.TASK_DURATION_S, _commits.COMMIT_INTERVAL_S = 0.05, 0.2
    _scheduler.WORKERS_PER_READER, _scheduler.DECODERS_PER_GPU = 2, 1
    planner.MAX_BATCH_FILES = 32
    run_command(["label", *arguments])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
