"""Inference with torch, for GPUs and for validation during training. Needs the `train` extra."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wildtext.errors import WildtextError
from wildtext.inference.runtimes.batching import CPU_BATCH_POLICY, GPU_BATCH_POLICY, BatchPolicy
from wildtext.modeling.networks import get_graphs


def resolve_device(name: str) -> torch.device:
    """Return the named device. Raises WildtextError for a CUDA device on a machine without one."""
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise WildtextError("torch finds no CUDA GPU on this machine")
    return device


def read_gpu_names() -> list[str]:
    """Return the name of each CUDA GPU. Raises WildtextError if there is none."""
    resolve_device("cuda")
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


class TorchRuntime:
    """A `Runtime` for a network in evaluation mode. On a GPU it uses half precision.

    Args:
        network: On the device that is to run it.
        batch_policy: The default suits that device.
    """

    def __init__(self, network: nn.Module, batch_policy: BatchPolicy | None = None) -> None:
        self._device = next(network.parameters()).device
        self._is_gpu = self._device.type == "cuda"
        self.batch_policy = batch_policy or (GPU_BATCH_POLICY if self._is_gpu else CPU_BATCH_POLICY)
        self._graphs: dict[str, Any] = get_graphs(network)
        if "slim" in self._graphs:
            self._graphs["proposer"] = self._graphs.pop("slim")
        self._lock = threading.Lock()  # `propose_padded` adds hooks to the shared network

    def run_graph(self, name: str, *inputs: np.ndarray | Tensor) -> list[Tensor]:
        return self._run_module(self._graphs[name], *inputs)

    def run_proposer(self, images: np.ndarray, shapes: np.ndarray) -> list[Tensor]:
        if (shapes == images.shape[1:3]).all():
            return self.run_graph("proposer", images)
        return self._run_module(self._graphs["proposer"].propose_padded, images, shapes)

    def find_nonzero(self, mask: Tensor) -> tuple[Tensor, ...]:
        return mask.nonzero(as_tuple=True)

    def to_numpy(self, *outputs: Tensor) -> list[np.ndarray]:
        """Every output becomes float32."""
        packed = torch.cat([output.flatten().float() for output in outputs]).cpu()
        parts = packed.split([output.numel() for output in outputs])
        return [part.view(o.shape).numpy() for part, o in zip(parts, outputs, strict=True)]

    @torch.inference_mode()
    def _run_module(self, run: Callable[..., Any], *inputs: np.ndarray | Tensor) -> list[Tensor]:
        tensors = [torch.as_tensor(value).to(self._device, non_blocking=True) for value in inputs]
        with self._lock, torch.autocast(self._device.type, torch.half, enabled=self._is_gpu):
            outputs = run(*tensors)
        return [outputs] if isinstance(outputs, Tensor) else list(outputs)
