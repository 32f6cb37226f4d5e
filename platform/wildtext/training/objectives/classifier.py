"""The classifier's training objective."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wildtext.modeling.layers import to_module_device
from wildtext.structures.scripts import NON_TEXT


class ClassifierObjective(nn.Module):
    """Cross-entropy under a model of label noise.

    Hard negatives are mined wherever the ground truth has no word, and ground truth omits words.
    Modeling that keeps the network from learning that such words are not text.

    Args:
        network: Maps crops to logits.
        classes: The names of the network's outputs.
        label_smoothing: As in `torch.nn.functional.cross_entropy`.
        label_noise: The expected fraction of text crops that are labeled non-text.
        absent_classes: Classes without examples. They are left out of the softmax, which would
            otherwise train the network never to predict them.
    """

    present_indices: Tensor
    present_ranks: Tensor
    """Each class's index among the present classes."""
    log_transition: Tensor
    """The log-probability (true class, label) of each label."""

    def __init__(
        self,
        network: nn.Module,
        classes: Sequence[str],
        label_smoothing: float,
        label_noise: float,
        absent_classes: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.network, self._label_smoothing = network, label_smoothing
        is_present = torch.tensor([name not in absent_classes for name in classes])
        self.register_buffer("present_indices", is_present.nonzero()[:, 0], persistent=False)
        self.register_buffer("present_ranks", is_present.cumsum(0) - 1, persistent=False)
        classes = [name for name in classes if name not in absent_classes]
        transition = torch.eye(len(classes))
        if NON_TEXT in classes:
            transition *= 1 - label_noise
            transition[:, classes.index(NON_TEXT)] += label_noise
        self.register_buffer("log_transition", transition.log(), persistent=False)

    def forward(self, batch: tuple[np.ndarray, np.ndarray]) -> dict[str, Tensor]:
        """Return the loss of RGB crops (count, height, width, 3) and class indices (count,)."""
        crops, labels = (to_module_device(self, array) for array in batch)
        logits, labels = self.network(crops)[:, self.present_indices], self.present_ranks[labels]
        label_logits = (logits[:, :, None] + self.log_transition).logsumexp(1)
        loss = F.cross_entropy(label_logits, labels, label_smoothing=self._label_smoothing)
        return {"script": loss}
