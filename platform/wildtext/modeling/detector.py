"""Polygon Faster R-CNN: a proposal network and an RoI head, both of which regress ribbons."""

from torch import nn

from wildtext.config.detector import DetectorArchitecture
from wildtext.modeling.backbone import Backbone
from wildtext.modeling.pruned import PrunedProposalNetwork
from wildtext.modeling.rescorer import Rescorer
from wildtext.modeling.roi_head import RoIHead
from wildtext.modeling.rpn import ProposalNetwork


class PolygonFRCNN(nn.Module):
    """Holds the networks. It has no `forward`, as training and inference connect them differently.

    Attributes:
        proposer: The proposal network, which includes the backbone.
        head: The RoI head.
        slim: The pruned proposal network, if the architecture has one.
        checker: The rescorer, if the architecture has one.
    """

    def __init__(self, architecture: DetectorArchitecture, pretrained: bool = False) -> None:
        super().__init__()
        channels, pairs = architecture.channels, architecture.pairs
        backbone = Backbone(architecture, levels=4, pretrained=pretrained)
        self.proposer = ProposalNetwork(backbone, channels, pairs, architecture.conv_rank)
        self.head = RoIHead(backbone.channels[0] + channels, pairs, architecture.head_channels)
        self.slim = PrunedProposalNetwork(self.proposer) if architecture.pruned else None
        self.checker = Rescorer() if architecture.rescorer else None
