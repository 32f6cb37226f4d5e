"""The classifiers of the Tibetan and Chinese paper: plain networks, and a frozen VGG16."""

import torch
from torch import Tensor, nn

from wildtext.config.classifier import ClassifierArchitecture
from wildtext.modeling.backbone import Backbone

_STAGE_DEPTHS = {
    "5-layer": (1, 1, 1),
    "7-layer": (1, 2, 2),
    "9-layer": (2, 2, 3),
    "11-layer": (2, 3, 4),
}
_STAGE_CHANNELS = (64, 128, 256)
_HIDDEN_FEATURES = 512
_DROPOUT_RATE = 0.6


class PlainClassifier(nn.Module):
    """Three convolutional stages and two linear layers."""

    def __init__(self, architecture: ClassifierArchitecture) -> None:
        super().__init__()
        self.blocks, channels = nn.Sequential(), 3
        for count, width in zip(_STAGE_DEPTHS[architecture.network], _STAGE_CHANNELS, strict=True):
            for _ in range(count):
                convolution = nn.Conv2d(channels, width, 3, padding=1)
                self.blocks += nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm2d(width))
                channels = width
            self.blocks.append(nn.MaxPool2d(2))
        location_count = (architecture.crop_width // 8) * (architecture.crop_height // 8)
        self.hidden = nn.Sequential(
            nn.Flatten(),
            nn.Dropout(_DROPOUT_RATE),
            nn.Linear(location_count * channels, _HIDDEN_FEATURES),
            nn.ReLU(),
            nn.Dropout(_DROPOUT_RATE),
        )
        self.predict = nn.Linear(_HIDDEN_FEATURES, len(architecture.classes))

    def forward(self, crops: Tensor) -> Tensor:
        """Return logits (batch, classes) for uint8 RGB crops (batch, height, width, 3)."""
        return self.predict(self.hidden(self.blocks(crops.permute(0, 3, 1, 2) / 255))).float()


class FrozenVGG16(nn.Module):
    """Frozen ImageNet convolutions, followed by one trainable linear layer."""

    def __init__(self, architecture: ClassifierArchitecture, pretrained: bool) -> None:
        super().__init__()
        self.backbone = Backbone(architecture.with_changes(backbone="vgg16.tv_in1k"), 5, pretrained)
        self.backbone.requires_grad_(False)
        probe = torch.zeros(1, architecture.crop_height, architecture.crop_width, 3)
        self.predict = nn.Linear(self.backbone(probe)[-1].numel(), len(architecture.classes))

    def forward(self, crops: Tensor) -> Tensor:
        return self.predict(self.backbone(crops)[-1].flatten(1)).float()
