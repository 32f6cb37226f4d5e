from itertools import chain

import pytest

from helpers import EXAMPLES, evaluate_result
from wildtext import Pipeline
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY, load_model_config
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.base import pad_image
from wildtext.modeling.serialization.export import save_model
from wildtext.modeling.serialization.weights import load_network

IMAGES = sorted(EXAMPLES.glob("*.jpg"))


def export_quantized(role, directory, inputs):
    config = load_model_config(BUNDLED_MODELS_DIRECTORY / role, role)
    config = config.with_networks(int8=True, pruned=False, rescorer=False)
    weights = load_network(BUNDLED_MODELS_DIRECTORY / role, config).state_dict()
    save_model(weights, config, directory, inputs)
    return set(load_model_config(directory, role).get_onnx_files().values())


def test_save_model_quantizes_both_detector_stages(pipeline, tmp_path):
    images = [pad_image(LazyImage(path).resize(0.4)) for path in IMAGES]
    files = export_quantized("detector", tmp_path, images)
    assert files == {"proposer-int8.onnx", "head-int8.onnx"}
    assert (tmp_path / "head-int8.onnx").stat().st_size < (
        tmp_path / "head.onnx"
    ).stat().st_size / 2
    expected = [region.polygon for region in pipeline(IMAGES[1]).regions]
    assert evaluate_result(expected, Pipeline.load(tmp_path)(IMAGES[1])).f1 == 1


def test_save_model_quantizes_classifier(pipeline, tmp_path):
    detected = pipeline.detection_stage([LazyImage(path) for path in IMAGES])
    crops = [region for image in detected for region in image.crops]
    files = export_quantized("classifier", tmp_path, chain.from_iterable(crops))
    assert files == {"classifier-int8.onnx"}
    actual = Pipeline.load(classifier=tmp_path).classifier(crops)
    for prediction, expected in zip(actual, pipeline.classifier(crops), strict=True):
        assert prediction == (expected.script, pytest.approx(expected.score, abs=0.25))
