"""Static 8-bit quantization of ONNX graphs, which is faster on CPUs. Needs the `train` extra."""

import logging
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import batched
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession, quantization

_CALIBRATION_PROPOSAL_COUNT = 32
_CALIBRATION_BATCH_SIZE = 16

type _Feeds = dict[str, np.ndarray]
type _Overrides = dict[str, dict[str, np.ndarray]]


class _SingleBatchReader(quantization.CalibrationDataReader):
    """ONNX Runtime requires calibration data even if every range is given."""

    def __init__(self, feeds: _Feeds) -> None:
        self._batches = iter([feeds])

    def get_next(self) -> _Feeds | None:
        return next(self._batches, None)


def quantize_proposer(
    model: onnx.ModelProto, normalization: tuple[float, float], images: Iterable[np.ndarray]
) -> onnx.ModelProto:
    """Return a quantized proposal network. It takes RGBA images and ignores A.

    Args:
        model: The floating-point graph.
        normalization: The backbone's pixel mean and standard deviation.
        images: Typical uint8 inputs (height, width, 3), which determine the ranges.
    """
    nodes = list(model.graph.node)
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    # Coordinates need more than 256 values, so each level's output layer stays in floating point.
    widths = {tensor.name: tensor.dims[:1] for tensor in model.graph.initializer}
    outputs = [n for n in convolutions if widths[n.input[1]] == widths[convolutions[-1].input[1]]]
    decoding = [node for node in nodes[nodes.index(outputs[0]) :] if node.op_type == "Add"]
    mean, std = normalization
    pixel_range: dict[str, np.ndarray] = {
        "scale": np.array(1 / std, np.float32),
        "zero_point": np.array(round(mean), np.uint8),
    }
    quantized = _quantize_graph(
        model,
        [_make_feeds(model, image[None]) for image in images],
        op_types=("Conv", "Add", "Relu", "Resize"),
        excluded=[node.name for node in outputs + decoding],
        overrides={convolutions[0].input[0]: pixel_range},
    )
    _feed_pixels_directly(quantized.graph)
    return quantized


def quantize_head(
    model: onnx.ModelProto, proposer: onnx.ModelProto, images: Iterable[np.ndarray]
) -> onnx.ModelProto:
    """Return a quantized RoI head, calibrated on the top proposals of `proposer` in `images`."""
    session, batches = _create_session(proposer), []
    for image in images:
        logits, is_maximum, ribbons, *maps = session.run(None, _make_feeds(proposer, image[None]))
        scores = np.where(is_maximum[0], logits[0], -np.inf)
        proposals = ribbons[0, np.argsort(-scores)[:_CALIBRATION_PROPOSAL_COUNT]]
        batches.append(_make_feeds(model, *maps, proposals, np.zeros(len(proposals), np.int64)))
    # Feature sampling and everything from the layer norm on stay in floating point.
    nodes = list(model.graph.node)
    op_types = [node.op_type for node in nodes]
    excluded = nodes[: op_types.index("Conv")] + nodes[op_types.index("LayerNormalization") :]
    names = [node.name for node in excluded]
    return _quantize_graph(model, batches, ("Conv", "Relu", "Reshape", "Gemm"), names, {})


def quantize_classifier(model: onnx.ModelProto, crops: Iterable[np.ndarray]) -> onnx.ModelProto:
    """Return a quantized classifier, calibrated on typical uint8 crops (height, width, 3)."""
    batches = [
        _make_feeds(model, np.stack(batch)) for batch in batched(crops, _CALIBRATION_BATCH_SIZE)
    ]
    nodes = list(model.graph.node)
    preprocessing = nodes[: [node.op_type for node in nodes].index("Conv")]
    names = [node.name for node in preprocessing]
    return _quantize_graph(model, batches, ("Conv", "Add", "Relu"), names, {})


def _make_feeds(model: onnx.ModelProto, *inputs: np.ndarray) -> _Feeds:
    return {entry.name: value for entry, value in zip(model.graph.input, inputs, strict=True)}


def _create_session(model: onnx.ModelProto) -> InferenceSession:
    return InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])


def _quantize_graph(
    model: onnx.ModelProto,
    batches: Sequence[_Feeds],
    op_types: Sequence[str],
    excluded: Sequence[str],
    overrides: Mapping[str, dict[str, np.ndarray]],
) -> onnx.ModelProto:
    """Quantize the nodes of `op_types` whose names are not `excluded`. `model` is unchanged."""
    if not batches:
        raise ValueError("int8 quantization needs at least one calibration input")
    nodes = [n for n in model.graph.node if n.op_type in op_types and n.name not in excluded]
    ranges = _calibrate_ranges(model, nodes, batches) | dict(overrides)
    with tempfile.TemporaryDirectory(prefix="wildtext-") as directory:
        path = Path(directory, "int8.onnx")
        logging.disable(logging.WARNING)  # it advises steps that torch's exporter has taken
        try:
            quantization.quantize_static(
                deepcopy(model),
                path,
                _SingleBatchReader(batches[0]),
                op_types_to_quantize=list(op_types),
                nodes_to_exclude=list(excluded),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # or sums overflow on x86 processors without VNNI
                extra_options={"TensorQuantOverrides": {k: [v] for k, v in ranges.items()}},
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(path)


def _calibrate_ranges(
    model: onnx.ModelProto, nodes: Collection[onnx.NodeProto], batches: Sequence[_Feeds]
) -> _Overrides:
    """Return the median extremes of each layer. A rare input gives 100 times as much."""
    layers = [node for node in nodes if node.op_type in ("Conv", "Gemm", "Add", "Relu")]
    inner = {name for node in layers for name in node.output}
    convolution_inputs = {node.input[0] for node in layers if node.op_type == "Conv"}
    resized = {node.output[0] for node in nodes if node.op_type == "Resize"}
    names = sorted((inner | convolution_inputs) - resized)
    probed = deepcopy(model)
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = _create_session(probed)
    runs = (session.run(names, feeds) for feeds in batches)
    extremes = np.median([[(np.min(x), np.max(x)) for x in run] for run in runs], axis=0)
    ranges = {
        name: {"rmin": np.array(low, np.float32), "rmax": np.array(high, np.float32)}
        for name, (low, high) in zip(names, extremes, strict=True)
    }
    # A ReLU discards negative inputs, so they need no range.
    return ranges | {n.input[0]: ranges[n.output[0]] for n in layers if n.op_type == "Relu"}


def _feed_pixels_directly(graph: onnx.GraphProto) -> None:
    """Remove normalization and rounding, since pixels already are the first layer's integers.

    They get a fourth channel, as ONNX Runtime's fast convolution needs a multiple of four.
    """
    producers = {output: node for node in graph.node for output in node.output}
    first = next(node for node in graph.node if node.op_type == "Conv")
    pixels, weights = (producers[name].input[0] for name in first.input[:2])

    name = pixels
    while name in producers:
        graph.node.remove(producers[name])
        name = producers[name].input[0]
    graph.node.insert(0, helper.make_node("Transpose", [name], [pixels], perm=[0, 3, 1, 2]))
    graph.input[0].type.tensor_type.shape.dim[3].dim_value = 4

    stored = next(tensor for tensor in graph.initializer if tensor.name == weights)
    padded = np.pad(numpy_helper.to_array(stored), [(0, 0), (0, 1), (0, 0), (0, 0)])
    stored.CopyFrom(numpy_helper.from_array(padded, weights))
    used = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in used]:
        graph.initializer.remove(tensor)
    graph.ClearField("value_info")
