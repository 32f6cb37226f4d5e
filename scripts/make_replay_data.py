"""Regenerates the synthetic data that fine-tuning replays. It needs the fonts of `wildtext synth`.

The backgrounds are procedural and the texts are built in, so the data carries no dataset's terms.
"""

import io
import shutil
from dataclasses import replace
from itertools import chain

from PIL import Image

from wildtext.datasets.shards.dataset import write_shards
from wildtext.structures.annotations import Sample
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.crops import generate_crop
from wildtext.synthesis.pages import generate_page
from wildtext.synthesis.scenes import generate_scene
from wildtext.training.data import REPLAY_DIRECTORY

SCENE_COUNT = 120
PAGE_COUNT = 20
CROP_COUNT = 1500
SEED = 1000  # differs from the training data's
WEBP_QUALITY = 40  # the data is part of the wheel


def compress_sample(sample: Sample) -> Sample:
    buffer = io.BytesIO()
    Image.open(io.BytesIO(sample.image)).save(buffer, "WEBP", quality=WEBP_QUALITY)
    return replace(sample, image=buffer.getvalue())


def main() -> None:
    assets = SynthesisAssets.load()
    scenes = (generate_scene(assets, SEED, index) for index in range(SCENE_COUNT))
    pages = (generate_page(assets, SEED, index) for index in range(PAGE_COUNT))
    crops = (generate_crop(assets, SEED, index) for index in range(CROP_COUNT))
    shutil.rmtree(REPLAY_DIRECTORY, ignore_errors=True)
    images = map(compress_sample, chain(scenes, pages))
    write_shards(images, REPLAY_DIRECTORY / "scenes", "wildtext-replay", 0, "scenes")
    images = map(compress_sample, crops)
    write_shards(images, REPLAY_DIRECTORY / "crops", "wildtext-replay", 0, "crops")


if __name__ == "__main__":
    main()
