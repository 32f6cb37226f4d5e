"""Recognition with the Tesseract program."""

import io
import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import cv2
import numpy as np
from PIL import Image

from wildtext.errors import WildtextError

RAW_LINE_MODE = "13"
"""The page segmentation mode. Mode 7 runs layout analysis, which drops some Tibetan lines."""
INPUT_HEIGHT_PX = 72
MAX_INPUT_WIDTH_PX = 16_000
BORDER_PX = 8
MAX_INTRUSION_FRACTION = 0.3
MIN_CROPS_PER_PROCESS = 8
"""Fewer crops do not make up for loading the language model again."""
TIMEOUT_PER_CROP_S = 30


class TesseractRecognizer:
    """Sends a batch of crops to one process, as the pages of a TIFF.

    Args:
        language: Tesseract's language code, or several joined by `+`.
        threads: The maximum number of concurrent processes.

    Raises:
        WildtextError: The program or the language is not installed.
    """

    def __init__(self, language: str = "bod", threads: int = 1) -> None:
        self._language, self._threads = language, threads
        packages = " ".join(f"tesseract-ocr-{code}" for code in language.split("+"))
        hint = f"on Debian or Ubuntu, run `apt install {packages.replace('_', '-')}`"
        try:
            installed = _run_tesseract(["--list-langs"]).splitlines()[1:]
            self.version = _run_tesseract(["--version"]).split()[1]
        except OSError as error:
            raise WildtextError(f"cannot run tesseract ({error.strerror}): {hint}") from error
        if missing := set(language.split("+")) - set(installed):
            raise WildtextError(f"tesseract has no language {', '.join(sorted(missing))}: {hint}")

    def recognize(self, crops: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        count = max(min(self._threads, len(crops) // MIN_CROPS_PER_PROCESS), 1)
        with ThreadPoolExecutor(count) as pool:
            batches = list(pool.map(self._recognize_batch, (crops[i::count] for i in range(count))))
        return [batches[index % count][index // count] for index in range(len(crops))]

    def _recognize_batch(self, crops: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        first, *others = (Image.fromarray(_preprocess_crop(crop)) for crop in crops)
        tiff = io.BytesIO()
        first.save(tiff, "TIFF", save_all=True, append_images=others, dpi=(300, 300))
        options = ["-l", self._language, "--psm", RAW_LINE_MODE, "-c", "tessedit_create_tsv=1"]
        table = _run_tesseract(["stdin", "stdout", *options], tiff.getvalue(), len(crops))
        words: list[list[tuple[str, float]]] = [[] for _ in crops]
        for line in table.rstrip("\n").split("\n")[1:]:
            _, page, *_, confidence, text = line.split("\t")
            # In this mode Tesseract outputs a character even for a blank image.
            if text.strip() and np.ptp(crops[int(page) - 1]):
                words[int(page) - 1].append((text.strip(), float(confidence) / 100))
        return [
            (" ".join(text for text, _ in line), fmean(score for _, score in line) if line else 0.0)
            for line in words
        ]


def _preprocess_crop(crop: np.ndarray) -> np.ndarray:
    """Return dark grayscale text on a light background, trimmed as Tesseract trims its lines."""
    gray = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    threshold, _ = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)
    is_text = gray <= threshold
    if is_text.mean() > 0.5:  # most pixels are background, so the text is the lighter part
        gray, is_text = 255 - gray, ~is_text
    background = np.median(gray[~is_text])  # at least half of the pixels

    # Strokes of the adjacent lines touch the top or bottom edge and stay outside the middle.
    _, labels = cv2.connectedComponents(is_text.astype(np.uint8))
    inset = int(len(gray) * MAX_INTRUSION_FRACTION)
    intruders = np.setdiff1d(labels[[0, -1]], labels[inset : len(gray) - inset])
    is_intruder = np.isin(labels, intruders) & is_text
    gray[cv2.dilate(is_intruder.astype(np.uint8), np.ones((3, 3))) > 0] = background
    left, top, width, height = cv2.boundingRect((is_text & ~is_intruder).astype(np.uint8))
    if height:
        gray = gray[top : top + height, left : left + width]

    scale = min(INPUT_HEIGHT_PX / gray.shape[0], MAX_INPUT_WIDTH_PX / gray.shape[1])
    size = max(round(gray.shape[1] * scale), 1), max(round(gray.shape[0] * scale), 1)
    gray = cv2.resize(gray, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    return np.pad(gray, BORDER_PX, constant_values=background)


def _run_tesseract(arguments: list[str], content: bytes = b"", crop_count: int = 1) -> str:
    # OpenMP makes Tesseract slower on single lines, and would oversubscribe a worker's core.
    process = subprocess.run(
        ["tesseract", *arguments],
        input=content,
        capture_output=True,
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},
        timeout=TIMEOUT_PER_CROP_S * crop_count,
    )
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip()[-300:]
        raise WildtextError(f"tesseract exited with status {process.returncode}: {cause}")
    return process.stdout.decode(errors="replace")
