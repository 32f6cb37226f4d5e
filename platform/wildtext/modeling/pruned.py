"""The structure of the pruned proposal network: its narrowed and its factorized layers."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from wildtext.modeling.rpn import ProposalNetwork

PRUNED_BACKBONE = "mobilenetv4_conv_small"
# Stored models depend on these sizes, which are multiples of the 16 that processors compute in.
# The widths are the stem's, and those of two stages of six blocks.
_WIDTHS = 16, *(192, 144, 144, 144, 192, 288), *(352, 256, 256, 192, 256, 256)
_RANKS = {"backbone.body.blocks.1.0.conv": 32, "merge.0.0": 32, "towers.0.0": 32, "towers.0.3": 16}
_RANKS |= {"towers.1.0": 48, "towers.1.3": 16}


class FoldedProposalNetwork(ProposalNetwork):
    """The same function as `source` at inference, with no batch norm and no shared layer."""

    def __init__(self, source: ProposalNetwork) -> None:
        super().__init__(deepcopy(source.backbone), source.channels, source.pairs)
        self.to(next(source.parameters()).device).eval().load_state_dict(source.state_dict())
        self.towers = nn.ModuleList(
            deepcopy(nn.Sequential(self.tower, norm, nn.ReLU(inplace=True), self.predict))
            for norm in self.tower_norms
        )
        del self.tower, self.tower_norms, self.predict
        for parent in list(self.modules()):
            for (first, layer), (second, norm) in pairwise(list(parent.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, first, fuse_conv_bn_eval(layer, norm))
                    setattr(parent, second, getattr(norm, "act", nn.Identity()))  # timm's has one

    def _predict_level(self, index: int, level: Tensor) -> Tensor:
        return self.towers[index](level)

    def get_layer_chains(self) -> Iterator[list[nn.Conv2d]]:
        """A convolution, any depthwise one after it, and the only one that reads their channels."""
        body: Any = self.backbone.body
        yield [body.conv_stem, body.blocks[0][0].conv]
        for block in *body.blocks[2], *body.blocks[3]:
            parts = block.pw_exp, block.dw_mid, block.pw_proj
            yield [part.conv for part in parts if not isinstance(part, nn.Identity)]


class PrunedProposalNetwork(FoldedProposalNetwork):
    """Pruned where the bundled model's outputs change least for the time saved.

    The weights mean nothing until they are fitted or loaded.
    """

    def __init__(self, source: ProposalNetwork) -> None:
        super().__init__(source)
        for chain, width in zip(self.get_layer_chains(), _WIDTHS, strict=True):
            _narrow_chain(chain, width)
        for name, rank in _RANKS.items():
            self.set_submodule(name, FactorizedConv2d(self.get_submodule(name), rank))


class FactorizedConv2d(nn.Module):
    """In place of a 3x3 convolution: a 3x1 to `rank` channels, and a 1x3 from them."""

    def __init__(self, convolution: Any, rank: int) -> None:
        super().__init__()
        down, across = convolution.stride
        self.down = nn.Conv2d(convolution.in_channels, rank, (3, 1), (down, 1), (1, 0), bias=False)
        self.across = nn.Conv2d(rank, convolution.out_channels, (1, 3), (1, across), (0, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.across(self.down(features))


def _narrow_chain(chain: list[nn.Conv2d], width: int) -> None:
    *producers, consumer = chain
    for layer in producers:
        assert layer.bias is not None
        layer.weight, layer.bias = (
            nn.Parameter(p[:width].clone()) for p in (layer.weight, layer.bias)
        )
        layer.out_channels = width
        if layer.groups > 1:
            layer.in_channels = layer.groups = width
    consumer.weight, consumer.in_channels = nn.Parameter(consumer.weight[:, :width].clone()), width
