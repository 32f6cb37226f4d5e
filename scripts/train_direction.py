"""Train the network that tells forward text from text rotated by 180 degrees.

    python scripts/train_direction.py direction.onnx --texts data/text --shards shards/total-text

It learns from synthetic pages and signs, and from the level text of any datasets. It takes about
four minutes on one core.
"""

import argparse
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.geometry import ribbons
from wildtext.geometry.reading_order import orient_forward
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.direction import preprocess_crop
from wildtext.inference.loader import load_cropper
from wildtext.modeling.layers import build_conv_norm_relu
from wildtext.modeling.networks import ExampleInput
from wildtext.modeling.serialization.export import export_graph
from wildtext.structures.annotations import Sample
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.pages import generate_page
from wildtext.synthesis.scenes import generate_scene

MAX_REGIONS_PER_IMAGE = 16
VERTEX_JITTER_HEIGHTS = 0.06
VALIDATION_FRACTION = 0.05
BATCH_SIZE = 64


class DirectionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stem = (build_conv_norm_relu(*pair, 3, stride=2) for pair in pairwise((1, 16, 32, 48)))
        self.features = nn.Sequential(*stem, build_conv_norm_relu(48, 48, 3))
        self.predict = nn.Linear(48 * 4, 1)

    def forward(self, crops: Tensor) -> Tensor:
        """Return logits (batch,) of being forward, for uint8 crops (batch, height, width)."""
        centered = crops[:, None].float() - crops[:, None].float().mean((2, 3), keepdim=True)
        inputs = centered / (centered.square().mean((2, 3), keepdim=True).sqrt() + 4)
        return self.predict(self.features(inputs).mean(3).flatten(1))[:, 0]


def iter_forward_crops(samples: Iterable[Sample], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield crops of the roughly level regions, and of the columns of Chinese."""
    cropper = load_cropper()
    for sample in samples:
        annotations = [annotation for annotation in sample.annotations if not annotation.ignore]
        regions = []
        for index in rng.permutation(len(annotations))[:MAX_REGIONS_PER_IMAGE]:
            ribbon = ribbons.from_polygon(annotations[index].polygon, pairs=5)
            chord, height = ribbons.compute_chords(ribbon), ribbons.compute_height(ribbon)
            is_level = abs(chord.real) > 2 * abs(chord.imag)
            if abs(chord) > 1.3 * height and (is_level or annotations[index].script == "chinese"):
                ribbon = ribbon if orient_forward(chord) == chord else ribbon[::-1, ::-1]
                regions.append(ribbon + rng.normal(0, VERTEX_JITTER_HEIGHTS * height, (2, 1, 2)))
        crops = cropper(LazyImage(sample.image), np.array(regions))
        yield from map(preprocess_crop, chain.from_iterable(crops))


def train_network(crops: Tensor, step_count: int) -> DirectionNetwork:
    network = DirectionNetwork().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=step_count)
    targets = (torch.arange(BATCH_SIZE) % 2).float()
    for _ in range(step_count):
        batch = crops[torch.randint(len(crops), (BATCH_SIZE,))]
        batch = torch.where(torch.rand(BATCH_SIZE, 1, 1) < 0.2, 255 - batch, batch)
        batch = batch.roll(int(torch.randint(batch.shape[2], ())), 2)
        batch[::2] = batch[::2].flip(1, 2)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(network(batch), targets).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--texts", type=Path, nargs="*", default=[])
    parser.add_argument("--shards", type=Path, nargs="*", default=[])
    parser.add_argument("--pages", type=int, default=800)
    parser.add_argument("--scenes", type=int, default=150)
    parser.add_argument("--steps", type=int, default=6000)
    arguments = parser.parse_args()

    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    rng, assets = np.random.default_rng(0), SynthesisAssets.load((), (), arguments.texts, (), True)
    sources = {
        "pages": (generate_page(assets, 0, index) for index in range(arguments.pages)),
        "scenes": (generate_scene(assets, 0, index) for index in range(arguments.scenes)),
    } | {path.name: ShardedDataset.open(path).read_samples("train") for path in arguments.shards}
    training, validation = [], {}
    for name, samples in sources.items():
        crops = torch.from_numpy(np.stack(list(iter_forward_crops(samples, rng))))
        validation_count = round(VALIDATION_FRACTION * len(crops))
        validation[name] = crops[:validation_count]
        training.append(crops[validation_count:])
        print(f"{name}: {len(crops)} crops", flush=True)

    network = train_network(torch.cat(training), arguments.steps)
    for name, crops in validation.items():
        is_correct = torch.cat([network(crops) > 0, network(crops.flip(1, 2)) < 0])
        print(f"{name}: validation accuracy {is_correct.float().mean():.3f}")
    model = export_graph(network, [ExampleInput(training[0][:2], (0,))])
    arguments.output.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
