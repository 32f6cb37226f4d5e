"""wildtext benchmark"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wildtext.cli import options
from wildtext.cli.console import print_line
from wildtext.config.detector import Quality
from wildtext.config.pipeline import PipelineConfig
from wildtext.datasets.records import is_image_path, walk_files
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.errors import ImageError, WildtextError, require_train_extra
from wildtext.imaging.lazy_image import LazyImage
from wildtext.training.data import REPLAY_DIRECTORY
from wildtext.utils.cpus import count_usable_cpus, read_cpu_name

MAX_IMAGES = 256
AGREEMENT_IMAGES = 32
MIN_AGREEMENT_F = 0.9  # the CPU's 8-bit networks account for a few hundredths


class Section(StrEnum):
    agreement = "agreement"
    python = "python"
    label = "label"
    serve = "serve"
    train = "train"


def benchmark(
    image_directory: Annotated[
        Path | None,
        Argument(help=f"Its first {MAX_IMAGES} images are used.", show_default="synthetic scenes"),
    ] = None,
    sections: Annotated[
        list[Section] | None, Option("--only", help="Repeatable.", show_default="all")
    ] = None,
    duration_s: Annotated[
        float, Option("--seconds", min=1, max=600, help="The duration of each measurement.")
    ] = 20,
    detector: options.Detector = None,
    classifier: options.Classifier = None,
    quality: options.Quality = Quality.balanced,
    gpu: options.Gpu = False,
    workers_per_gpu: options.WorkersPerGpu = 1,
) -> None:
    """Measure this machine's throughput, and check that its CPU and GPU results agree."""
    from wildtext.benchmarking.throughput import Benchmark

    config = options.build_pipeline_config(locals())
    if not sections:
        needs_torch = Section.agreement, Section.train
        sections = [s for s in Section if s not in needs_torch or find_spec("torch")]
    with _open_images(image_directory) as images:
        print_line(f"CPU: {count_usable_cpus()} cores of {read_cpu_name()}")
        if gpu:
            with require_train_extra("running on a GPU"):
                from wildtext.inference.runtimes.torch import read_gpu_names
            print_line(f"GPU: {', '.join(read_gpu_names())}")
        print_line(f"Images: {len(images)} from {image_directory or 'the synthetic scenes'}")
        if Section.agreement in sections:
            _check_agreement(images[:AGREEMENT_IMAGES], config)
        runner = Benchmark(images, config, duration_s, workers_per_gpu)
        for section, measure, unit in (
            (Section.python, runner.measure_python, "images"),
            (Section.label, runner.measure_label, "images"),
            (Section.serve, runner.measure_serve, "images"),
            (Section.train, lambda: runner.measure_train(REPLAY_DIRECTORY / "scenes"), "samples"),
        ):
            if section in sections:
                print_line(f"{section}: {measure():.1f} {unit}/s")


def _check_agreement(images: list[Path], config: PipelineConfig) -> None:
    with require_train_extra("--only agreement"):
        from wildtext.benchmarking.agreement import compare_runtimes
    counts = compare_runtimes(images, config)
    if not counts.ground_truth_count:
        print_line("agreement: not measured, since the images have no text")
        return
    device = "the GPU" if config.gpu else "the CPU"
    print_line(
        f"agreement: F {counts.f1:.3f} between torch on {device} and ONNX Runtime, "
        f"on {counts.ground_truth_count} regions"
    )
    if counts.f1 < MIN_AGREEMENT_F:
        raise WildtextError(f"the runtimes disagree: expected an F of at least {MIN_AGREEMENT_F}")


@contextmanager
def _open_images(directory: Path | None) -> Iterator[list[Path]]:
    """Yield the paths of images that decode as one page."""
    with tempfile.TemporaryDirectory(prefix="wildtext-") as scratch:
        if directory is None:
            directory, dataset = Path(scratch), ShardedDataset.open(REPLAY_DIRECTORY / "scenes")
            for index, sample in enumerate(dataset.read_samples("train")):
                (directory / f"{index}.jpg").write_bytes(sample.image)
        candidates = filter(is_image_path, walk_files(directory))
        if not (paths := list(islice(filter(_is_decodable, candidates), MAX_IMAGES))):
            raise WildtextError(f"found no readable single-page image in {directory}")
        yield paths


def _is_decodable(path: Path) -> bool:
    try:
        LazyImage(path, min_pixels=1)
    except ImageError:
        return False
    return True
