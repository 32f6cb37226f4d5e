"""Whole runs in this process. Runs on Ray are in tests/distributed/test_train.py."""

import json
import logging
import re
import shutil
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import invoke_cli, make_sample, write_recipe
from wildtext import Pipeline, WildtextError, train_model
from wildtext.config.models import BUNDLED_MODELS_DIRECTORY, WEIGHTS_FILE_NAME, load_model_config
from wildtext.config.recipes import load_recipe
from wildtext.datasets.shards.dataset import ShardedDataset, write_shards
from wildtext.distributed.cluster import ADDRESS_VARIABLE
from wildtext.imaging.lazy_image import LazyImage
from wildtext.modeling.serialization.weights import load_network
from wildtext.training.checkpoint import load_checkpoint
from wildtext.training.engine import InProcessEngine, build_data_loader
from wildtext.training.manifest import read_started_manifest
from wildtext.training.objectives.classifier import ClassifierObjective
from wildtext.training.run import resolve_inputs, train

CPU = torch.device("cpu")
BUNDLED_DETECTOR = BUNDLED_MODELS_DIRECTORY / "detector"
BUNDLED_CLASSIFIER = BUNDLED_MODELS_DIRECTORY / "classifier"
# A classifier run that release 0.7.0 left after step 2 of 6, with its recipe and shards.
OLD_RELEASE = Path(__file__).parent / "written-by-0.7.0"


@dataclass(frozen=True)
class InterruptedEngine(InProcessEngine):
    batch_count: int

    def run_workers(self, function, loader, completed_steps):
        function([loader.load_chunk(0)[: self.batch_count]], self.device)


class PrefetchingEngine(InProcessEngine):
    """Loads batches as `InProcessEngine` does for a GPU."""

    def run_workers(self, function, loader, completed_steps):
        function(build_data_loader(loader, completed_steps, process_count=1), self.device)


def train_tiny_classifier(directory, engine=None, shards=OLD_RELEASE / "shards", **overrides):
    inputs = resolve_inputs(
        load_recipe(OLD_RELEASE / "recipe.yaml", overrides), [shards], directory
    )
    return train(inputs, nullcontext(engine or InProcessEngine(CPU))).config


def fine_tune(recipe, directory, shards, start_from="shipped", **overrides):
    overrides = {
        "steps": 2,
        "batch_size": 2,
        "warmup_steps": 1,
        "validation_samples": 1,
    } | overrides
    if recipe.startswith("detector"):
        overrides = {"view_sizes": [[192, 128]]} | overrides
    return train_model(
        recipe, shards, directory, start_from=start_from, overrides=overrides, workers=0
    )


def invoke_train(directory, shards, keys, *arguments):
    recipe, output = write_recipe(directory, **keys), directory / "run"
    return invoke_cli("train", recipe, "--data", shards, "--out", output, "--workers=0", *arguments)


def find_changed_networks(weights):
    bundled = load_file(BUNDLED_DETECTOR / WEIGHTS_FILE_NAME)
    assert weights.keys() == bundled.keys()
    return {name.split(".")[0] for name in weights if (weights[name] != bundled[name]).any()}


@pytest.fixture(autouse=True)
def _shrink_chunks(monkeypatch):
    monkeypatch.setattr("wildtext.training.tasks.classifier.CROPS_PER_CHUNK", 64)
    monkeypatch.setattr("wildtext.training.tasks.detector.SAMPLES_PER_CHUNK", 16)


@pytest.fixture
def caplog(caplog, monkeypatch):
    """The command line stops the `wildtext` logger's propagation, for this whole process."""
    monkeypatch.setattr(logging.getLogger("wildtext"), "propagate", True)
    caplog.set_level(logging.INFO, "wildtext")
    return caplog


@pytest.fixture
def exported_weights(monkeypatch):
    """Collects the weights of each run in place of the ONNX export, which outlasts these runs."""
    weights = []
    monkeypatch.setattr("wildtext.training.run.save_model", lambda w, *_: weights.append(w))
    return weights


def test_train_detector_from_scratch(tmp_path, page_shards):
    keys = {"model": "detector", "steps": 120, "batch_size": 4, "warmup_steps": 10}
    keys |= {"view_sizes": [[256, 192]]}
    first = invoke_train(tmp_path, page_shards, keys, "--set", "checkpoint_steps=60")
    assert "checkpoint at step 60" in first.stdout, first.stderr
    model = tmp_path / "run/model"
    assert load_model_config(model, "detector").validation["pages IoU 0.5 F"] > 0.5
    assert Pipeline.load(model, keep_non_text=True)(make_sample(100).image).regions
    assert b".py" not in (model / "head.onnx").read_bytes()[:100_000]

    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert events.Scalars("loss/vertices")[-1].step == 120
    assert events.Images("overlays/0")[0].width == 512

    keys |= {"checkpoint_steps": 60}
    changed = invoke_train(tmp_path, page_shards, keys, "--set", "steps=9")
    assert "this job has steps=9, but run.json has steps=120" in changed.stderr
    assert "resumed from step 120" in invoke_train(tmp_path, page_shards, keys).stdout


