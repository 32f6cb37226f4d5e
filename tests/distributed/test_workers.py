"""One run of two workers on two nodes, over shards of 1, 3 and 256 images."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from helpers import make_sample, write_recipe
from wildtext.datasets.shards.dataset import MANIFEST_NAME, ShardManifest
from wildtext.datasets.shards.files import write_shard
from wildtext.training.checkpoint import load_checkpoint
from wildtext.utils.json_files import write_json

STEPS, BATCH_SIZE = 32, 8


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    if torch.cuda.is_available():
        pytest.skip("both nodes would declare the same real GPU")
    directory, sample = tmp_path_factory.mktemp("two-nodes"), make_sample(0)
    shards = directory / "shards"
    manifest = ShardManifest(name="uneven", samples={"train": 260, "val": 1})
    write_json(shards / MANIFEST_NAME, manifest)
    write_shard([make_sample(2)], shards / "val/part-1.parquet")  # too few for both workers
    for size in (1, 3, 256):
        copies = [replace(sample, name=f"{size}-{index}") for index in range(size)]
        write_shard(copies, shards / f"train/part-{size}.parquet")

    keys = {"steps": STEPS, "batch_size": BATCH_SIZE, "view_sizes": [[128, 128]]}
    recipe = write_recipe(directory, model="detector", **keys)
    program = Path(__file__).with_name("two_nodes.py")
    command = [sys.executable, program, recipe, shards, directory / "run"]
    subprocess.run(command, check=True, timeout=300)
    return directory / "run"


@pytest.fixture(scope="module")
def workers(run_directory):
    return [torch.load(run_directory / f"worker-{rank}.pt") for rank in (0, 1)]


def test_workers_get_equal_work_from_uneven_shards(run_directory, workers):
    assert [len(worker["names"]) for worker in workers] == [STEPS * BATCH_SIZE // 2] * 2
    assert load_checkpoint(run_directory).step == STEPS


def test_workers_see_disjoint_images(workers):
    assert set(workers[0]["names"]).isdisjoint(workers[1]["names"])


def test_workers_end_with_the_checkpoint_weights(run_directory, workers):
    expected = load_checkpoint(run_directory).objective_state
    for worker in workers:
        torch.testing.assert_close(worker["weights"], expected, rtol=0, atol=0)


def test_workers_are_placed_on_separate_gpu_nodes(run_directory, workers):
    assert [worker["device"] for worker in workers] == ["cuda", "cuda"]
    node_ids = set((run_directory / "nodes").read_text().split())
    assert {worker["node"] for worker in workers} == node_ids
