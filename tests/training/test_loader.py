from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildtext.config.trainer import TrainerConfig
from wildtext.datasets.sampler import ShardSampler
from wildtext.datasets.shards.files import write_shard
from wildtext.structures.annotations import Sample
from wildtext.training.data.loader import BatchLoader, WeightedDataset


def write_sampler(directory, shard_sizes):
    for shard, size in enumerate(shard_sizes):
        samples = [Sample(f"{directory.name}/{shard}/{n}", bytes(60_000), []) for n in range(size)]
        write_shard(samples, directory / f"part-{shard}.parquet")
    return ShardSampler.open(directory)


def get_names(samples, rng=None):
    return [sample.name for sample in samples]


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    return write_sampler(tmp_path_factory.mktemp("samplers") / "uneven", [1, 45, 4])


def test_sampler_reshuffles_each_epoch(sampler):
    first, second = (get_names(sampler.read_range(n, n + 50, seed=0)) for n in (0, 50))
    assert len(set(first)) == 50
    assert sorted(first) == sorted(second)
    assert first != second


@settings(max_examples=25)
@given(st.lists(st.integers(0, 170), min_size=3, max_size=3).map(sorted))
def test_sampler_ranges_concatenate(sampler, positions):
    start, middle, stop = positions
    pieces = [*sampler.read_range(start, middle, 1), *sampler.read_range(middle, stop, 1)]
    assert get_names(pieces) == get_names(sampler.read_range(0, stop, 1))[start:]


def test_loader_mixes_datasets_by_weight(sampler, tmp_path):
    small = write_sampler(tmp_path / "small", [3])
    datasets = [WeightedDataset("large", sampler, 1), WeightedDataset("small", small, 3)]
    loader = BatchLoader(datasets, get_names, 16, TrainerConfig(steps=100, batch_size=8), 1)
    batches = list(loader.iter_batches(loader.iter_chunks(0), 0))
    assert [len(batch) for batch in batches] == [8] * 100
    counts = Counter(name.split("/")[0] for batch in batches for name in batch)
    assert counts["small"] == pytest.approx(600, abs=25)


def test_loader_decodes_each_sample_once_for_all_repeats(sampler):
    decoded_names = []

    def decode(sample, dataset):
        decoded_names.append(sample.name)
        return sample

    config, datasets = TrainerConfig(steps=4, batch_size=4), [WeightedDataset("a", sampler, 1)]
    chunk = BatchLoader(datasets, get_names, 16, config, 1, decode, repeat_count=4).load_chunk(0)
    assert len(decoded_names) == 4
    assert Counter(name for batch in chunk for name in batch) == dict.fromkeys(decoded_names, 4)
    assert [len(set(batch)) for batch in chunk] == [4] * 4


@pytest.mark.parametrize("completed_steps", [1, 4, 9])
def test_loader_resumes_with_the_same_batches(sampler, completed_steps):
    config = TrainerConfig(steps=10, batch_size=4)
    loader = BatchLoader([WeightedDataset("a", sampler, 1)], get_names, 8, config, worker_count=2)

    def load_second_worker_batches(step):
        chunks = map(loader.load_chunk, loader.get_chunk_indices(step)[1::2])
        return list(loader.iter_batches(chunks, step))

    uninterrupted = load_second_worker_batches(0)
    assert len(uninterrupted) >= 10
    assert load_second_worker_batches(completed_steps) == uninterrupted[completed_steps:]
