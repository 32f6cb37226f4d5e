"""The export job: filters rows, reads their images and streams both to a format's writer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.registry import Writer, get_writer
from wildtext.datasets.staging import stage_directory, stage_file
from wildtext.errors import ImageError, WildtextError
from wildtext.store.labeled_images import read_labeled_images
from wildtext.store.manifest import read_manifest
from wildtext.store.reader import iter_rows, require_outside_labels
from wildtext.store.schema import Row

MAX_REPORTED_ERRORS = 5


@dataclass(frozen=True)
class RegionFilter:
    """Which regions to export. The default keeps all."""

    scripts: Sequence[str] = ()
    min_score: float = 0
    min_script_score: float = 0

    def filter_row(self, row: Row) -> Row | None:
        """Return the row with the matching regions, each with its original `index`.

        A row without a match gives None, since its image is not known to be free of text.
        """
        regions = [
            region | {"index": index}
            for index, region in enumerate(row["regions"])
            if (region["script"] in self.scripts or not self.scripts)
            and region["score"] >= self.min_score
            and region["script_score"] >= self.min_script_score
        ]
        is_active = self.scripts or self.min_score or self.min_script_score
        return row | {"regions": regions} if regions or not is_active else None


@dataclass
class ExportSummary:
    image_count: int = 0
    region_count: int = 0
    error_row_count: int = 0
    """Rows that were left out because their image could not be labeled."""
    unreadable_count: int = 0
    """Images that were left out because they are missing or have changed since labeling."""
    first_errors: list[ImageError] = field(default_factory=list)
    """The errors of the first few of those."""


def export_labels(
    labels_directory: Path,
    format_name: str,
    output_path: Path,
    region_filter: RegionFilter | None = None,
) -> ExportSummary:
    """Export label output in bounded memory. The output appears only once it is complete.

    Args:
        labels_directory: The output of `label`.
        format_name: A writable format of the registry.
        output_path: A new file, or a new or empty directory, depending on the format.
        region_filter: Which regions to keep. None keeps all.
    """
    writer, summary = get_writer(format_name, output_path), ExportSummary()
    require_outside_labels(output_path, labels_directory)
    dpi = read_manifest(labels_directory).dpi
    rows = _select_rows(
        iter_rows(labels_directory), region_filter or RegionFilter(), writer, summary
    )
    if writer.reads_images:
        records = _read_images(rows, dpi, summary)
    else:
        records = (ExportRecord(row, dpi) for row in rows)

    if writer.output_kind == "file":
        staging = stage_file(output_path, [get_path(output_path) for get_path in writer.companions])
    else:
        staging = stage_directory(output_path)
    with staging as staged_path:
        if writer.requires_text:
            _require_text(labels_directory, format_name)
        writer.write(_count_records(records, summary), staged_path)
        if summary.unreadable_count and not summary.image_count:
            raise WildtextError(
                f"none of the {summary.unreadable_count} labeled images could be read. The first "
                f"is {summary.first_errors[0]}"
            )
    return summary


def _require_text(labels_directory: Path, format_name: str) -> None:
    has_regions = False
    for row in iter_rows(labels_directory):
        if any(region.get("text") is not None for region in row["regions"]):
            return
        has_regions |= bool(row["regions"])
    if has_regions:
        raise WildtextError(
            f"--format {format_name} needs recognized text, and {labels_directory} has none: "
            f"run `label --recognize` with a new --out"
        )


def _select_rows(
    rows: Iterable[Row], region_filter: RegionFilter, writer: Writer, summary: ExportSummary
) -> Iterator[Row]:
    scripts: set[str] = set()
    for row in rows:
        scripts.update(region["script"] for region in row["regions"])
        if row["error"] and not writer.includes_errors:
            summary.error_row_count += 1
        elif filtered := region_filter.filter_row(row):
            yield filtered
    if region_filter.scripts and scripts.isdisjoint(region_filter.scripts):
        raise WildtextError(
            f"no region is {' or '.join(region_filter.scripts)}: the labels have "
            f"{', '.join(sorted(scripts)) or 'none'}"
        )


def _read_images(rows: Iterable[Row], dpi: float, summary: ExportSummary) -> Iterator[ExportRecord]:
    for result in read_labeled_images(rows, dpi):
        if isinstance(result, ImageError):
            summary.unreadable_count += 1
            summary.first_errors = [*summary.first_errors, result][:MAX_REPORTED_ERRORS]
        else:
            yield ExportRecord(result.row, dpi, result)


def _count_records(
    records: Iterable[ExportRecord], summary: ExportSummary
) -> Iterator[ExportRecord]:
    for record in records:
        summary.image_count += 1
        summary.region_count += len(record.regions)
        yield record
