import numpy as np
import onnx

from helpers import EXAMPLES
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY
from wildtext.imaging.lazy_image import LazyImage
from wildtext.modeling.serialization.quantization import quantize_proposer


def quantize_weights(*images):
    model = onnx.load(BUNDLED_MODELS_DIRECTORY / "detector/proposer.onnx")
    return quantize_proposer(model, (116, 58), images).graph.initializer


def test_calibration_ignores_one_outlier_image():
    typical = LazyImage(EXAMPLES / "shopfront.jpg").get_pixels()[:128, :128]
    outlier = np.random.default_rng(0).integers(0, 2, typical.shape, np.uint8) * 255
    assert (
        quantize_weights(outlier, typical, typical)
        == quantize_weights(typical)
        != quantize_weights(outlier)
    )
