"""Python functions as Ray Data streams. Import this module inside `connect_ray`."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import cv2
import pyarrow as pa
import ray
from ray.data.block import BlockMetadata

from wildtext.errors import WildtextError


def flat_map_items(
    generate: Callable[[Any], Iterable[Any]], items: Sequence[Any], max_tasks: int, num_cpus: float
) -> ray.data.Dataset:
    """Return a dataset with a block of one row for each value that `generate` yields."""
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size = 1  # each row is emitted as soon as it is produced
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    with ray.data.DataContext.current(context):
        return ray.data.read_datasource(
            _FunctionDatasource(generate, items),
            override_num_blocks=len(items),
            compute=ray.data.TaskPoolStrategy(size=max_tasks),
            num_cpus=num_cpus,
        )


def map_items(
    function: Callable[[Any], Any], items: Sequence[Any], max_tasks: int, num_cpus: float = 1
) -> ray.data.Dataset:
    """Return a dataset of `function(item)` for each item, in order. Read it with `iter_results`.

    Args:
        function: Runs in Ray tasks.
        items: One task's argument each.
        max_tasks: The maximum number of concurrent tasks.
        num_cpus: The CPUs that each task reserves.
    """
    dataset = flat_map_items(lambda item: [function(item)], items, max_tasks, num_cpus)
    dataset.context.execution_options.preserve_order = True
    return dataset


def limit_object_store_memory(dataset: ray.data.Dataset, byte_count: int) -> None:
    """Bound the blocks that `dataset` queues. By default Ray Data fills the object store."""
    options = dataset.context.execution_options
    options.resource_limits = options.resource_limits.copy(object_store_memory=byte_count)


def serialize_block(value: Any) -> pa.Table:
    """Return a block of one row, which Ray Data can neither split nor convert."""
    return pa.table({"value": pa.array([pickle.dumps(value, protocol=5)], pa.large_binary())})


def deserialize_block(block: pa.Table) -> list[Any]:
    return [pickle.loads(value.as_buffer()) for value in block["value"]]


class _FunctionDatasource(ray.data.Datasource):
    """Replaces `ray.data.range`, which needs a whole CPU that trainers may not leave free."""

    def __init__(self, generate: Callable[[Any], Any], items: Sequence[Any]) -> None:
        super().__init__()
        self._generate_ref, self._items = ray.put(generate), items

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        metadata = BlockMetadata(num_rows=1, size_bytes=None, input_files=None, exec_stats=None)
        calls = (partial(_generate_blocks, self._generate_ref, item) for item in self._items)
        return [ray.data.ReadTask(call, metadata) for call in calls]


def _generate_blocks(generate_ref: ray.ObjectRef, item: Any) -> Iterator[pa.Table]:
    cv2.setNumThreads(1)
    return map(serialize_block, ray.get(generate_ref)(item))


def iter_results(
    dataset: ray.data.Dataset | ray.data.DataIterator, prefetch_count: int = 1
) -> Iterator[Any]:
    """Yield the values of a dataset from `map_items`. A task's WildtextError is raised as is."""
    try:
        for block in dataset.iter_batches(
            batch_size=1, batch_format="pyarrow", prefetch_batches=prefetch_count
        ):
            yield from deserialize_block(block)
    except ray.exceptions.RayError as error:
        if cause := find_user_error(error):
            raise cause from error
        raise


def find_user_error(error: BaseException | None) -> WildtextError | None:
    """Return the WildtextError that Ray has wrapped in `error`, if there is one."""
    while error is not None:
        if isinstance(error, ray.exceptions.RayTaskError):
            error = error.cause
        elif isinstance(error, WildtextError):
            return error
        else:
            error = error.__cause__
    return None
