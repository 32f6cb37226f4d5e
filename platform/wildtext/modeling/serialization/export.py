"""Writing a trained network as a model directory. Needs the `train` extra."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.export import Dim

from wildtext.config.models import (
    CONFIG_FILE_NAME,
    WEIGHTS_FILE_NAME,
    ClassifierConfig,
    DetectorConfig,
    ModelConfig,
)
from wildtext.modeling.backbone import resolve_pixel_normalization
from wildtext.modeling.networks import NETWORK_SPECS, ExampleInput, build_network, get_graphs
from wildtext.modeling.serialization.quantization import (
    quantize_classifier,
    quantize_head,
    quantize_proposer,
)
from wildtext.utils.atomic import write_atomic
from wildtext.utils.json_files import write_json

type _Graphs = dict[str, onnx.ModelProto]


def save_model(
    weights: dict[str, Tensor],
    config: ModelConfig,
    directory: Path,
    calibration_images: Iterable[np.ndarray] = (),
) -> None:
    """Write a model directory. `model.json` is written last, so it marks a complete model.

    Args:
        weights: The state dict. Matrices are rounded to half precision, for the ONNX graphs too.
        config: Describes the network.
        directory: The output directory, local or on S3.
        calibration_images: Typical uint8 images or crops (height, width, 3), needed for `int8`.
    """
    normalization = resolve_pixel_normalization(config.architecture)
    config = config.with_architecture(pixel_normalization=normalization)
    config = config.with_networks(int8_head=getattr(config.architecture, "int8", False))
    weights = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in weights.items()
    }
    write_atomic(directory / WEIGHTS_FILE_NAME, safetensors.torch.save(weights))

    network = build_network(config).eval()
    network.load_state_dict(weights)
    with torch.no_grad():
        inputs = NETWORK_SPECS[config.kind].make_example_inputs(network, config.architecture)
    graphs = {
        name: export_graph(graph, inputs[name]) for name, graph in get_graphs(network).items()
    }
    files = _FILE_BUILDERS[config.kind](graphs, config, calibration_images)
    for name, model in files.items():
        write_atomic(directory / name, model.SerializeToString())
    write_json(directory / CONFIG_FILE_NAME, config)


def export_graph(graph: nn.Module, inputs: list[ExampleInput]) -> onnx.ModelProto:
    """Export a module in evaluation mode, without any path of this machine."""
    shapes = tuple(dict.fromkeys(example.dynamic_dimensions, Dim.DYNAMIC) for example in inputs)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph, tuple(example.tensor for example in inputs), dynamic_shapes=shapes, verbose=False
        )
    assert program is not None
    model = program.model_proto
    # The exporter's metadata holds stack traces, with paths of the training machine.
    for proto in (model.graph, *model.graph.node, *model.graph.value_info):
        proto.ClearField("metadata_props")
    return model


def _build_float_files(graphs: _Graphs, *_: object) -> _Graphs:
    return {f"{name}.onnx": graph for name, graph in graphs.items()}


def _build_detector_files(
    graphs: _Graphs, config: DetectorConfig, calibration_images: Iterable[np.ndarray]
) -> _Graphs:
    """Quality `best` uses the floating-point graphs, so they are always written."""
    proposer, head = graphs.pop("slim", graphs["proposer"]), graphs["head"]
    if config.architecture.int8:
        images, normalization = list(calibration_images), config.architecture.pixel_normalization
        assert normalization is not None
        head = quantize_head(head, proposer, images)
        proposer = quantize_proposer(proposer, normalization, images)
    names = config.get_onnx_files()
    return _build_float_files(graphs) | {names["proposer"]: proposer, names["head"]: head}


def _build_classifier_files(
    graphs: _Graphs, config: ClassifierConfig, calibration_crops: Iterable[np.ndarray]
) -> _Graphs:
    graph = graphs["classifier"]
    if config.architecture.int8:
        graph = quantize_classifier(graph, calibration_crops)
    return {config.get_onnx_files()["classifier"]: graph}


_FILE_BUILDERS: dict[str, Callable[..., _Graphs]] = {
    "detector": _build_detector_files,
    "polygon-frcnn": _build_float_files,
    "classifier": _build_classifier_files,
}
