"""CPU inference with ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from wildtext.errors import WildtextError
from wildtext.inference.runtimes.batching import CPU_BATCH_POLICY

_LARGE_INPUT_BYTES = 3_000_000


def create_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    """Load an ONNX file for the CPU. Raises WildtextError if it is missing or invalid."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it plans for each input shape, which rarely repeats
    # Otherwise one graph's idle threads spin on the cores that the next graph needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(
            path.read_bytes(), options, providers=["CPUExecutionProvider"]
        )
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        raise WildtextError(f"cannot load {path}: {error}") from error


class OnnxRuntime:
    """A `Runtime` for the ONNX files of a model.

    Args:
        directory: The model directory.
        files: The file name of each graph.
        threads: CPU threads per graph.
    """

    batch_policy = CPU_BATCH_POLICY

    def __init__(self, directory: Path, files: Mapping[str, str], threads: int) -> None:
        self._sessions = {
            name: create_session(directory / file, threads) for name, file in files.items()
        }
        # Releases the memory of a rare large input, which the arena would otherwise retain.
        self._shrink_arena = onnxruntime.RunOptions()
        self._shrink_arena.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")

    def run_graph(self, name: str, *inputs: np.ndarray) -> list[np.ndarray]:
        session = self._sessions[name]
        declared = session.get_inputs()
        is_image = inputs[0].dtype == np.uint8
        if is_image and declared[0].shape[-1] == 4:  # a quantized proposal network takes RGBA
            inputs = (cv2.cvtColor(inputs[0][0], cv2.COLOR_RGB2RGBA)[None],)
        feeds = {entry.name: value for entry, value in zip(declared, inputs, strict=True)}
        is_large = is_image and inputs[0].size > _LARGE_INPUT_BYTES
        return session.run(None, feeds, self._shrink_arena if is_large else None)

    def run_proposer(self, images: np.ndarray, shapes: np.ndarray) -> list[np.ndarray]:
        return self.run_graph("proposer", images)  # one image, which fills the input

    def find_nonzero(self, mask: np.ndarray) -> tuple[np.ndarray, ...]:
        return mask.nonzero()

    def to_numpy(self, *outputs: np.ndarray) -> list[np.ndarray]:
        return list(outputs)
