"""wildtext synth"""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wildtext.cli import options
from wildtext.cli.console import print_line, suppress_native_stderr, track_progress
from wildtext.cli.prepare import print_manifest
from wildtext.datasets.shards.dataset import write_shards
from wildtext.distributed.cluster import DEFAULT_WAIT_TIMEOUT_S, connect_ray
from wildtext.structures.annotations import Sample
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.generators import GENERATORS, SampleKind
from wildtext.synthesis.languages import LANGUAGES

_LANGUAGE_CODES = ", ".join(language.code for language in LANGUAGES)
_MAX_IN_PROCESS_TASKS = 8  # these finish before Ray would have made up for its start-up time


def synth(
    kind: Annotated[
        SampleKind, Argument(help="Scenes with signs, single regions for a classifier, or pages.")
    ],
    output_directory: options.ShardsOutput,
    count: Annotated[int, Option(min=1, help="The number of samples.")] = 1000,
    seed: Annotated[int, Option(min=0, help="The same seed and inputs give the same data.")] = 0,
    backgrounds: Annotated[
        list[Path] | None,
        options.path_option(help="Shards, or a directory of images without text. Repeatable."),
    ] = None,
    fonts: Annotated[
        list[Path] | None, Option(help="A font file or a directory of them. Repeatable.")
    ] = None,
    system_fonts: Annotated[bool, Option(help="Use the installed fonts too.")] = True,
    texts: Annotated[
        list[Path] | None, Option(help="A UTF-8 file or a directory of .txt files. Repeatable.")
    ] = None,
    language: Annotated[
        list[str] | None, Option(help=f"One of {_LANGUAGE_CODES}. Repeatable.", show_default="all")
    ] = None,
    val_fraction: options.ValFraction = 0.03,
    name: Annotated[
        str | None,
        Option(
            help="The dataset's name in recipes.",
            show_default="synthetic, synthetic-crops or synthetic-pages",
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="Concurrent Ray tasks.", show_default="one for each core")
    ] = None,
    address: options.Address = None,
    wait: options.Wait = DEFAULT_WAIT_TIMEOUT_S,
) -> None:
    """Generate signs or pages in many scripts, as shards."""
    assets = SynthesisAssets.load(
        language or (), fonts or (), texts or (), backgrounds or (), system_fonts
    )
    for sampler in assets.text_samplers:
        print_line(
            f"{sampler.language.code}: {sum(map(len, sampler.font_collections))} font families, "
            f"{len(sampler.phrases)} real phrases"
        )

    generator = GENERATORS[kind]
    generate = partial(generator.generate, assets, seed)
    tasks = list(batched(range(count), generator.samples_per_task))
    if len(tasks) <= _MAX_IN_PROCESS_TASKS and not workers and not address:
        samples = (generate(index) for index in range(count))
    else:
        samples = _generate_on_ray(generate, tasks, workers, address, wait)
    with suppress_native_stderr(), closing(samples):
        manifest = write_shards(
            track_progress("Generating", samples, count),
            output_directory,
            name or generator.dataset_name,
            val_fraction,
            generator.content,
        )
    print_manifest(manifest, output_directory)


def _generate_on_ray(
    generate: Callable[[int], Sample],
    tasks: list[tuple[int, ...]],
    workers: int | None,
    address: str | None,
    wait_timeout_s: float,
) -> Generator[Sample]:
    with connect_ray(address, wait_timeout_s) as cluster:
        from wildtext.distributed._tasks import iter_results, map_items

        max_tasks = cluster.resolve_worker_count(workers, gpu=False)
        dataset = map_items(lambda indices: list(map(generate, indices)), tasks, max_tasks)
        for samples in iter_results(dataset):
            yield from samples
