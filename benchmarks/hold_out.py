"""Splits the real Chinese and Tibetan into shards to train a classifier on, and crops to test it.

The test crops come from images and volumes that are in neither split of those shards.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image

from wildtext.datasets.formats.registry import read_dataset
from wildtext.datasets.records import DatasetRecord, list_images, load_record
from wildtext.datasets.shards.dataset import assign_split, write_shards
from wildtext.geometry import ribbons
from wildtext.imaging.crops import rectify_region
from wildtext.imaging.distortions import binarize
from wildtext.imaging.lazy_image import LazyImage
from wildtext.structures.annotations import Sample
from wildtext.structures.scripts import NON_TEXT

# The hash is that of `prepare`, so these include every image that the detector was validated on.
MSRA_FRACTION, VOLUME_FRACTION = 0.36, 0.4
PATCHES_PER_IMAGE = 2
Crop = tuple[str, str, np.ndarray]


def is_held_out(name: str, fraction: float) -> bool:
    return assign_split(name, fraction) == "val"


def is_volume_held_out(line: Path) -> bool:
    return is_held_out(re.sub(r"\d{4}_\d+$", "", line.stem), VOLUME_FRACTION)


def crop_lines(samples: Iterable[Sample]) -> Iterator[Crop]:
    for sample in samples:
        pixels = LazyImage(sample.image).get_pixels()
        for index, line in enumerate(sample.annotations):
            if line.script:
                ribbon = ribbons.from_polygon(line.polygon, pairs=2)
                size = (
                    round(float(ribbons.compute_length(ribbon))),
                    round(float(ribbons.compute_height(ribbon))),
                )
                yield line.script, f"{sample.name}-{index}", rectify_region(pixels, ribbon, *size)


def sample_patches(images: Iterable[Path]) -> Iterator[Crop]:
    """Yield random line-shaped patches, like the paper's non-text samples."""
    rng = np.random.default_rng(0)
    for path in images:
        pixels = LazyImage(path).get_pixels()
        for index in range(PATCHES_PER_IMAGE):
            height = int(rng.integers(16, 64))
            width = min(int(height * rng.uniform(1.5, 6)), pixels.shape[1])
            top, left = rng.integers(np.array(pixels.shape[:2]) - (height, width) + 1)
            yield NON_TEXT, f"{path.stem}-{index}", pixels[top : top + height, left : left + width]


def main(
    msra: Path,
    training_lines: Annotated[Path, typer.Argument(help="OpenPecha lines to train on.")],
    test_lines: Annotated[
        Path, typer.Argument(help="OpenPecha lines to test on; may be the same.")
    ],
    text_free: Annotated[Path, typer.Argument(help="Images that no model has trained on.")],
    shards: Annotated[Path, typer.Option()],
    crops: Annotated[Path, typer.Option(help="Gets class directories in plain/ and binarized/.")],
) -> None:
    images = list(read_dataset("msra-td500", msra, "train"))
    rest = (
        replace(s, name=f"{s.name}-rest") for s in images if not is_held_out(s.name, MSRA_FRACTION)
    )
    write_shards(rest, shards / "msra-rest", "msra-rest", val_fraction=0.1)
    records = (
        DatasetRecord(p, crop_class="tibetan")
        for p in list_images(training_lines)
        if not is_volume_held_out(p)
    )
    write_shards(map(load_record, records), shards / "print", "print", 0.1, content="crops")

    test = [
        *crop_lines(sample for sample in images if is_held_out(sample.name, MSRA_FRACTION)),
        *(
            ("tibetan", p.stem, LazyImage(p).get_pixels())
            for p in list_images(test_lines)
            if is_volume_held_out(p)
        ),
        *sample_patches(list_images(text_free)),
    ]
    for script, name, pixels in test:
        for version, copy in {"plain": pixels, "binarized": binarize(pixels)}.items():
            (crops / version / script).mkdir(parents=True, exist_ok=True)
            Image.fromarray(copy).save(crops / version / script / f"{name}.png")


if __name__ == "__main__":
    typer.run(main)
