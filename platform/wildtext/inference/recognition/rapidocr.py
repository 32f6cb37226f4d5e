"""Chinese and Latin recognition with the PP-OCR model inside the `rapidocr` package."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np

from wildtext.errors import WildtextError
from wildtext.inference.runtimes.onnx import create_session

MODEL_FILE = "rapidocr/models/PP-OCRv6_rec_small.onnx"
INPUT_HEIGHT_PX = 48
MIN_INPUT_WIDTH_PX = 48
MAX_INPUT_WIDTH_PX = 6400
"""A longer line is compressed, which bounds the memory of the model's attention."""
END_TRIM_HEIGHTS = 0.09
WIDTH_FACTOR = 0.9
"""The time grows with the width. Trimming half the end margins and narrowing cost no accuracy."""


class RapidOcrRecognizer:
    """Runs the model file directly, so nothing is downloaded and no crop is padded to 320 px.

    Raises:
        WildtextError: The `ocr` extra is not installed.
    """

    def __init__(self, threads: int = 1) -> None:
        try:
            package = metadata.distribution("rapidocr")
        except metadata.PackageNotFoundError as error:
            raise WildtextError(
                "the recognizer rapidocr is not installed: install wildtext with its `ocr` extra"
            ) from error
        self.version = f"{package.version} {Path(MODEL_FILE).stem}"
        self._session = create_session(Path(str(package.locate_file(MODEL_FILE))), threads)
        characters = self._session.get_modelmeta().custom_metadata_map["character"].splitlines()
        self._alphabet = ["", *characters, " "]  # class 0 is the CTC blank

    def recognize(self, crops: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        # On a CPU, batching is no faster, and its padding would make a result depend on the batch.
        return [self._recognize_crop(crop) for crop in crops]

    def _recognize_crop(self, crop: np.ndarray) -> tuple[str, float]:
        trim = min(round(END_TRIM_HEIGHTS * crop.shape[0]), crop.shape[1] // 4)
        crop = crop[:, trim : crop.shape[1] - trim]
        aspect = WIDTH_FACTOR * crop.shape[1] / crop.shape[0]
        width = min(round(INPUT_HEIGHT_PX * aspect), MAX_INPUT_WIDTH_PX)
        bgr = cv2.resize(crop, (max(width, 1), INPUT_HEIGHT_PX))[..., ::-1]
        inputs = np.zeros((1, 3, INPUT_HEIGHT_PX, max(width, MIN_INPUT_WIDTH_PX)), np.float32)
        inputs[0, :, :, : bgr.shape[1]] = bgr.transpose(2, 0, 1) / np.float32(127.5) - 1
        (probabilities,) = self._session.run(None, {"x": inputs})[0]
        classes = probabilities.argmax(axis=1)
        (steps,) = np.nonzero((classes != 0) & (np.diff(classes, prepend=0) != 0))
        text = "".join(self._alphabet[index] for index in classes[steps]).strip()
        return text, float(probabilities[steps, classes[steps]].mean()) if text else 0.0
