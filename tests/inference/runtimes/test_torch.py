from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from torch.overrides import TorchFunctionMode

from helpers import EXAMPLES, evaluate_result, render_page
from wildtext import Pipeline
from wildtext.config.detector import Quality
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY, load_model_config
from wildtext.evaluation.detection import ImageEvaluation, evaluate_detections, to_annotations
from wildtext.inference.detection.passes import BasePass, FilterPass
from wildtext.inference.loader import build_classifier, build_detector
from wildtext.inference.runtimes.batching import GPU_BATCH_POLICY
from wildtext.inference.runtimes.onnx import OnnxRuntime
from wildtext.inference.runtimes.torch import TorchRuntime
from wildtext.modeling.networks import get_graphs
from wildtext.modeling.serialization.weights import load_network

IMAGES = sorted(EXAMPLES.glob("*.jpg"))
HOST_READS = "cpu", "nonzero", "item", "tolist", "__bool__", "__int__", "__float__", "__index__"


class CallCounter(TorchFunctionMode):
    """Counts torch calls by name, and the calls of the networks that it has hooked."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.counts[function.__name__] += 1
        return function(*args, **kwargs or {})

    def hook_network(self, network):
        for graph in get_graphs(network).values():
            entry = getattr(graph, "backbone", graph)
            entry.register_forward_pre_hook(lambda *_: self.counts.update(["network"]))


def load_torch_model(role, quality, batch_policy, counter):
    directory = BUNDLED_MODELS_DIRECTORY / role
    config = load_model_config(directory, role)
    network = load_network(directory, config.for_quality(quality))
    if counter:
        counter.hook_network(network)
    return TorchRuntime(network, batch_policy), config


def load_torch_pipeline(quality=Quality.balanced, batch_policy=None, counter=None):
    options = quality, batch_policy, counter
    detector = build_detector(*load_torch_model("detector", *options), quality)
    return Pipeline(detector, build_classifier(*load_torch_model("classifier", *options)))


def make_mixed_photos(count):
    """Return parts of the example photos, from 200 to 1,600 pixels and 1:2 to 2:1."""
    rng, photos = np.random.default_rng(0), []
    for index in range(count):
        photo = Image.open(IMAGES[index % len(IMAGES)])
        aspect = 2 ** rng.uniform(-1, 1)
        size = np.array([aspect, 1]) * min(photo.width / aspect, photo.height)
        start = rng.random(2) * (photo.size - size).clip(min=0)
        resized = size * 200 * 8 ** rng.random() / size.max()
        photos.append(photo.crop((*start, *start + size)).resize(resized.astype(int).tolist()))
    return photos


@pytest.fixture(scope="module")
def torch_pipeline():
    return load_torch_pipeline()


def test_torch_runtime_matches_float_onnx():
    expected = Pipeline.load(quality="best")(EXAMPLES / "badge.jpg").regions
    actual = load_torch_pipeline(Quality.best)(EXAMPLES / "badge.jpg").regions
    assert len(expected) == 3
    for first, second in zip(actual, expected, strict=True):
        np.testing.assert_allclose(first.polygon, second.polygon, atol=0.11)
        assert (first.script, first.score) == (second.script, pytest.approx(second.score, abs=1e-3))


def test_torch_runtime_matches_quantized_onnx(pipeline, torch_pipeline):
    for path in IMAGES:
        expected = [region.polygon for region in torch_pipeline(path).regions]
        assert evaluate_result(expected, pipeline(path)).f1 == 1


def test_padded_batches_match_single_images_in_all_passes(torch_pipeline):
    page, _ = render_page((2400, 700), 11, row_count=3, column_count=8)
    images = [*IMAGES, page, page.crop((0, 0, 2400, 260)), Image.new("RGB", (3, 2))]
    results = load_torch_pipeline(batch_policy=GPU_BATCH_POLICY).batch(images)
    assert all(result.regions for result in results[:-1])
    for result, image in zip(results, images, strict=True):
        for actual, expected in zip(
            *(
                sorted(r.regions, key=lambda x: x.reading_order)
                for r in (result, torch_pipeline(image))
            ),
            strict=True,
        ):
            np.testing.assert_allclose(actual.polygon, expected.polygon, atol=0.11)
            assert actual.score == pytest.approx(expected.score, abs=2e-3)


def test_batch_of_64_photos_takes_few_calls_and_matches_float_onnx(pipeline):
    def keep_base_pass(pipeline, **changes):
        passes = BasePass(), FilterPass()
        detector = replace(pipeline.detector, scene_passes=passes, page_passes=passes, **changes)
        return replace(pipeline, detector=detector)

    photos, counter = make_mixed_photos(64), CallCounter()
    batched = keep_base_pass(load_torch_pipeline(batch_policy=GPU_BATCH_POLICY, counter=counter))
    with counter:
        results = batched.batch(photos)
    assert 4 <= counter.counts["network"] <= 16
    assert 4 <= sum(counter.counts[name] for name in HOST_READS) <= 24

    files = {"proposer": "proposer.onnx", "head": "head.onnx"}
    runtime = OnnxRuntime(BUNDLED_MODELS_DIRECTORY / "detector", files, threads=1)
    # The bundled classifier has only a quantized ONNX graph.
    reference = replace(
        keep_base_pass(pipeline, runtime=runtime), classifier=load_torch_pipeline().classifier
    )
    pairs = zip(reference.batch(photos), results, strict=True)
    images = [
        ImageEvaluation(to_annotations(a.regions), to_annotations(b.regions)) for a, b in pairs
    ]
    assert sum(len(result.regions) for result in results) > 100
    assert evaluate_detections(images).f1 >= 0.99
