"""Training on a real Ray, with the failures that long runs meet."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from helpers import (
    COMMAND,
    LOOPBACK_ADDRESSES,
    find_live_processes,
    invoke_cli,
    make_sample,
    trace_network_addresses,
    write_crops,
    write_recipe,
)
from wildtext import Pipeline, label_images
from wildtext.config.models import compute_model_digest
from wildtext.datasets.shards.dataset import write_shards
from wildtext.store.manifest import read_manifest

pytestmark = pytest.mark.timeout(1200)
TINY_CLASSIFIER = {"model": "classifier", "classes": "auto", "crop_width": 64, "crop_height": 32}


@contextmanager
def start_training(*arguments):
    command = [*COMMAND, "train", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_step(process, prefix):
    """Read the output up to a line such as `checkpoint at step N`, and return N."""
    return next(int(m[1]) for line in process.stdout if (m := re.match(rf"{prefix} (\d+)$", line)))


def find_train_workers(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [child for child in children if "TrainWorker" in child.name()]


def test_train_detector_on_s3_resumes_after_driver_kill(tmp_path, bucket):
    write_shards(map(make_sample, range(12)), bucket / "shards", "pages", val_fraction=0.3)
    keys = {"steps": 12, "batch_size": 4, "checkpoint_steps": 2, "view_sizes": [[192, 128]]}
    keys |= {"int8": False, "validation_samples": 2}
    recipe = write_recipe(tmp_path, model="detector", learning_rate=1e-4, **keys)
    arguments = recipe, "--data", bucket / "shards", "--out", bucket / "run", "--from", "shipped"
    with start_training(*arguments, "--workers=2") as process:
        step = read_step(process, "checkpoint at step")
        workers = find_train_workers(process)
    assert len(workers) == 2
    assert not find_live_processes(workers, timeout_s=60)

    output = invoke_cli("train", *arguments, "--workers=0", check=True).stdout
    assert step <= int(re.search(r"resumed from step (\d+)\n", output)[1]) < 12
    assert "checkpoint at step 12" in output
    image, labels = tmp_path / "page.jpg", tmp_path / "labels"
    image.write_bytes(make_sample(100).image)
    label_images(image, labels, detector=bucket / "run/model")
    assert pq.read_table(labels)["error"].to_pylist() == [None]
    assert read_manifest(labels).detector == compute_model_digest(bucket / "run/model")


def test_train_classifier_restarts_after_worker_kill(tmp_path):
    crops = write_crops(tmp_path / "crops", ["ཀ upright", "level"], 30)
    invoke_cli("prepare", "crops", crops, "--out", tmp_path / "shards", check=True)
    keys = {"steps": 60, "batch_size": 16, "checkpoint_steps": 10, "warmup_steps": 5}
    recipe = write_recipe(tmp_path, **TINY_CLASSIFIER, **keys)
    arguments = recipe, "--data", tmp_path / "shards", "--out", tmp_path / "run", "--workers=2"
    with start_training(*arguments) as process:
        step = read_step(process, "checkpoint at step")
        find_train_workers(process)[-1].kill()
        assert "another job is training" in invoke_cli("train", *arguments).stderr
        assert read_step(process, "resumed from step") >= step
        assert "checkpoint at step 60" in process.stdout.read()
        assert process.wait() == 0
    pipeline = Pipeline.load(classifier=tmp_path / "run/model")
    assert pipeline.classify(crops / "ཀ upright/0.png").script == "ཀ upright"
    assert pipeline.classify(crops / "level/0.png").script == "level"


SHARED_CLUSTER_PROGRAM = """
import logging, sys
from wildtext.distributed._compat import isolate_ray

with isolate_ray():
    import ray, wildtext

    logging.basicConfig(stream=sys.stdout)
    logging.getLogger("wildtext").setLevel(logging.INFO)
    ray.init(address="local", num_cpus=8, include_dashboard=False, log_to_driver=False)
    ray.get(ray.util.placement_group([{"CPU": 6}]).ready())  # another job
    try:
        wildtext.train_model(*sys.argv[1:], workers=3, wait=1)
    except wildtext.WildtextError as error:
        print(error)
    wildtext.train_model(*sys.argv[1:], workers=1)
    ray.shutdown()
"""


def test_train_model_fits_the_free_cpus_of_a_shared_cluster(tmp_path):
    data = Path(__file__).parents[1] / "training/written-by-0.7.0"
    arguments = data / "recipe.yaml", data / "shards", tmp_path
    command = [sys.executable, "-c", SHARED_CLUSTER_PROGRAM, *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "after a --wait of 1 s the cluster is busy" in output
    assert "checkpoint at step 6" in output


def test_train_model_uses_only_loopback_after_user_imports_ray(tmp_path, page_shards):
    recipe = write_recipe(tmp_path, **TINY_CLASSIFIER, steps=2, batch_size=4)
    program = (
        "import logging, sys, ray, wildtext; "
        "logging.basicConfig(filename=sys.argv[1], level=logging.INFO); "
        "wildtext.train_model(*sys.argv[2:], workers=2)"
    )
    log = tmp_path / "log"
    command = [sys.executable, "-c", program, log, recipe, page_shards, tmp_path / "run"]
    assert {"127.0.0.1"} <= trace_network_addresses(command, tmp_path) <= LOOPBACK_ADDRESSES
    assert "checkpoint at step 2" in log.read_text()
    assert (tmp_path / "run/model/model.json").exists()
