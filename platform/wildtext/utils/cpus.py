"""The CPUs available to this process."""

import platform
import re
from pathlib import Path

import cv2

_CPU_INFO_PATH = Path("/proc/cpuinfo")


def count_usable_cpus() -> int:
    """Return the CPU count after affinity and container limits, which OpenCV applies."""
    return cv2.getNumberOfCPUs()


def read_cpu_name() -> str:
    """Return the processor's model name on Linux, and otherwise its architecture."""
    text = _CPU_INFO_PATH.read_text() if _CPU_INFO_PATH.exists() else ""
    match = re.search(r"model name\s*: (.+)", text)
    return match[1] if match else platform.machine()
