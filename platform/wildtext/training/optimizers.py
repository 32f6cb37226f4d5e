"""The optimizers that a recipe can name."""

from collections import defaultdict
from typing import Any

from torch import nn, optim

from wildtext.config.trainer import TrainerConfig
from wildtext.training.muon import Muon, is_muon_parameter

SGD_MOMENTUM = 0.9


def build_optimizers(module: nn.Module, config: TrainerConfig) -> list[optim.Optimizer]:
    """Return optimizers that together cover each trainable parameter of `module` once."""
    trainable = {name: p for name, p in module.named_parameters() if p.requires_grad}
    rate, decay = config.learning_rate, config.weight_decay

    def group_parameters(parameters: dict[str, nn.Parameter]) -> list[dict[str, Any]]:
        by_factor = defaultdict(list)
        for name, parameter in parameters.items():
            by_factor[config.backbone_rate_factor if ".backbone." in name else 1].append(parameter)
        return [{"params": group, "rate_factor": factor} for factor, group in by_factor.items()]

    if config.optimizer == "sgd":
        groups = group_parameters(trainable)
        return [optim.SGD(groups, rate, SGD_MOMENTUM, weight_decay=decay, fused=True)]
    if config.optimizer == "adam":
        return [optim.AdamW(group_parameters(trainable), rate, weight_decay=decay, fused=True)]
    matrices = {name: p for name, p in trainable.items() if is_muon_parameter(p)}
    others = {name: p for name, p in trainable.items() if name not in matrices}
    adamw = optim.AdamW(group_parameters(others), rate, weight_decay=0, fused=True)
    return [Muon(group_parameters(matrices), rate, decay), adamw] if matrices else [adamw]


def set_learning_rate(optimizer: optim.Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate * group["rate_factor"]
