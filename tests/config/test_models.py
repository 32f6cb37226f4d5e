import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from wildtext.config.detector import DetectorArchitecture
from wildtext.config.models import MODEL_CONFIG_ADAPTER, DetectorConfig, load_model_config

STORED_MODELS = Path(__file__).parent / "stored_models"


@pytest.mark.parametrize(("version", "penalties"), [("0.1.0", (0, 0)), ("0.7.0", (24, 0.15))])
def test_load_model_config_keeps_meaning_of_stored_files(version, penalties):
    config = load_model_config(STORED_MODELS / version, "detector")
    assert (config.inference.penalty_height_px, config.inference.non_text_exponent) == penalties
    assert config.architecture.pixel_normalization == (116, 58)
    assert config.architecture.conv_rank is None


def test_model_config_writes_stored_keys():
    stored = json.loads((STORED_MODELS / "0.7.0/model.json").read_text())
    written = json.loads(load_model_config(STORED_MODELS / "0.7.0", "detector").model_dump_json())
    assert written.keys() == stored.keys()
    for key in "architecture", "settings":
        assert written[key].items() >= stored[key].items()


def test_new_model_config_is_not_upgraded():
    config = DetectorConfig(architecture=DetectorArchitecture())
    assert MODEL_CONFIG_ADAPTER.validate_json(config.model_dump_json()) == config
    assert config.inference.penalty_height_px == 24


@pytest.mark.parametrize("changes", [{"threshold": 2}, {"treshold": 0.5}])
def test_with_inference_validates_changes(changes):
    with pytest.raises(ValidationError, match="reshold"):
        DetectorConfig(architecture=DetectorArchitecture()).with_inference(**changes)
