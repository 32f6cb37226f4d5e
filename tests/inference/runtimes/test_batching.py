import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtext.inference.runtimes.batching import CPU_BATCH_POLICY, GPU_BATCH_POLICY


@pytest.mark.parametrize(("policy", "multiple"), [(CPU_BATCH_POLICY, 32), (GPU_BATCH_POLICY, 64)])
@given(shape=st.tuples(st.integers(1, 20_000), st.integers(1, 20_000)))
def test_choose_canvas_contains_the_image(policy, multiple, shape):
    canvas = np.array(policy.choose_canvas(shape))
    assert (canvas >= shape).all()
    assert not (canvas % multiple).any()


def test_pad_rows_gives_few_counts_and_adds_under_half():
    counts = {n: len(GPU_BATCH_POLICY.pad_rows(np.arange(n))) for n in range(1, 2049)}
    assert len(set(counts.values())) == 22
    assert all(n <= padded < 1.5 * n for n, padded in counts.items())
    assert len(CPU_BATCH_POLICY.pad_rows(np.arange(5))) == 5
