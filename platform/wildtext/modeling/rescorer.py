"""The rescorer's network."""

import math
from typing import Any

from torch import Tensor, nn

from wildtext.config.base import BackboneArchitecture
from wildtext.config.detector import RESCORER_CROP_HEIGHT, RESCORER_CROP_WIDTH
from wildtext.modeling.backbone import Backbone, normalize_contrast
from wildtext.modeling.layers import build_conv_norm_relu
from wildtext.structures.images import MEAN_PIXEL_VALUE, PIXEL_STD

_BACKBONE = BackboneArchitecture(
    backbone="mobilenetv4_conv_small", pixel_normalization=(MEAN_PIXEL_VALUE, PIXEL_STD)
)
"""That of the bundled classifier, whose weights initialize it."""
_LAST_STAGE_BLOCK_COUNT = 3
"""The last stage has six blocks, which hold two thirds of the weights."""
_LOCATION_COUNT = math.ceil(RESCORER_CROP_HEIGHT / 32) * math.ceil(RESCORER_CROP_WIDTH / 32)


class Rescorer(nn.Module):
    """Predicts from pixels how well a ribbon fits one word or line."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(_BACKBONE, levels=4, pretrained=False)
        body: Any = self.backbone.body
        del body.blocks[3][_LAST_STAGE_BLOCK_COUNT:]
        self.predict = nn.Sequential(
            build_conv_norm_relu(self.backbone.channels[-1], 64, 1),
            nn.Flatten(),
            nn.Linear(64 * _LOCATION_COUNT, 128),
            nn.ReLU(inplace=True),
            nn.Linear(128, 1),
        )

    def load_backbone_weights(self, backbone: nn.Module) -> None:
        """Initialize the truncated backbone from a complete one that was trained on text."""
        weights = backbone.state_dict()
        self.backbone.load_state_dict({name: weights[name] for name in self.backbone.state_dict()})

    def get_early_layers(self) -> list[nn.Module]:
        """Return the layers to freeze. They detect only strokes, and cost a third of a step."""
        body: Any = self.backbone.body
        return [body.conv_stem, body.bn1, body.blocks[0]]

    def forward(self, crops: Tensor) -> Tensor:
        """Return logits (count,) for crops from `extract_rescorer_crop`."""
        return self.predict(self.backbone(normalize_contrast(crops))[-1]).flatten().float()
