"""The one table of formats, which serves `prepare`, `evaluate` and `export`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from wildtext.datasets.export_record import ExportRecord, get_image_directory
from wildtext.datasets.formats import (
    alto,
    coco,
    coco_text,
    crops,
    csv_table,
    document_datasets,
    hocr,
    icdar,
    icdar2013,
    icdar2015,
    jsonl,
    label_studio,
    labelme,
    msra_td500,
    page_xml,
    plain_text,
    ppocr,
    street_datasets,
    total_text,
)
from wildtext.datasets.formats.pdf import writer as pdf
from wildtext.datasets.records import (
    DatasetRecord,
    DatasetSource,
    OpenedDataset,
    list_images,
    open_records,
)
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.datasets.staging import check_is_committed
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Sample, Split

RecordReader = Callable[[DatasetSource], Iterable[DatasetRecord]]


@dataclass(frozen=True)
class Writer:
    """How `export` writes a format."""

    write: Callable[[Iterable[ExportRecord], Path], None]
    """Consumes the records once, and writes them to a staged path."""
    output_kind: Literal["file", "directory"] = "directory"
    companions: tuple[Callable[[Path], Path], ...] = ()
    """For a file, the functions that name what is written beside it."""
    reads_images: bool = True
    includes_errors: bool = False
    """Whether it also receives the rows of images that could not be labeled."""
    requires_text: bool = False
    """Whether it is useless without recognized text."""


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[DatasetSource], OpenedDataset] | None = None
    writer: Writer | None = None
    file_writers: Mapping[str, Writer] = field(default_factory=dict)
    """By suffix: these replace `writer` for an output path such as all.pdf."""


def _make_format(name: str, read_records: RecordReader, writer: Writer | None = None) -> Format:
    return Format(name, partial(open_records, read_records), writer)


def _read_text_free(source: DatasetSource) -> Iterator[DatasetRecord]:
    return map(DatasetRecord, list_images(source.path))


def _open_shards(source: DatasetSource) -> OpenedDataset:
    """The validation split stands in for a test split. `prepare` splits both of them again."""
    dataset = ShardedDataset.open(source.path)
    splits: list[Split] = ["val"] if source.split == "test" else ["train", "val"]
    sample_count = sum(dataset.manifest.samples[split] for split in splits)
    samples = chain.from_iterable(map(dataset.read_samples, splits))
    return OpenedDataset(sample_count, samples, source.notes, dataset.manifest.content)


_FORMATS = [
    _make_format("total-text", total_text.read_records),
    _make_format("coco-text", coco_text.read_records),
    _make_format("icdar2013", icdar2013.read_records),
    _make_format("icdar2015", icdar2015.read_records),
    _make_format("msra-td500", msra_td500.read_records),
    _make_format("vintext", street_datasets.read_vintext),
    _make_format("hindi-signs", street_datasets.read_hindi_signs),
    _make_format("korean-signs", street_datasets.read_korean_signs),
    _make_format("taiwan-streets", street_datasets.read_taiwan_streets),
    _make_format("funsd", document_datasets.read_funsd),
    _make_format("xfund", document_datasets.read_xfund),
    _make_format("tibetan-books", document_datasets.read_tibetan_books),
    _make_format("woodblock-lines", document_datasets.read_woodblock_lines),
    _make_format("text-free", _read_text_free),
    Format("shards", _open_shards),
    Format(
        "jsonl",
        jsonl.open_dataset,
        Writer(jsonl.write_records, "file", reads_images=False, includes_errors=True),
    ),
    _make_format(
        "coco", coco.read_records, Writer(coco.write_records, "file", (get_image_directory,))
    ),
    _make_format(
        "label-studio",
        label_studio.read_records,
        Writer(
            label_studio.write_records,
            "file",
            (get_image_directory, label_studio.get_interface_path),
        ),
    ),
    _make_format("labelme", labelme.read_records, Writer(labelme.write_records)),
    _make_format("ppocr", ppocr.read_records, Writer(ppocr.write_records)),
    _make_format("icdar", icdar.read_records, Writer(icdar.write_records)),
    _make_format("crops", crops.read_records, Writer(crops.write_records)),
    _make_format("alto", alto.read_records, Writer(alto.write_records)),
    _make_format("page-xml", page_xml.read_records, Writer(page_xml.write_records)),
    Format("hocr", writer=Writer(hocr.write_records)),
    Format("csv", writer=Writer(csv_table.write_records, "file", reads_images=False)),
    Format(
        "text",
        writer=Writer(plain_text.write_directory, reads_images=False, requires_text=True),
        file_writers={
            ".txt": Writer(plain_text.write_file, "file", reads_images=False, requires_text=True)
        },
    ),
    Format(
        "pdf",
        writer=Writer(pdf.write_directory, requires_text=True),
        file_writers={".pdf": Writer(pdf.write_file, "file", requires_text=True)},
    ),
]
FORMATS = {entry.name: entry for entry in _FORMATS}
READABLE_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.read)
WRITABLE_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.writer)


def open_dataset(format_name: str, path: Path, split: Split) -> OpenedDataset:
    """Read and check all the annotations of a split. Its images are read lazily.

    Args:
        format_name: One of `READABLE_FORMATS`.
        path: The dataset's file or directory.
        split: "train" or "test". Formats without splits return everything.
    """
    if not (entry := FORMATS.get(format_name)) or not entry.read:
        raise _make_unknown_format_error(format_name, READABLE_FORMATS)
    check_is_committed(path)
    return entry.read(DatasetSource(path, split))


def read_dataset(format_name: str, path: Path, split: Split) -> Iterator[Sample]:
    """Return the samples of `open_dataset`."""
    return open_dataset(format_name, path, split).samples


def get_writer(format_name: str, output_path: Path) -> Writer:
    if not (entry := FORMATS.get(format_name)) or not entry.writer:
        raise _make_unknown_format_error(format_name, WRITABLE_FORMATS)
    return entry.file_writers.get(output_path.suffix.lower(), entry.writer)


def _make_unknown_format_error(format_name: str, choices: Iterable[str]) -> WildtextError:
    return WildtextError(f"unknown format {format_name!r}: choose from {', '.join(choices)}")
