"""Labeling as a stage of the caller's own Ray Data pipeline."""

from collections.abc import Iterator
from itertools import batched
from typing import TYPE_CHECKING, Any

import cv2
import pyarrow as pa

from wildtext.config.pipeline import PipelineConfig
from wildtext.errors import ImageError, WildtextError
from wildtext.imaging.lazy_image import LazyImage
from wildtext.labeling.blocks import decode_image, encode_images
from wildtext.labeling.rows import make_result_columns, run_pipeline
from wildtext.pipeline.pipeline import Pipeline
from wildtext.pipeline.stages import ImageDecoder, RecognitionStage
from wildtext.sources.listing import stat_source
from wildtext.sources.reader import SourceReader
from wildtext.store.schema import RESULT_SCHEMA, Row

if TYPE_CHECKING:
    from ray.data import Dataset

# Ray Data's read and write tasks need a free CPU, and never start if the actors reserve them all.
_UNRESERVED_CPUS = 1
_PIXELS_COLUMN = "__wildtext_pixels"
_DOWNLOAD_COLUMN = "__wildtext_download"


def label_dataset(
    dataset: Dataset,
    image_column: str = "bytes",
    *,
    workers: int | None = None,
    workers_per_gpu: int = 1,
    batch_size: int = 32,
    **pipeline_options: Any,
) -> Dataset:
    """Return a lazy dataset with the columns `width`, `height`, `regions` and `error` added.

    Rows and other columns are kept. A bad image gets an `error` and no regions, as does a file of
    several pages, which needs `label_images`. The caller's Ray and `DataContext` are used as is.

    Args:
        dataset: A `ray.data.Dataset`.
        image_column: Holds encoded images, paths or URLs, or RGB arrays (height, width, 3).
        workers: The number of actors. The default grows from one to the CPU or GPU count.
        workers_per_gpu: With `gpu`, how many actors share each GPU.
        batch_size: The rows that an actor takes at a time.
        **pipeline_options: The options of `Pipeline.load` but `threads`, such as `gpu`.

    Raises:
        WildtextError: An option or a model directory is invalid.
    """
    import ray

    config = PipelineConfig.from_options(**pipeline_options)
    decoder = ImageDecoder.from_config(config)  # a missing detector fails here, and not in an actor
    RecognitionStage.from_config(config, threads=1)  # as does a missing engine
    resources = ray.cluster_resources()
    actor_count = workers or int(resources.get("GPU" if config.gpu else "CPU", 0))
    options: dict[str, Any] = {"batch_size": batch_size, "batch_format": "pyarrow"}
    if config.gpu:
        decode: Any = decode_batch  # Ray's annotation does not allow for `fn_args`
        dataset = dataset.map_batches(decode, fn_args=(decoder, image_column), **options)
        options |= {"num_cpus": 0, "num_gpus": 10_000 // workers_per_gpu / 10_000}
        actor_count *= 1 if workers else workers_per_gpu
    else:
        options["num_cpus"] = _compute_actor_cpus(resources.get("CPU", 0), actor_count)
    return dataset.map_batches(
        LabelBatch,
        fn_constructor_args=(config, image_column),
        compute=ray.data.ActorPoolStrategy(min_size=workers or 1, max_size=actor_count or None),
        **options,
    )


def _compute_actor_cpus(cpu_count: float, actor_count: int) -> float:
    if not cpu_count:  # an autoscaling cluster that has no workers yet
        return 1
    return min(1, int(max(cpu_count - _UNRESERVED_CPUS, 0) / actor_count * 100) / 100)


def decode_batch(batch: pa.Table, decoder: ImageDecoder, image_column: str) -> pa.Table:
    """Add the decoded pixels as a column, so that a GPU actor does not have to decode."""
    cv2.setNumThreads(1)
    values = _list_values(batch, image_column)
    contents = list(map(_read_value, values))
    images = encode_images(_decode_content(content, decoder) for content in contents)
    # A higher resolution is decoded from the content, which must not be downloaded twice.
    downloads = [
        content if isinstance(value, str) and isinstance(content, bytes) else None
        for value, content in zip(values, contents, strict=True)
    ]
    batch = batch.append_column(_DOWNLOAD_COLUMN, pa.array(downloads, pa.large_binary()))
    return batch.append_column(_PIXELS_COLUMN, images)


class LabelBatch:
    """The `map_batches` callable of `label_dataset`."""

    def __init__(self, config: PipelineConfig, image_column: str) -> None:
        cv2.setNumThreads(1)
        self._pipeline = Pipeline.from_config(config, threads=1)
        self._image_column = image_column

    def __call__(self, batch: pa.Table) -> pa.Table:
        rows: list[Row] = []
        batch_size = self._pipeline.detector.runtime.batch_policy.max_images
        for images in batched(self._iter_images(batch), batch_size):
            rows += map(make_result_columns, run_pipeline(self._pipeline, images))
        results = pa.Table.from_pylist(rows, RESULT_SCHEMA)
        replaced = {*RESULT_SCHEMA.names, _PIXELS_COLUMN, _DOWNLOAD_COLUMN}
        batch = batch.drop_columns([name for name in batch.column_names if name in replaced])
        for field, column in zip(RESULT_SCHEMA, results.columns, strict=True):
            batch = batch.append_column(field, column)
        return batch

    def _iter_images(self, batch: pa.Table) -> Iterator[LazyImage | ImageError]:
        decoder = self._pipeline.decoder
        for index, value in enumerate(_list_values(batch, self._image_column)):
            if _PIXELS_COLUMN not in batch.column_names:
                yield _decode_content(_read_value(value), decoder)
                continue
            content = batch[_DOWNLOAD_COLUMN][index].as_py() or _read_value(value)
            yield decode_image(batch[_PIXELS_COLUMN][index], content, None, decoder)


def _list_values(batch: pa.Table, column: str) -> list[Any]:
    if column not in batch.column_names:
        raise WildtextError(f"image_column is {column!r}, but the columns are {batch.column_names}")
    if isinstance(batch[column].type, pa.BaseExtensionType):  # Ray's tensors
        return [a for chunk in batch[column].chunks for a in chunk.to_numpy(zero_copy_only=False)]
    return batch[column].to_pylist()


def _read_value(value: Any) -> Any:
    if value is None:
        return ImageError("the image column is null")
    return SourceReader().read_source(stat_source(value)) if isinstance(value, str) else value


def _decode_content(content: Any, decoder: ImageDecoder) -> LazyImage | ImageError:
    try:
        return content if isinstance(content, ImageError) else decoder(content)
    except ImageError as error:
        return error
