from pathlib import Path

import pytest

from wildtext import WildtextError
from wildtext.config.detector import SMALL_ARCHITECTURE
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY, load_model_config
from wildtext.config.recipes import inherit_architecture, load_recipe, parse_recipe

RECIPE_NAMES = sorted(path.stem for path in (Path(__file__).parents[2] / "jobs").glob("*.yaml"))
BUNDLED_CLASSIFIER = load_model_config(BUNDLED_MODELS_DIRECTORY / "classifier", "classifier")


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_recipe_round_trips_through_flat_keys(name):
    recipe = load_recipe(name)
    keys = recipe.to_dict()
    assert {key: keys[key] for key in recipe.explicit_keys} == recipe.explicit_keys
    assert parse_recipe(keys) == recipe


def test_load_recipe_applies_overrides_to_each_part():
    overrides = {"optimiser": "sgd", "crop_width": 96, "classes": ["a", "b"]}
    recipe = load_recipe("classifier-smoke", overrides)
    assert recipe.trainer.optimizer == "sgd"
    assert recipe.architecture.crop_width == 96
    assert recipe.options.classes == ("a", "b")


def test_inherit_architecture_fills_only_unset_keys():
    recipe = parse_recipe({"model": "classifier", "steps": 5, "batch_size": 2, "crop_width": 96})
    start = BUNDLED_CLASSIFIER.with_architecture(stride=32, crop_width=200, classes=("a", "b"))
    recipe = inherit_architecture(recipe, start)
    assert (recipe.architecture.stride, recipe.architecture.crop_width) == (32, 96)


def test_detector_recipe_defaults_to_small_network():
    assert load_recipe("detector-smoke").architecture == SMALL_ARCHITECTURE
    assert load_recipe("detector-smoke", {"slim": False}).architecture == SMALL_ARCHITECTURE


def test_inherit_architecture_rejects_another_model_kind():
    start = load_model_config(BUNDLED_MODELS_DIRECTORY / "detector", "detector")
    with pytest.raises(WildtextError, match="model=polygon-frcnn, but --from is a detector"):
        inherit_architecture(load_recipe("box-frcnn"), start)


def test_learning_rate_warms_up_holds_and_decays():
    overrides = {"steps": 8, "learning_rate": 1, "warmup_steps": 2, "decay_share": 0.5}
    config = load_recipe("detector-smoke", overrides).trainer
    rates = [config.compute_learning_rate(step) for step in range(8)]
    assert rates == [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def test_learning_rate_of_baseline_classifier_has_ten_levels():
    config = load_recipe("classifier-7-layer").trainer
    rates = sorted({config.compute_learning_rate(step) for step in range(config.steps)})
    assert rates == pytest.approx([1e-4 * 0.7**power for power in range(9, -1, -1)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: detector\nsteps: 5\nbatch_size: 2\nlearning_rat: 1", "unknown key.*learning_rat"),
        ("model: detector\nsteps: 0\nbatch_size: 2", "yaml: steps: Input should be greater than 0"),
        ("model: detector\nsteps: 5\nbatch_size: 2\nsteps: 9", "line 4.*steps"),
        ("model: detector\nsteps: 5\nbatch_size: 2\nlearning_rate: .inf", "learning_rate.*finite"),
        ("model: classifier\nsteps: 5\nbatch_size: 2\nclasses: [a, a]", "classes"),
        ("{model: classifier, steps: 5, batch_size: 2, class_weights: {runic: 2}}", "runic"),
        ("model: [detector", "not valid YAML"),
        ("steps: 5", "model must be one of detector, polygon-frcnn, classifier, got None"),
        ("{model: detector, steps: 5, batch_size: 2, slim: true}", "slim is no longer.*remove"),
        ("{model: detector, steps: 5, batch_size: 2, unlabeled: [a]}", "needs a teacher"),
        ("- steps", "must hold `key: value` lines"),
    ],
)
def test_load_recipe_names_the_error(tmp_path, text, message):
    (tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(WildtextError, match=message):
        load_recipe(tmp_path / "recipe.yaml")
