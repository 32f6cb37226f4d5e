"""Loading a model directory as a torch module. Needs the `train` extra."""

from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn

from wildtext.config.detector import AUXILIARY_NETWORKS
from wildtext.config.models import WEIGHTS_FILE_NAME, ModelConfig, load_model_config
from wildtext.errors import WildtextError
from wildtext.modeling.networks import build_network, get_graphs

_MAX_CAUSE_LENGTH = 300


def load_network(directory: Path, config: ModelConfig) -> nn.Module:
    """Build the network of `config` in evaluation mode, with the weights in `directory`.

    `config` may omit stored auxiliary networks. A classifier's classes may differ from the stored
    ones: shared classes keep their weights, and new ones start untrained.
    """
    network, path = build_network(config), directory / WEIGHTS_FILE_NAME
    omitted = set(AUXILIARY_NETWORKS) - get_graphs(network).keys()
    try:
        stored = safetensors.torch.load(path.read_bytes())
        weights = {key: value for key, value in stored.items() if key.split(".")[0] not in omitted}
        if config.kind == "classifier":
            weights |= _remap_classes(network, config.architecture.classes, weights, directory)
        network.load_state_dict(weights)
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH]
        raise WildtextError(f"cannot load {path} into this network: {cause}") from error
    return network.eval()


def _remap_classes(
    network: nn.Module, classes: Sequence[str], weights: dict[str, Tensor], directory: Path
) -> dict[str, Tensor]:
    """Return the output layer's state, with the stored rows of the classes that it shares."""
    stored = load_model_config(directory, "classifier")
    assert stored.kind == "classifier"
    state = network.get_submodule("predict").state_dict(prefix="predict.")
    for key, rows in state.items():
        stored_rows = dict(zip(stored.architecture.classes, weights[key], strict=True))
        for name, row in zip(classes, rows, strict=True):
            row.copy_(stored_rows.get(name, row))
    return state
