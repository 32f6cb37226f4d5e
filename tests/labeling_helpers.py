"""Builders and readers that the tests of sources, store and labeling share."""

import io
import tarfile
import zipfile

import pyarrow.parquet as pq
from PIL import Image

from helpers import encode_image
from wildtext.sources.listing import expand_archives, list_inputs
from wildtext.sources.members import list_archive
from wildtext.sources.source import Source, SourceOptions


def make_blank(width=40, format_name="PNG", color=255):
    return encode_image(Image.new("L", (width, 32), color), format_name)


def make_document(widths, format_name="PDF"):
    """Return a file with a blank page of each width, in pixels at the default dpi."""
    first, *others = (Image.new("L", (width, 50), 255) for width in widths)
    return encode_image(first, format_name, save_all=True, append_images=others, resolution=200)


def make_archive(name, members):
    """Return the archive that `name` has the suffix of. `members` maps paths to bytes."""
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, content in members.items():
                archive.writestr(path, content)
        return buffer.getvalue()
    suffix = name.split(".")[-1].lower()
    mode = {"tar": "w", "tgz": "w:gz"}.get(suffix, f"w:{suffix}")
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for path, content in members.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def list_entries(*inputs, **options):
    entries = list_inputs(map(str, inputs))
    return list(
        expand_archives(entries, lambda s: list_archive(s, SourceOptions(**options)), lambda: 3)
    )


def list_sources(*inputs, **options):
    return [entry for entry in list_entries(*inputs, **options) if isinstance(entry, Source)]


def read_rows(directory):
    """Read the labels as users do, with PyArrow alone."""
    if hasattr(directory, "fs"):
        table = pq.read_table(directory.path, filesystem=directory.fs)
    else:
        table = pq.read_table(directory)
    return sorted(table.to_pylist(), key=lambda row: (row["uri"], row["page"]))