def test_train_baseline_outputs_polygons_or_boxes(tmp_path, page_shards):
    overrides = {"backbone": "resnet10t", "pretrained": False, "short_side": 192, "mix": None}
    overrides |= {"steps": 120, "optimiser": "muon", "learning_rate": 0.001, "warmup_steps": 10}
    overrides |= {"weight_decay": 0.05, "decay_share": 0.7}
    model = train_model("polygon-frcnn-5", page_shards, tmp_path, overrides=overrides, workers=0)
    assert model.validation["pages IoU 0.5 F"] > 0.5

    image = make_sample(100).image
    assert len(Pipeline.load(model)(image).regions[0].polygon) == 10
    config = json.loads((model.directory / "model.json").read_text())
    config["settings"]["output"] = "box"
    (model.directory / "model.json").write_text(json.dumps(config))
    assert len(Pipeline.load(model)(image).regions[0].polygon) == 4


def test_fine_tune_classifier_learns_named_classes(tmp_path, page_shards):
    overrides = {"steps": 40, "batch_size": 12, "learning_rate": 0.002, "validation_samples": 10}
    overrides |= {"classes": ["sharp", "blurred"], "replay_fraction": 0}
    model = fine_tune("classifier-finetune", tmp_path, page_shards, **overrides)
    pipeline = Pipeline.load(classifier=model)
    assert {region.script for region in pipeline(make_sample(100).image).regions} == {"sharp"}
    blurred = make_sample(101)  # illegible, so the polygons come from the ground truth
    polygons = [annotation.polygon for annotation in blurred.annotations]
    predictions = pipeline.classifier.classify_polygons(LazyImage(blurred.image), polygons)
    assert {prediction.script for prediction in predictions} == {"blurred"}


def test_load_network_keeps_weights_of_shared_classes():
    config = load_model_config(BUNDLED_CLASSIFIER, "classifier")
    old = load_network(BUNDLED_CLASSIFIER, config)
    new = load_network(BUNDLED_CLASSIFIER, config.with_architecture(classes=("runic", "latin")))
    latin_index = config.architecture.classes.index("latin")
    assert torch.equal(new.predict.weight[1], old.predict.weight[latin_index])


def test_fine_tune_classifier_keeps_starting_classes(tmp_path, exported_weights):
    samples = [make_sample(2 * index) for index in range(4)]
    for sample in samples:
        sample.annotations[:] = [replace(a, script="tibetan") for a in sample.annotations]
    sample.annotations[0] = replace(sample.annotations[0], script="runic")
    write_shards(samples, tmp_path / "shards", "books", val_fraction=0)
    model = fine_tune(
        "classifier-finetune", tmp_path / "run", tmp_path / "shards", false_alarm_photos=0
    )

    start = load_model_config(BUNDLED_CLASSIFIER, "classifier")
    assert model.config.architecture.classes == (*start.architecture.classes, "runic")
    assert model.config.inference == start.inference
    index = json.loads((tmp_path / "run/crops/_crops.json").read_text())
    assert {script for *_, script in index["pools"]} == set(model.config.architecture.classes)


def test_fine_tune_detector_preserves_start_and_prints_table(
    tmp_path, page_shards, exported_weights
):
    keys = {"model": "detector", "steps": 2, "batch_size": 4, "view_sizes": [[192, 128]]}
    result = invoke_train(tmp_path, page_shards, keys, "--from=shipped", "--set=seed=1")
    assert "validation at step 0" in result.stdout, result.stderr
    assert "wildtext-replay: 140 images, 40% of the samples" in result.stdout
    assert "teacher_features" in result.stdout
    table = re.search(r"validation +before +after\npages IoU 0.5 F +(\S+) +(\S+)\n", result.stdout)
    assert 0.5 < float(table[1]) <= float(table[2])

    checkpoint = load_checkpoint(tmp_path / "run")
    start = load_model_config(BUNDLED_DETECTOR, "detector")
    assert json.loads(checkpoint.best["card"])["settings"] == start.inference.model_dump()
    weights = load_file(BUNDLED_DETECTOR / WEIGHTS_FILE_NAME)
    for name, is_frozen in ("running_mean", True), ("bias", False):
        key = f"proposer.tower_norms.0.{name}"
        assert torch.equal(checkpoint.objective_state[f"network.{key}"], weights[key]) == is_frozen


