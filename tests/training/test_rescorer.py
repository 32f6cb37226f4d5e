import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import render_page
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY, load_model_config
from wildtext.geometry import ribbons
from wildtext.inference.detection.rescorer_crops import extract_rescorer_crop
from wildtext.inference.detection.rescoring import rescore_detections
from wildtext.inference.loader import load_detector
from wildtext.modeling.rescorer import Rescorer
from wildtext.modeling.serialization.weights import load_network
from wildtext.structures.detections import Detections
from wildtext.training.data.detector_transforms import DetectionSample
from wildtext.training.data.targets import collate_samples
from wildtext.training.objectives.rescorer import RescorerObjective

PAGE, BOXES = render_page((704, 256), 36, row_count=2, column_count=3)
PIXELS, WORDS = np.asarray(PAGE), ribbons.from_polygons(BOXES).astype(np.float32)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return load_network(
        BUNDLED_MODELS_DIRECTORY / "detector",
        load_model_config(BUNDLED_MODELS_DIRECTORY / "detector", "detector"),
    )


@given(st.integers(20, 900), st.integers(20, 60))
def test_rescorer_crop_has_fixed_margins(length, height):
    pixels = np.zeros((200, 1100, 3), np.uint8)
    pixels[70 : 70 + height, 80 : 80 + length] = 255
    word = ribbons.from_box((80, 70, 80 + length, 70 + height), 5)
    rows, columns = np.nonzero(extract_rescorer_crop(pixels, word)[..., 0] > 127)
    edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose(edges, (26.7, 8, 133.3, 40), atol=1)


def test_bundled_rescorer_ranks_word_over_fragment_over_blank():
    wrong = ribbons.slice_ribbon(WORDS[0], 0, 0.35), WORDS[0] + [0, 150]
    detections = Detections(np.stack([WORDS[0], WORDS[0] + 0.5, *wrong]), np.full(4, 0.5))
    runtime = load_detector(None, quality="best").runtime
    word, part, blank = rescore_detections(
        runtime, detections.scale_coordinates(3), PIXELS, np.array([3, 3])
    ).scores
    assert word > part + 0.1
    assert part > 0.1 > blank


def test_rescorer_objective_decreases(network):
    network.checker = Rescorer()
    objective, views = (
        RescorerObjective(network),
        collate_samples([DetectionSample(PIXELS, WORDS, [])] * 2),
    )
    optimizer, history = torch.optim.Adam(objective.parameters(), 1e-3), []
    for _ in range(8):
        torch.manual_seed(1)
        optimizer.zero_grad()
        history.append(objective(views)["check"])
        history[-1].backward()
        optimizer.step()
    assert history[-1] < history[0] / 2


def test_rescorer_objective_is_finite_without_detections(network):
    blank = DetectionSample(np.zeros((128, 128, 3), np.uint8), WORDS[:0], [])
    assert 0 < RescorerObjective(network)(collate_samples([blank]))["check"] < np.inf
