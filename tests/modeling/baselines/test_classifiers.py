import numpy as np
import pytest
import torch
from torch import nn

from wildtext.config.models import ClassifierConfig
from wildtext.config.recipes import load_recipe
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.loader import load_classifier
from wildtext.modeling.networks import build_network
from wildtext.modeling.serialization.export import save_model


def make_config(network):
    architecture = load_recipe(f"classifier-{network}").architecture
    classes = ("tibetan", "chinese", "non_text")
    return ClassifierConfig(architecture=architecture.with_changes(classes=classes))


@pytest.mark.parametrize("depth", [5, 7, 9, 11])
def test_plain_classifier_has_named_depth(depth):
    network = build_network(make_config(f"{depth}-layer"))
    assert sum(isinstance(layer, nn.Conv2d | nn.Linear) for layer in network.modules()) == depth
    assert network(torch.zeros(2, 60, 180, 3, dtype=torch.uint8)).shape == (2, 3)


def test_frozen_vgg16_trains_only_last_layer():
    network = build_network(make_config("frozen-vgg16"))
    trainable = [name for name, weight in network.named_parameters() if weight.requires_grad]
    assert trainable == ["predict.weight", "predict.bias"]


def test_exported_baseline_takes_one_crop_per_line(tmp_path):
    save_model(build_network(make_config("5-layer")).state_dict(), make_config("5-layer"), tmp_path)
    classifier = load_classifier(tmp_path)
    line = np.array([[[[0, 0], [900, 0]], [[0, 30], [900, 30]]]], float)
    crops = classifier.extract_crops(LazyImage(np.zeros((30, 900, 3), np.uint8)), line)
    assert crops[0].shape == (1, 60, 180, 3)
    assert classifier(crops)[0].script in ("tibetan", "chinese", "non_text")
