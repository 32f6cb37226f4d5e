import pickle
import shutil

from helpers import EXAMPLES
from wildtext import ImageError, Pipeline
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY
from wildtext.config.pipeline import PipelineConfig
from wildtext.pipeline.error_isolation import run_with_error_isolation
from wildtext.pipeline.stages import ClassificationStage, DetectionStage, ImageDecoder


def test_each_stage_needs_only_its_own_network(tmp_path):
    config = PipelineConfig(quality="fast", threshold=0.85)
    without_network = {}
    for role in "detector", "classifier":
        (tmp_path / role).mkdir()
        shutil.copy(BUNDLED_MODELS_DIRECTORY / role / "model.json", tmp_path / role)
        without_network[role] = config.with_changes(**{role: tmp_path / role})
    decoder = pickle.loads(pickle.dumps(ImageDecoder.from_config(without_network["detector"])))
    detect = DetectionStage.from_config(without_network["classifier"])
    classify = ClassificationStage.from_config(without_network["detector"])

    (regions,) = classify(detect([decoder(EXAMPLES / "shopfront.jpg")]))
    assert regions == Pipeline.from_config(config)(EXAMPLES / "shopfront.jpg").regions
    assert min(region.score for region in regions) >= 0.85


def test_error_isolation_keeps_other_results():
    first, error, last = run_with_error_isolation(lambda batch: [6 // n for n in batch], [2, 0, 3])
    assert (first, last) == (3, 2)
    assert isinstance(error, ImageError)
    assert error.retry