def test_train_detector_distills_teacher_on_unlabeled_images(
    tmp_path, page_shards, exported_weights
):
    keys = {"model": "detector", "steps": 2, "batch_size": 2, "view_sizes": [[192, 128]]}
    result = invoke_train(
        tmp_path, page_shards, keys | {"teacher": "shipped", "unlabeled": ["pages"]}
    )
    losses = re.search(r"step 2/2: (.*);", result.stdout)[1].split(", ")
    losses = {name: float(value) for name, value in map(str.split, losses)}
    assert losses["cell_score"] == losses["score"] == losses["vertices"] == 0
    assert losses["teacher_cell_score"] > 0.1
    assert {name.split(".")[0] for name in exported_weights[0]} == {"proposer", "head"}


def test_classifier_objective_leaves_out_absent_classes():
    network = torch.nn.Linear(2, 3)
    objective = ClassifierObjective(network, ["a", "b", "c"], 0.1, 0, absent_classes={"b"})
    objective((torch.ones(2, 2).numpy(), torch.tensor([2, 2]).numpy()))["script"].backward()
    assert network.bias.grad[1] == 0
    assert network.bias.grad[0] == pytest.approx(-network.bias.grad[2].item())
    assert network.bias.grad[0] != 0


def test_rescorer_task_changes_only_the_rescorer(tmp_path, page_shards, exported_weights):
    model = fine_tune("detector-checker", tmp_path, page_shards, mix=None)
    assert model.config.architecture == load_model_config(BUNDLED_DETECTOR, "detector").architecture
    assert find_changed_networks(exported_weights[0]) == {"checker"}


def test_export_best_exports_interrupted_run(tmp_path, exported_weights):
    arguments = ["train", OLD_RELEASE / "recipe.yaml", "--data", OLD_RELEASE / "shards"]
    arguments += ["--out", tmp_path, "--set=validation_steps=2", "--export-best"]
    assert "has no validated weights yet" in invoke_cli(*arguments).stderr
    with pytest.raises(StopIteration):
        train_tiny_classifier(tmp_path, InterruptedEngine(CPU, batch_count=3), validation_steps=2)
    assert f"The model is in {tmp_path / 'model-step-2'}" in invoke_cli(*arguments).stdout
    checkpoint = load_checkpoint(tmp_path)
    assert checkpoint.step == 2
    torch.testing.assert_close(exported_weights[0], checkpoint.best["weights"])


def test_resume_rejects_corrected_labels(tmp_path, exported_weights):
    samples = list(ShardedDataset.open(OLD_RELEASE / "shards").read_samples("train"))
    for name in "original", "copy":
        write_shards(samples, tmp_path / name, "stripes", 0, "crops")
    samples[0].annotations[0] = replace(samples[0].annotations[0], script="upright")
    write_shards(samples, tmp_path / "corrected", "stripes", 0, "crops")
    for name in "original", "copy":
        train_tiny_classifier(tmp_path / "run", shards=tmp_path / name, steps=1)
    with pytest.raises(WildtextError, match=r"this job has digest\(dataset stripes\)="):
        train_tiny_classifier(tmp_path / "run", shards=tmp_path / "corrected", steps=1)


def test_resume_rejects_changed_mining_detector(tmp_path, exported_weights):
    detector = shutil.copytree(BUNDLED_DETECTOR, tmp_path / "detector")
    arguments = OLD_RELEASE / "recipe.yaml", OLD_RELEASE / "shards", tmp_path / "run"
    train_model(*arguments, overrides={"steps": 1}, detector=detector, workers=0)
    config = json.loads((detector / "model.json").read_text())
    config["settings"]["threshold"] = 0.9
    (detector / "model.json").write_text(json.dumps(config))
    with pytest.raises(WildtextError, match=r"digest\(--detector\)"):
        train_model(*arguments, overrides={"steps": 1}, detector=detector, workers=0)


def test_zero_workers_ignores_address_of_submitted_job(tmp_path, exported_weights, monkeypatch):
    arguments = ["train", OLD_RELEASE / "recipe.yaml", "--data", OLD_RELEASE / "shards"]
    arguments += ["--out", tmp_path, "--set=steps=1", "--workers=0"]
    assert "cannot use --address" in invoke_cli(*arguments, "--address=auto").stderr
    monkeypatch.setenv(ADDRESS_VARIABLE, "auto")
    assert "checkpoint at step 1" in invoke_cli(*arguments).stdout


