import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import make_sample
from wildtext import WildtextError
from wildtext.datasets.shards.dataset import ShardedDataset, assign_split, write_shards


def test_write_shards_stores_every_sample_in_one_split(page_shards):
    dataset = ShardedDataset.open(page_shards)
    samples = {s.name: s for split in ("train", "val") for s in dataset.read_samples(split)}
    assert len(samples) == sum(dataset.manifest.samples.values()) == 24
    assert dataset.manifest.samples["val"] > 0
    stored, original = samples["page-3"], make_sample(3)
    assert (stored.image, stored.annotations[0].script) == (original.image, "blurred")
    np.testing.assert_allclose(stored.annotations[0].polygon, original.annotations[0].polygon)
    with pytest.raises(WildtextError, match="not an empty directory"):
        write_shards([original], page_shards, "pages", 0)


def test_sharded_dataset_opens_release_0_1_0():
    dataset = ShardedDataset.open(Path(__file__).parent / "written-by-0.1.0")
    samples = list(dataset.create_sampler("train").read_range(0, 3, seed=0))
    assert dataset.manifest.content == "scenes"
    assert sorted(sample.name for sample in samples) == ["old-0", "old-1", "old-2"]
    (word,) = samples[0].annotations
    assert (word.polygon[2].tolist(), word.script, word.curved) == ([30, 9.5], "tibetan", True)


def test_sharded_dataset_opens_release_0_7_0():
    dataset = ShardedDataset.open(Path(__file__).parent / "written-by-0.7.0")
    assert (dataset.manifest.name, dataset.manifest.content) == ("old-crops", "crops")
    annotations = {}
    for split in ("train", "val"):
        sampler = dataset.create_sampler(split)
        for sample in sampler.read_range(0, len(sampler), seed=0):
            assert assign_split(sample.name, 0.4) == split
            (annotations[sample.name],) = sample.annotations
    first, second, *others = (annotations[f"藏文/crop-{index}"] for index in range(5))
    assert (first.ignore, first.curved, second.ignore, second.curved) == (True, False, False, True)
    assert [(a.script, a.polygon[2].tolist()) for a in others] == [("藏文", [30, 9.5])] * 3


def test_create_sampler_refuses_a_dataset_with_a_missing_shard(page_shards, tmp_path):
    copy = shutil.copytree(page_shards, tmp_path / "copy")
    next((copy / "train").iterdir()).unlink()
    with pytest.raises(WildtextError, match=r"has 0 samples, but _shards\.json lists"):
        ShardedDataset.open(copy).create_sampler("train")


def test_write_shards_leaves_the_directory_empty_after_an_error(tmp_path, monkeypatch):
    def generate_samples():
        yield from map(make_sample, range(3))
        raise WildtextError("a bad image")

    monkeypatch.setattr("wildtext.datasets.shards.dataset._SHARD_BYTES", 1)
    with pytest.raises(WildtextError, match="a bad image"):
        write_shards(generate_samples(), tmp_path, "pages", 0)
    assert not list(tmp_path.iterdir())


def test_sharded_dataset_reports_a_missing_bucket(bucket):
    with pytest.raises(WildtextError, match="s3://no-such/set is not a complete sharded dataset"):
        ShardedDataset.open(bucket.with_segments("s3://no-such/set"))
