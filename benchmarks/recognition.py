"""Recognition accuracy and speed on one thread, beside Tesseract's and RapidOCR's own pipelines.

    python benchmarks/recognition.py books DATA/tibetan/books
    python benchmarks/recognition.py funsd DATA/funsd/training_data --limit 20
    python benchmarks/recognition.py xfund DATA/xfund --limit 20

Books are scored by character error rate in reading order, without white space, and without the
regions that have no transcription. Forms have no single reading order, so they are scored by the
recall and precision of the multiset of words, and of characters, on each page.
"""

import argparse
import json
import os
import subprocess
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from wildtext import Pipeline
from wildtext.geometry.polygons import is_covered, to_geometries
from wildtext.structures.region import group_lines

type Words = list[tuple[str, np.ndarray]]
"""Each word or line in reading order, with its center."""


def compute_edit_distance(first: str, second: str) -> int:
    codes, offsets = np.array([*map(ord, second)]), np.arange(len(second) + 1)
    row = offsets
    for character in first:
        row = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (codes != ord(character)))]
        row = np.minimum.accumulate(row - offsets) + offsets
    return int(row[-1])


def get_cpu_time() -> float:
    return sum(os.times()[:4])  # includes child processes


def read_with_wildtext(pipeline: Pipeline, path: Path) -> Words:
    regions = (region for line in group_lines(pipeline(path).regions) for region in line)
    return [(region.text or "", np.mean(region.polygon, axis=0)) for region in regions]


def read_with_tesseract(path: Path) -> Words:
    command = ["tesseract", str(path), "stdout", "-l", "bod", "--psm", "6", "tsv"]
    table = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    rows = [line.split("\t") for line in table.splitlines()[1:]]
    return [(row[11], np.array(row[6:8], int) + np.array(row[8:10], int) / 2) for row in rows]


def load_rapidocr() -> Callable[[Path], Words]:
    from rapidocr import RapidOCR

    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"}
    engine = RapidOCR(params=threads)
    return lambda path: [(text, np.zeros(2)) for text in engine(str(path)).txts or ()]


def score_books(directory: Path, read: Callable[[Path], Words], limit: int) -> str:
    error_count = character_count = 0
    for name, lines in list(json.loads((directory / "labels.json").read_text()).items())[:limit]:
        texts, centers = zip(*read(directory / name), strict=True)
        ignored = to_geometries([np.array(x["polygon"]) for x in lines if not x.get("text")])
        is_ignored = is_covered(np.array(centers), ignored)
        actual = "".join("".join(np.array(texts)[~is_ignored]).split())
        expected = "".join("".join(line.get("text") or "" for line in lines).split())
        error_count += compute_edit_distance(actual, expected)
        character_count += len(expected)
    return f"character error rate {error_count / character_count:.2%}"


def iter_forms(name: str, directory: Path) -> Iterator[tuple[Path, str]]:
    if name == "funsd":
        for path in sorted(directory.glob("images/*.png")):
            form = json.loads((directory / "annotations" / f"{path.stem}.json").read_text())["form"]
            yield path, " ".join(word["text"] for field in form for word in field["words"])
    else:
        for line in (directory / "train.json").read_text().splitlines():
            file_name, fields = line.split("\t", 1)
            text = " ".join(field["transcription"] for field in json.loads(fields))
            yield directory / "image" / file_name, text


def score_forms(forms: list[tuple[Path, str]], read: Callable[[Path], Words]) -> str:
    totals = {"words": np.zeros(3), "characters": np.zeros(3)}
    for path, ground_truth in forms:
        texts = ground_truth, " ".join(text for text, _ in read(path))
        words = [unicodedata.normalize("NFKC", text).split() for text in texts]
        for unit, tokens in ("words", words), ("characters", map("".join, words)):
            expected, actual = map(Counter, tokens)
            totals[unit] += (expected & actual).total(), expected.total(), actual.total()
    return ", ".join(
        f"{unit} recall {matched / expected:.1%} precision {matched / actual:.1%}"
        for unit, (matched, expected, actual) in totals.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["books", "funsd", "xfund"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--limit", type=int, default=1000)
    parser.add_argument("--detector", type=Path)
    arguments = parser.parse_args()
    os.environ["OMP_THREAD_LIMIT"] = "1"
    cv2.setNumThreads(1)

    pipeline = Pipeline.load(arguments.detector, recognize=True, threads=1)
    is_books = arguments.dataset == "books"
    readers = {"wildtext": lambda path: read_with_wildtext(pipeline, path)}
    readers |= {"Tesseract": read_with_tesseract} if is_books else {"RapidOCR": load_rapidocr()}
    for name, read in readers.items():
        start = get_cpu_time()
        if is_books:
            scores = score_books(arguments.directory, read, arguments.limit)
        else:
            forms = list(iter_forms(arguments.dataset, arguments.directory))
            scores = score_forms(forms[: arguments.limit], read)
        print(f"{name}: {scores}; {get_cpu_time() - start:.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()
