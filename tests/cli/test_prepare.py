import pytest

from helpers import invoke_cli, write_crops
from wildtext.datasets.shards.dataset import ShardedDataset


def test_prepare_shuffles_and_counts_class_directories(tmp_path):
    crops = write_crops(tmp_path / "crops", ["汉字", "a b"], 20)
    run = invoke_cli("prepare", "crops", crops, "--out", tmp_path / "out", "--name", "mine")
    assert "20 汉字" in run.stdout
    dataset = ShardedDataset.open(tmp_path / "out")
    assert (dataset.manifest.name, dataset.manifest.content) == ("mine", "crops")
    assert len({s.annotations[0].script for s in list(dataset.read_samples("train"))[:8]}) == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [("crops", "cut.png: the image is damaged"), (".", "the crops of one class directly in")],
)
def test_prepare_names_what_it_cannot_read(tmp_path, source, message):
    crops = write_crops(tmp_path / "crops", ["a", "b"], 2)
    (crops / "a/cut.png").write_bytes((crops / "a/0.png").read_bytes()[:200])
    run = invoke_cli("prepare", "crops", tmp_path / source, "--out", tmp_path / "out")
    assert (run.returncode, message in run.stderr) == (1, True), run.stderr


def test_prepare_splits_shards_again(page_shards, tmp_path):
    invoke_cli("prepare", "shards", page_shards, "--out", tmp_path, "--val-share", 0, check=True)
    assert ShardedDataset.open(tmp_path).manifest.samples == {"train": 24, "val": 0}