def test_detector_run_of_earlier_release_keeps_its_recipe(tmp_path, page_shards):
    shutil.copy(OLD_RELEASE / "detector-run.json", tmp_path / "run.json")
    (tmp_path / "checkpoint.pt").touch()
    recipe = load_recipe("detector-finetune")
    inputs = resolve_inputs(recipe, [page_shards], tmp_path, BUNDLED_DETECTOR)
    stored = read_started_manifest(tmp_path)
    assert inputs.recipe.to_dict() == stored.recipe
    assert inputs.start_digest == stored.starting_model
    architecture = inputs.recipe.architecture
    assert (architecture.backbone[:22], architecture.conv_rank) == ("mobilenetv4_conv_small", None)
    assert not inputs.recipe.options.preserve


def test_resumed_run_equals_uninterrupted_run(tmp_path, exported_weights, caplog):
    with pytest.raises(StopIteration):
        train_tiny_classifier(tmp_path / "interrupted", InterruptedEngine(CPU, batch_count=3))
    train_tiny_classifier(tmp_path / "interrupted")
    assert "resumed from step 2" in caplog.text
    train_tiny_classifier(tmp_path / "uninterrupted")
    torch.testing.assert_close(*exported_weights, rtol=0, atol=0)


@pytest.mark.parametrize("format_version", [1, 2])
def test_run_of_earlier_release_resumes(tmp_path, exported_weights, caplog, format_version):
    run = shutil.copytree(OLD_RELEASE / "run", tmp_path / "run")
    if format_version == 1:  # its checkpoint had no `best`, and its recipe had fewer keys
        state = torch.load(run / "checkpoint.pt")
        del state["best"]
        torch.save(state | {"format_version": 1}, run / "checkpoint.pt")
        manifest = json.loads((run / "run.json").read_text())
        del manifest["recipe"]["optimiser"], manifest["recipe"]["network"]
        (run / "run.json").write_text(json.dumps(manifest))

    config = train_tiny_classifier(run, batch_size=2)  # as in a bundled recipe that has changed
    assert (config.architecture.classes, config.recipe["batch_size"]) == (("level", "upright"), 4)
    assert "resumed from step 2" in caplog.text
    assert "extracting crops" not in caplog.text
    assert load_checkpoint(run).optimizer_states[1]["state"][0]["step"] == 6


def test_exported_model_has_best_validation_score(tmp_path, exported_weights, monkeypatch):
    scores = iter([0.3, 0.9, 0.5])
    method = "wildtext.evaluation.scripts.ConfusionMatrix.compute_macro_f1"
    monkeypatch.setattr(method, lambda _: next(scores))
    train_tiny_classifier(tmp_path, validation_steps=2)
    checkpoint, (weights,) = load_checkpoint(tmp_path), exported_weights
    assert (checkpoint.step, checkpoint.best["step"]) == (6, 4)
    torch.testing.assert_close(weights, checkpoint.best["weights"])
    last_bias = checkpoint.objective_state["network.predict.bias"]
    assert not torch.equal(weights["predict.bias"], last_bias)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"classes": ["level", "tibetan"]}, "no example of tibetan"),
        ({"mix": {"other": 1}}, "those given are named stripes"),
        ({"backbone": "no_such_net"}, "no_such_net"),
    ],
)
def test_failed_start_can_be_corrected(tmp_path, exported_weights, overrides, message):
    with pytest.raises(WildtextError, match=message):
        train_tiny_classifier(tmp_path, **overrides)
    assert train_tiny_classifier(tmp_path).architecture.classes == ("level", "upright")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("steps", "--set expects KEY=VALUE, got 'steps'"),
        ("step=5", "unknown key for model=detector: step"),
        ("steps=many", "steps: Input should be a valid integer"),
        ("mix={a", "not valid YAML"),
        ("checker=true", "pass --from"),
    ],
)
def test_train_set_rejects_invalid_assignment(tmp_path, page_shards, assignment, message):
    keys = {"model": "detector", "steps": 1, "batch_size": 1}
    result = invoke_train(tmp_path, page_shards, keys, "--set", assignment)
    assert result.returncode != 0
    assert message in result.stderr
    assert not (tmp_path / "run").exists()


def test_prefetched_batches_give_the_same_model(tmp_path, exported_weights):
    train_tiny_classifier(tmp_path / "inline")
    train_tiny_classifier(tmp_path / "prefetched", PrefetchingEngine(CPU))
    torch.testing.assert_close(*exported_weights, rtol=0, atol=0)
