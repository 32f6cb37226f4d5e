"""Muon (Jordan et al., 2024), which reaches a given loss in far fewer steps than AdamW.

`torch.optim.Muon` rejects convolution kernels. `timm.optim.Muon` always orthogonalizes in
bfloat16, which on a CPU without bfloat16 instructions takes longer than the rest of the step.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
MOMENTUM = 0.92
MIN_MATRIX_SIDE = 32
ADAMW_UPDATE_RMS = 0.2


def is_muon_parameter(parameter: nn.Parameter) -> bool:
    """Biases, norms, depthwise kernels and narrow output layers train better with AdamW."""
    return parameter.ndim > 1 and min(len(parameter), parameter[0].numel()) >= MIN_MATRIX_SIDE


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalized updates, in the precision of the active autocast.

    Updates are scaled to the RMS of AdamW's, so that the two optimizers share a learning rate.
    """

    def __init__(self, parameters: ParamsT, lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # One batched orthogonalization per shape saves GPU kernel launches.
            parameters_by_shape = defaultdict(list)
            for parameter in group["params"]:
                parameters_by_shape[parameter.shape].append(parameter)
            for parameters in parameters_by_shape.values():
                updates = orthogonalize(torch.stack([self._update_momentum(p) for p in parameters]))
                step_size = group["lr"] * ADAMW_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
                for parameter, update in zip(parameters, updates, strict=True):
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(update.reshape(parameter.shape), alpha=step_size)

    def _update_momentum(self, parameter: Tensor) -> Tensor:
        """Return the Nesterov update as a matrix (outputs, inputs)."""
        state, gradient = self.state[parameter], parameter.grad
        assert gradient is not None
        if not state:
            state["momentum"] = torch.zeros_like(parameter)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix (count, rows, columns) close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
    return matrices
