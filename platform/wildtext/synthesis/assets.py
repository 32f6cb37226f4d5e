"""The fonts, texts and background images from which samples are generated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildtext.datasets.records import DatasetRecord, list_images, load_record
from wildtext.datasets.sampler import ShardSampler
from wildtext.datasets.shards.dataset import MANIFEST_NAME, ShardedDataset
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Sample
from wildtext.synthesis.fonts import (
    Font,
    FontFamilies,
    group_by_family,
    list_installed_fonts,
    scan_fonts,
)
from wildtext.synthesis.languages import LANGUAGES, LanguageSpec, Rng
from wildtext.utils.paths import list_directory, read_text

_MAX_REAL_TEXT_FRACTION = 0.6
_MAX_PHRASE_COUNT = 20_000  # per language; they are sent to every worker
_MAX_FONT_ATTEMPTS = 100


@dataclass(frozen=True)
class TextSampler:
    """Samples fonts and texts for one language."""

    language: LanguageSpec
    font_collections: list[FontFamilies]
    """The user's fonts and the system's, if not empty. Both are sampled equally often."""
    phrases: list[str]
    """Real text, each item for one region."""

    def sample_texts(self, count: int, rng: Rng) -> tuple[Font, list[str]]:
        """Return a font, and the texts of `count` regions for which it has every glyph."""
        for _ in range(_MAX_FONT_ATTEMPTS):
            # The family is sampled first, so that those with many faces do not dominate.
            font = sample_item(sample_item(sample_item(self.font_collections, rng), rng), rng)
            candidates = (self._sample_text(rng) for _ in range(2 * count))
            if len(texts := list(filter(font.has_glyphs, candidates))) >= count:
                return font, texts[:count]
        raise WildtextError(
            f"the fonts for {self.language.code} lack too many glyphs: "
            f"install {self.language.package}"
        )

    def _sample_text(self, rng: Rng) -> str:
        # A few stray words in a text of another script must not appear on every sign.
        real_fraction = _MAX_REAL_TEXT_FRACTION * len(self.phrases) / (len(self.phrases) + 30)
        if rng.random() < real_fraction:
            return sample_item(self.phrases, rng)
        return self.language.generate_text(rng)


@dataclass(frozen=True)
class SynthesisAssets:
    """Everything that generation reads. It is picklable, and refers to fonts and images by path."""

    text_samplers: list[TextSampler]
    background_samplers: list[ShardSampler]
    """Backgrounds from sharded datasets, whose annotations are kept."""
    background_paths: list[Path]
    """Backgrounds without text."""

    @classmethod
    def load(
        cls,
        languages: Sequence[str] = (),
        fonts: Sequence[Path] = (),
        texts: Sequence[Path] = (),
        backgrounds: Sequence[Path] = (),
        system_fonts: bool = True,
    ) -> SynthesisAssets:
        """Find the assets, and raise WildtextError if a language has no font.

        Args:
            languages: Language codes. Empty selects all of `LANGUAGES`.
            fonts: Font files, or directories of them.
            texts: UTF-8 files, or directories of .txt files.
            backgrounds: Sharded datasets, or directories of images without text.
            system_fonts: Whether to use the installed fonts too.
        """
        codes = [language.code for language in LANGUAGES]
        if unknown := set(languages) - set(codes):
            raise WildtextError(f"unknown language {min(unknown)}: choose from {', '.join(codes)}")
        selected = [language for language in LANGUAGES if language.code in (languages or codes)]
        user_fonts = [font for path in fonts for font in scan_fonts(path)]
        collections = [user_fonts, list_installed_fonts() if system_fonts else []]
        text_samplers = _build_text_samplers(selected, collections, texts)

        samplers, paths = [], []
        for path in backgrounds:
            if (path / MANIFEST_NAME).exists():
                samplers.append(ShardedDataset.open(path).create_sampler("train"))
            elif images := list_images(path):
                paths += images
            else:
                raise WildtextError(
                    f"{path} is neither a sharded dataset nor a directory of images"
                )
        return cls(text_samplers, samplers, paths)

    def choose_text_sampler(self, rng: Rng) -> TextSampler:
        """Choose a language by its weight."""
        weights = np.array([sampler.language.weight for sampler in self.text_samplers])
        return self.text_samplers[rng.choice(len(weights), p=weights / weights.sum())]

    def sample_background(self, rng: Rng) -> Sample | None:
        """Return a uniformly chosen background, or None if there are none."""
        paths = self.background_paths
        index = int(rng.integers(max(sum(map(len, self.background_samplers)) + len(paths), 1)))
        for sampler in self.background_samplers:
            if index < len(sampler):
                return next(sampler.read_range(index, index + 1, seed=0))
            index -= len(sampler)
        return load_record(DatasetRecord(paths[index])) if paths else None


def sample_item[T](items: Sequence[T], rng: Rng) -> T:
    return items[int(rng.integers(len(items)))]


def _build_text_samplers(
    languages: Sequence[LanguageSpec], font_collections: Sequence[list[Font]], texts: Sequence[Path]
) -> list[TextSampler]:
    files = [file for path in texts for file in (list_directory(path) if path.is_dir() else [path])]
    text = "\n".join(read_text(file) for file in files if file in texts or file.suffix == ".txt")
    samplers = []
    for language in languages:
        families = [group_by_family(fonts, language.test_characters) for fonts in font_collections]
        phrases = re.findall(language.phrase_pattern, text)
        phrases = phrases[:: 1 + len(phrases) // _MAX_PHRASE_COUNT]
        samplers.append(TextSampler(language, list(filter(None, families)), phrases))

    if unsupported := [sampler.language for sampler in samplers if not sampler.font_collections]:
        packages = sorted({language.package for language in unsupported})
        raise WildtextError(
            f"no font supports {', '.join(language.code for language in unsupported)}: install "
            f"{' '.join(packages)}, or choose --language"
        )
    if texts and not any(sampler.phrases for sampler in samplers):
        raise WildtextError("--texts has no words in the selected languages")
    return samplers
