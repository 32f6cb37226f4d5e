"""RapidOCR's detector alone, timed without its start-up, in one single-threaded process a core."""

import multiprocessing
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.context import DetectionContext
from wildtext.inference.loader import load_detector
from wildtext.utils.cpus import count_usable_cpus


def time_rapidocr(paths: Sequence[Path], equal_size: bool) -> tuple[float, list[list[np.ndarray]]]:
    """Return the images per second, and each photo's boxes.

    It runs at its defaults; or, with `equal_size`, on each photo as wildtext decodes and sizes it.
    """
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(count_usable_cpus() + 1)
    with context.Pool(count_usable_cpus(), _warm_up, (paths[0], equal_size, barrier)) as pool:
        barrier.wait(timeout=120)
        start_time = time.perf_counter()
        boxes = pool.starmap(_detect_boxes, [(path, equal_size) for path in paths], chunksize=1)
        return len(paths) / (time.perf_counter() - start_time), boxes


def _warm_up(path: Path, equal_size: bool, barrier: Any) -> None:
    cv2.setNumThreads(1)
    _detect_boxes(path, equal_size)
    barrier.wait()


def _detect_boxes(path: Path, equal_size: bool) -> list[np.ndarray]:
    source: Path | np.ndarray = path
    scale = 1.0
    if equal_size:
        detector = _load_detector()
        image = LazyImage(path, min_pixels=detector.config.input_pixels)
        scale = DetectionContext(detector.runtime, detector.config, image).base_scale
        source = cv2.cvtColor(image.resize(scale), cv2.COLOR_RGB2BGR)
    boxes = _load_engine(equal_size)(source, use_det=True, use_cls=False, use_rec=False).boxes
    return [] if boxes is None else list(boxes / scale)


@cache
def _load_detector() -> Any:
    return load_detector(None, threads=1)


@cache
def _load_engine(equal_size: bool) -> Any:
    from rapidocr import RapidOCR  # after wildtext, which turns ONNX Runtime's telemetry off

    settings = {
        "Global.log_level": "error",
        "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        "EngineConfig.onnxruntime.inter_op_num_threads": 1,
    }
    return RapidOCR(params=settings | ({"Det.limit_side_len": 32} if equal_size else {}))
