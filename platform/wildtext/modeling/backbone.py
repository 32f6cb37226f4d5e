"""The timm feature extractor of every network."""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import timm
import torch
from timm.models._efficientnet_builder import decode_arch_def
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from wildtext.config.base import BackboneArchitecture
from wildtext.errors import WildtextError
from wildtext.structures.images import MEAN_PIXEL_VALUE, PIXEL_STD

_PROBE_SIDE_PX = 128
_CONTRAST_EPSILON = 8
_NARROW_MOBILENET_STAGES = (
    "cn_r1_k3_s2_e1_c32 cn_r1_k1_s1_e1_c32",
    "cn_r1_k3_s2_e1_c96 cn_r1_k1_s1_e1_c64",
    "uir_r1_a5_k5_s2_e3_c96 uir_r3_a0_k3_s1_e1.5_c96 uir_r1_a0_k3_s1_e2_c96 uir_r1_a3_k0_s1_e3_c96",
    "uir_r1_a3_k3_s2_e3.67_c128 uir_r1_a5_k5_s1_e2_c128 uir_r1_a0_k5_s1_e2_c128 "
    "uir_r1_a0_k5_s1_e1.5_c128 uir_r2_a0_k3_s1_e2_c128",
)


def _build_narrow_mobilenet(levels: int, pretrained: bool, **options: Any) -> nn.Module:
    """MobileNetV4-small with a 16-channel stem and lower expansion ratios. It is not pretrained."""
    blocks = decode_arch_def([stage.split() for stage in _NARROW_MOBILENET_STAGES])
    return MobileNetV3Features(blocks, tuple(range(1, levels + 1)), stem_size=16, **options)


def _build_short_convnext(levels: int, pretrained: bool, **options: Any) -> nn.Module:
    """ConvNeXt-T with only the first of the three blocks of its last stage."""
    name, indices = "convnext_tiny.in12k_ft_in1k", tuple(range(levels))
    body: Any = timm.create_model(
        name, pretrained=pretrained, features_only=True, out_indices=indices, **options
    )
    if levels == 4:
        del body.stages_3.blocks[1:]
    return body


def _build_timm_backbone(name: str, levels: int, pretrained: bool, **options: Any) -> nn.Module:
    body: Any = timm.create_model(
        name, pretrained=pretrained, features_only=True, out_indices=range(1, levels + 1), **options
    )
    if name.startswith("mobilenet"):
        # These run every stage whatever is requested, and the last one only widens the features
        # for ImageNet's 1,000 classes.
        stage_count = min(body.feature_info[levels]["stage"], len(body.blocks) - 1)
        for index in range(stage_count, len(body.blocks)):
            body.blocks[index] = nn.Identity()
    return body


CUSTOM_BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "mobilenetv4_narrow": _build_narrow_mobilenet,
    "convnext_tiny_short": _build_short_convnext,
}


def resolve_pixel_normalization(architecture: BackboneArchitecture) -> tuple[float, float]:
    """Return the pixel mean and standard deviation from 0 to 255: the stored ones, or timm's.

    timm's are averaged over the channels, so that a quantized graph can take raw pixels.
    """
    if architecture.pixel_normalization is not None:
        return architecture.pixel_normalization
    config = timm.get_pretrained_cfg(architecture.backbone)
    if config is None:
        return MEAN_PIXEL_VALUE, PIXEL_STD
    return round(255 * fmean(config.mean), 1), round(255 * fmean(config.std), 1)


def normalize_contrast(crops: Tensor) -> Tensor:
    """Stretch each crop (batch, height, width, 3) to ImageNet's mean and standard deviation."""
    rows = crops.float().flatten(2)  # broadcasting over rows is faster than over pixels
    rows = rows - rows.mean(1).unflatten(1, (-1, 3)).mean(1).repeat(1, crops.shape[2])[:, None]
    std = rows.square().mean((1, 2), keepdim=True).sqrt()
    return (MEAN_PIXEL_VALUE + rows * (PIXEL_STD / (std + _CONTRAST_EPSILON))).reshape(crops.shape)


class Backbone(nn.Module):
    """Maps uint8 RGB images (batch, height, width, 3) to feature maps, from stride 4 up.

    Args:
        architecture: Names the model and its normalization.
        levels: The number of feature maps.
        pretrained: Download and load timm's weights.

    Attributes:
        channels: The number of channels of each feature map.
        size_deficit: Cells by which unpadded convolutions shrink each side of the last map.
    """

    def __init__(self, architecture: BackboneArchitecture, levels: int, pretrained: bool) -> None:
        super().__init__()
        name, drop_path_rate = architecture.backbone, architecture.drop_path_rate
        build_body = CUSTOM_BACKBONES.get(name, partial(_build_timm_backbone, name))
        options = {"drop_path_rate": drop_path_rate} if drop_path_rate else {}
        try:
            self.body = build_body(levels, pretrained, **options)
        except Exception as error:  # an unknown name, or any failure of a download
            raise WildtextError(f"timm cannot create the backbone {name}: {error}") from error
        self._mean, self._std = resolve_pixel_normalization(architecture)
        with torch.no_grad():
            maps = self.body.eval()(torch.zeros(1, 3, _PROBE_SIDE_PX, _PROBE_SIDE_PX))
        self.channels = [features.shape[1] for features in maps]
        self.size_deficit = _PROBE_SIDE_PX // 2 ** (levels + 1) - maps[-1].shape[-1]
        self.train()

    def freeze_stages(self, count: int) -> None:
        """Stop training the parameters that the first `count` feature maps depend on."""
        if not count:
            return
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        probe = parameters[0].new_zeros(1, 3, _PROBE_SIDE_PX, _PROBE_SIDE_PX)
        output = self.body.eval()(probe)[count - 1].sum()
        gradients = torch.autograd.grad(output, parameters, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(gradient is None)
        self.train(self.training)

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body(((images.float() - self._mean) / self._std).permute(0, 3, 1, 2))
