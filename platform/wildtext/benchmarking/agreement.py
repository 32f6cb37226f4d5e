"""Comparing the batched torch runtime with ONNX Runtime. Needs the `train` extra."""

from collections.abc import Sequence
from pathlib import Path

from wildtext.config.models import ModelConfig, Role, load_model_config, resolve_model_directory
from wildtext.config.pipeline import PipelineConfig
from wildtext.evaluation.detection import ImageEvaluation, evaluate_by_script, to_annotations
from wildtext.evaluation.protocols import MatchCounts
from wildtext.inference.loader import build_classifier, build_detector
from wildtext.inference.runtimes.batching import GPU_BATCH_POLICY
from wildtext.inference.runtimes.torch import TorchRuntime, resolve_device
from wildtext.modeling.serialization.weights import load_network
from wildtext.pipeline.pipeline import Pipeline


def compare_runtimes(images: Sequence[Path], config: PipelineConfig) -> MatchCounts:
    """Match the regions of both runtimes, at IoU 0.5 and with equal scripts.

    Without `config.gpu`, torch runs the GPU's batches on the CPU.
    """
    device = resolve_device("cuda" if config.gpu else "cpu")

    def load_model(path: str | None, role: Role) -> tuple[TorchRuntime, ModelConfig]:
        directory = resolve_model_directory(path, role)
        stored = load_model_config(directory, role)
        network = load_network(directory, stored.for_quality(config.quality)).to(device)
        return TorchRuntime(network, GPU_BATCH_POLICY), stored

    detector = build_detector(*load_model(config.detector, "detector"), config.quality)
    batched = Pipeline(detector, build_classifier(*load_model(config.classifier, "classifier")))
    reference = Pipeline.from_config(config.with_changes(gpu=False))
    evaluations = [
        ImageEvaluation(to_annotations(reference(path).regions), to_annotations(result.regions))
        for path, result in zip(images, batched.batch(images), strict=True)
    ]
    return sum(evaluate_by_script(evaluations).values(), MatchCounts())
