"""Time Python, HTTP, the command line and a Ray job on small, large, dense and empty images."""

import shutil
import statistics
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
from PIL import Image, ImageDraw
from processes import run_label, serving

from wildtext import Pipeline

_EXAMPLE = Path(__file__).parents[1] / "examples" / "shopfront.jpg"
_JOB_IMAGE_COUNT = 50


def generate_images() -> Iterator[tuple[str, Image.Image]]:
    photo = Image.open(_EXAMPLE)
    yield "thumbnail.jpg", photo.resize((160, 120))
    yield "1-megapixel.jpg", photo.resize((1152, 864))
    yield "12-megapixel.jpg", photo.resize((4000, 3000))
    yield "12-megapixel.png", photo.resize((4000, 3000))
    yield "empty.jpg", Image.linear_gradient("L").resize((1152, 864))

    page = Image.new("L", (1700, 2200), "white")
    words = np.random.default_rng(0).choice(
        "market river stone under yellow bridge".split(), (45, 13)
    )
    text = "\n".join(" ".join(line) for line in words)
    ImageDraw.Draw(page).text((150, 150), text, "black", font_size=30, spacing=14)
    yield "585-words.png", page


def measure_median_ms(call: Callable[[], object]) -> str:
    call()
    return f"{1000 * statistics.median(timeit.repeat(call, number=1, repeat=9)):.0f}"


def post_image(url: str, body: bytes) -> bytes:
    with build_opener(ProxyHandler({})).open(url, body) as response:
        return response.read()


def main() -> None:
    pipeline = Pipeline.load()
    columns = "Regions", "Python, ms", "HTTP, ms", "Command, s", f"Ray job of {_JOB_IMAGE_COUNT}, s"
    print("| Image |", " | ".join(columns), "| Worker, MB |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as root:
        paths = []
        for name, image in generate_images():
            Path(root, name).mkdir()
            paths.append(Path(root, name, name))
            image.save(paths[-1])
        with serving() as (url, _):
            http_times = [
                measure_median_ms(partial(post_image, f"{url}/v1/label", p.read_bytes()))
                for p in paths
            ]
        for path, http_ms in zip(paths, http_times, strict=True):
            regions, python = (
                len(pipeline(path).regions),
                measure_median_ms(partial(pipeline, path)),
            )
            command = statistics.median(run_label(path).seconds for _ in range(3))
            for copy in range(1, _JOB_IMAGE_COUNT):
                shutil.copy(path, path.with_stem(str(copy)))
            job = run_label(path.parent)
            figures = f"{python} | {http_ms} | {command:.2f} | {job.seconds:.1f}"
            print(
                f"| {path.name} | {regions} | {figures} | {job.worker_megabytes:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
