import pytest
import torch

from wildtext.config.base import BackboneArchitecture
from wildtext.config.detector import LARGE_ARCHITECTURE, SMALL_ARCHITECTURE
from wildtext.modeling.backbone import resolve_pixel_normalization
from wildtext.modeling.detector import PolygonFRCNN


@pytest.mark.parametrize("architecture", [SMALL_ARCHITECTURE, LARGE_ARCHITECTURE])
@torch.no_grad()
def test_refine_dense_matches_forward(architecture):
    torch.manual_seed(0)
    network = PolygonFRCNN(architecture).eval()
    output = network.proposer(torch.randint(256, (2, 64, 128, 3), dtype=torch.uint8))
    assert output.ribbons.shape == (2, 128 + 32 + 8 + 2, 2, 5, 2)
    proposals = output.ribbons[:, ::60]
    image_index = torch.arange(2).repeat_interleave(3)
    expected = network.head(output.fine, output.coarse, proposals.flatten(0, 1), image_index)
    actual = network.head.refine_dense(output.fine, output.coarse, proposals)
    torch.testing.assert_close([part.flatten(0, 1) for part in actual], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("backbone", "stored", "expected"),
    [
        ("tf_mobilenetv3_small_100.in1k", None, (127.5, 127.5)),
        ("resnet18", None, (114.5, 57.6)),
        ("tf_mobilenetv3_small_100.in1k", (116, 58), (116, 58)),
    ],
)
def test_pixel_normalization_comes_from_timm_unless_stored(backbone, stored, expected):
    architecture = BackboneArchitecture(backbone=backbone, pixel_normalization=stored)
    assert resolve_pixel_normalization(architecture) == expected
