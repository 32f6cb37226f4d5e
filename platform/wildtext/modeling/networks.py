"""The table of model kinds: how each network is built, and the inputs of its graphs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from wildtext.config.classifier import ClassifierArchitecture
from wildtext.config.detector import RESCORER_CROP_HEIGHT, RESCORER_CROP_WIDTH
from wildtext.config.models import ModelConfig
from wildtext.modeling.baselines.classifiers import FrozenVGG16, PlainClassifier
from wildtext.modeling.baselines.frcnn import BaselineFRCNN
from wildtext.modeling.classifier import ScriptClassifier
from wildtext.modeling.detector import PolygonFRCNN

_EXAMPLE_PROPOSAL_COUNT = 7


class ExampleInput(NamedTuple):
    tensor: Tensor
    dynamic_dimensions: tuple[int, ...]


GraphInputs = dict[str, list[ExampleInput]]


class NetworkSpec(NamedTuple):
    build: Callable[[Any, bool], nn.Module]
    """Takes the architecture, and whether to load pretrained backbone weights."""
    make_example_inputs: Callable[[Any, Any], GraphInputs]
    """Takes the network and its architecture."""


def build_network(config: ModelConfig, pretrained: bool = False) -> nn.Module:
    """Return an untrained network, with ImageNet weights in its backbone if `pretrained`."""
    return NETWORK_SPECS[config.kind].build(config.architecture, pretrained)


def get_graphs(network: nn.Module) -> dict[str, nn.Module]:
    """Return the modules that a runtime calls separately, by name."""
    children = dict(network.named_children())
    return children if "proposer" in children else {"classifier": network}


def _build_classifier(architecture: ClassifierArchitecture, pretrained: bool) -> nn.Module:
    match architecture.network:
        case "compact":
            return ScriptClassifier(architecture, pretrained)
        case "frozen-vgg16":
            return FrozenVGG16(architecture, pretrained)
        case _:
            return PlainClassifier(architecture)


def _make_image_input() -> ExampleInput:
    return ExampleInput(torch.zeros(1, 256, 384, 3, dtype=torch.uint8), (1, 2))


def _make_crop_input(height: int, width: int) -> ExampleInput:
    return ExampleInput(torch.zeros(2, height, width, 3, dtype=torch.uint8), (0,))


def _make_classifier_inputs(_: nn.Module, architecture: ClassifierArchitecture) -> GraphInputs:
    return {"classifier": [_make_crop_input(architecture.crop_height, architecture.crop_width)]}


def _make_baseline_inputs(network: BaselineFRCNN, _: object) -> GraphInputs:
    image = _make_image_input()
    output = network.proposer(image.tensor)
    features = ExampleInput(output.features.contiguous(), (0, 1))
    boxes = ExampleInput(output.boxes[:_EXAMPLE_PROPOSAL_COUNT].clone(), (0,))
    return {"proposer": [image], "head": [features, boxes]}


def _make_detector_inputs(network: PolygonFRCNN, _: object) -> GraphInputs:
    image = _make_image_input()
    output = network.proposer(image.tensor)
    return {
        "proposer": [image],
        "slim": [image],
        "checker": [_make_crop_input(RESCORER_CROP_HEIGHT, RESCORER_CROP_WIDTH)],
        "head": [
            ExampleInput(output.fine.contiguous(), (1, 2)),
            ExampleInput(output.coarse.contiguous(), (1, 2)),
            ExampleInput(output.ribbons[0, :_EXAMPLE_PROPOSAL_COUNT].contiguous(), (0,)),
            ExampleInput(torch.zeros(_EXAMPLE_PROPOSAL_COUNT, dtype=torch.int64), (0,)),
        ],
    }


NETWORK_SPECS = {
    "detector": NetworkSpec(PolygonFRCNN, _make_detector_inputs),
    "polygon-frcnn": NetworkSpec(BaselineFRCNN, _make_baseline_inputs),
    "classifier": NetworkSpec(_build_classifier, _make_classifier_inputs),
}
