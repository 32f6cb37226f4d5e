import timm.optim
import torch
from torch import nn

from wildtext.training.muon import MOMENTUM, Muon

SHAPES = [(48, 32, 3, 3), (48, 32, 3, 3), (96, 40)]


def take_steps(optimizer_type, **options):
    torch.manual_seed(0)
    parameters = [nn.Parameter(torch.zeros(shape)) for shape in SHAPES]
    optimizer = optimizer_type(parameters, lr=0.01, weight_decay=0.5, **options)
    for _ in range(3):
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()
    return parameters


def test_muon_matches_timm():
    options = {"momentum": MOMENTUM, "nesterov": True, "ns_coefficients": "original"}
    pairs = zip(take_steps(Muon), take_steps(timm.optim.Muon, **options), strict=True)
    for actual, expected in pairs:
        assert (actual - expected).norm() < 0.03 * expected.norm()  # timm's rounds to bfloat16
