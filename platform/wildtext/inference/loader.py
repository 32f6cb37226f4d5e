"""Loading model directories for inference."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from wildtext.config.detector import Quality
from wildtext.config.models import (
    ModelConfig,
    ModelPath,
    load_model_config,
    resolve_model_directory,
)
from wildtext.errors import require_train_extra
from wildtext.inference.classification.cropping import RegionCropper
from wildtext.inference.classification.predictor import Classifier
from wildtext.inference.detection.base import Detector
from wildtext.inference.detection.baseline import BaselineDetector
from wildtext.inference.detection.predictor import RibbonDetector
from wildtext.inference.runtimes.base import Runtime
from wildtext.inference.runtimes.onnx import OnnxRuntime
from wildtext.utils.cpus import count_usable_cpus

DETECTOR_BUILDERS: dict[str, Callable[[Runtime, Any, Quality], Detector]] = {
    "detector": RibbonDetector.from_model_config,
    "polygon-frcnn": BaselineDetector.from_model_config,
}


def load_detector(
    path: ModelPath = None,
    *,
    gpu: bool = False,
    threads: int | None = None,
    quality: Quality = Quality.balanced,
) -> Detector:
    """Load a detector.

    Args:
        path: A model directory, local or on S3, or None for the bundled model.
        gpu: Run on a CUDA GPU with torch instead of on ONNX Runtime.
        threads: CPU threads. The default is one per core.
        quality: Selects the networks and the inference passes.
    """
    directory = resolve_model_directory(path, "detector")
    config = load_model_config(directory, "detector")
    runtime = _load_runtime(directory, config.for_quality(quality), gpu, threads)
    return build_detector(runtime, config, quality)


def load_classifier(
    path: ModelPath = None, *, gpu: bool = False, threads: int | None = None
) -> Classifier:
    """Load a script classifier. The arguments are those of `load_detector`."""
    directory = resolve_model_directory(path, "classifier")
    config = load_model_config(directory, "classifier")
    return build_classifier(_load_runtime(directory, config, gpu, threads), config)


def load_cropper(path: ModelPath = None) -> RegionCropper:
    """Load a classifier's preprocessing without its network."""
    config = load_model_config(resolve_model_directory(path, "classifier"), "classifier")
    assert config.kind == "classifier"
    return RegionCropper(config.architecture, config.inference.max_crops)


def build_detector(
    runtime: Runtime, config: ModelConfig, quality: Quality = Quality.balanced
) -> Detector:
    """Build the predictor of a stored detector config, on a runtime that holds its networks."""
    return DETECTOR_BUILDERS[config.kind](runtime, config.for_quality(quality), quality)


def build_classifier(runtime: Runtime, config: ModelConfig) -> Classifier:
    """Build the predictor of a classifier config, on a runtime that holds its network."""
    assert config.kind == "classifier"
    return Classifier(runtime, config.architecture, config.inference)


def _load_runtime(directory: Path, config: ModelConfig, gpu: bool, threads: int | None) -> Runtime:
    if not gpu:
        return OnnxRuntime(directory, config.get_onnx_files(), threads or count_usable_cpus())
    with require_train_extra("running on a GPU"):
        from wildtext.inference.runtimes.torch import TorchRuntime, resolve_device
        from wildtext.modeling.serialization.weights import load_network
    device = resolve_device("cuda")
    return TorchRuntime(load_network(directory, config).to(device))
