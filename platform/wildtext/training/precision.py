"""Mixed precision, on the devices where it is faster."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def create_autocast(device: torch.device) -> torch.autocast:
    """Return a context that uses bfloat16 where the hardware supports it, and float32 elsewhere."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16, enabled=is_native)
    is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=is_native)


def patch_depthwise_convolutions(module: nn.Module) -> None:
    """Route the depthwise convolutions of `module` around oneDNN's slow CPU gradients.

    oneDNN has a fast bfloat16 gradient only for a 3x3 kernel at stride 1, and the others would take
    half of each step, so they run in float32. A feature map shorter than the kernel is slow in any
    precision unless it is padded beforehand.
    """
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.forward = partial(_run_depthwise, layer)  # type: ignore[method-assign]


def _run_depthwise(layer: nn.Conv2d, features: Tensor) -> Tensor:
    if (layer.stride, layer.kernel_size) == ((1, 1), (3, 3)) and features.shape[2] >= 3:
        return nn.Conv2d.forward(layer, features)
    with torch.autocast("cpu", enabled=False):
        if features.shape[2] >= layer.kernel_size[0] or isinstance(layer.padding, str):
            return nn.Conv2d.forward(layer, features.float()).to(features.dtype)
        padding_y, padding_x = layer.padding
        padded = F.pad(features.float(), (padding_x, padding_x, padding_y, padding_y))
        arguments = layer.stride, 0, layer.dilation, layer.groups
        return F.conv2d(padded, layer.weight, layer.bias, *arguments).to(features.dtype)
