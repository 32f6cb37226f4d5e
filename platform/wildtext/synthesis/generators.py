"""The kinds of sample that `wildtext synth` generates."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from wildtext.datasets.shards.dataset import Content
from wildtext.structures.annotations import Sample
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.crops import generate_crop
from wildtext.synthesis.pages import generate_page
from wildtext.synthesis.scenes import generate_scene


class SampleKind(StrEnum):
    scenes = "scenes"
    crops = "crops"
    pages = "pages"


@dataclass(frozen=True)
class SampleGenerator:
    generate: Callable[[SynthesisAssets, int, int], Sample]
    """Takes the assets, a seed and the sample's index."""
    dataset_name: str
    """The default name of its dataset."""
    content: Content
    samples_per_task: int
    """About a second of work or more, to amortize the cost of a Ray task."""


GENERATORS = {
    SampleKind.scenes: SampleGenerator(generate_scene, "synthetic", "scenes", 50),
    SampleKind.crops: SampleGenerator(generate_crop, "synthetic-crops", "crops", 200),
    SampleKind.pages: SampleGenerator(generate_page, "synthetic-pages", "scenes", 25),
}
