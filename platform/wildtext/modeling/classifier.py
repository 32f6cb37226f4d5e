"""The script classifier."""

import torch
from torch import Tensor, nn

from wildtext.config.classifier import ClassifierArchitecture
from wildtext.modeling.backbone import Backbone, normalize_contrast
from wildtext.modeling.layers import build_conv_norm_relu

_HIDDEN_CHANNELS = 256


class ScriptClassifier(nn.Module):
    """Pools patch features by mean and maximum, so that one distinctive letter can decide."""

    def __init__(self, architecture: ClassifierArchitecture, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(architecture, 3 if architecture.stride == 16 else 4, pretrained)
        self.patches = build_conv_norm_relu(self.backbone.channels[-1], _HIDDEN_CHANNELS, 1)
        self.predict = nn.Linear(2 * _HIDDEN_CHANNELS, len(architecture.classes))

    def forward(self, crops: Tensor) -> Tensor:
        """Return logits (batch, classes) for uint8 RGB crops (batch, height, width, 3)."""
        patches = self.patches(self.backbone(normalize_contrast(crops))[-1])
        return self.predict(torch.cat([patches.mean((2, 3)), patches.amax((2, 3))], 1)).float()
