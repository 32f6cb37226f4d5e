"""Time writing, opening and filtering a report on many rows, which are copies of a few."""

import resource
import shutil
import subprocess
import tempfile
import time
from itertools import batched
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import typer
from playwright.sync_api import sync_playwright
from processes import COMMAND

from wildtext.store.manifest import read_manifest
from wildtext.store.reader import read_labels
from wildtext.store.writer import RowBatch, open_label_writer

_EXAMPLES = Path(__file__).parents[1] / "examples"
_TIME_VIEW_CHANGE = """async view => {
    const start = performance.now();
    navigate(view);
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def write_copied_labels(root: Path, row_count: int) -> Path:
    """Label the examples, and repeat their rows under paths that are links to them."""
    command = [*COMMAND, "label", _EXAMPLES, "--out", root / "examples"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    examples = read_labels(root / "examples")
    names = [Path(uri).name for uri in examples["uri"].to_pylist()]
    with open_label_writer(root / "labels", read_manifest(root / "examples")) as writer:
        for indices in batched(range(row_count), 9000):
            paths = [root / f"trip-{i // len(names):06}" / names[i % len(names)] for i in indices]
            for directory in {path.parent for path in paths}:
                directory.symlink_to(_EXAMPLES)
            rows = examples.take([index % len(names) for index in indices])
            writer.commit_batches([RowBatch(rows.set_column(0, "uri", pa.array(map(str, paths))))])
    return root / "labels"


def main(
    rows: Annotated[int, typer.Option(min=1)] = 100_000,
    pictures: Annotated[int, typer.Option(min=1)] = 1000,
) -> None:
    with tempfile.TemporaryDirectory() as root, sync_playwright() as playwright:
        labels_directory, output_directory = (
            write_copied_labels(Path(root), rows),
            Path(root, "out"),
        )
        command = [*COMMAND, "report", labels_directory, f"--out={output_directory}"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([*command, f"--pictures={pictures}"], check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"{rows} rows: written in {cpu_s:.1f} CPU s, at most {after.ru_maxrss / 1e3:.0f} MB")

        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_cpu_time_ms() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return 1e3 * next(item["value"] for item in metrics if item["name"] == "TaskDuration")

        start_time = time.perf_counter()
        page.goto((output_directory / "index.html").as_uri())
        page.wait_for_selector("#cards polygon")
        wall_ms = 1e3 * (time.perf_counter() - start_time)
        print(f"open: {wall_ms:.0f} ms, {get_cpu_time_ms():.0f} ms of the page's CPU")
        for view in (
            {"filter": "script-tibetan"},
            {"filter": "", "search": "trip"},
            {"search": "42"},
        ):
            start_ms, wall_ms = get_cpu_time_ms(), page.evaluate(_TIME_VIEW_CHANGE, view)
            print(f"{view}: {wall_ms:.0f} ms, {get_cpu_time_ms() - start_ms:.0f} ms of CPU")


if __name__ == "__main__":
    typer.run(main)
