"""Sampling, augmentation and targets. Loader processes import this package without torch."""

from pathlib import Path

REPLAY_DIRECTORY = Path(__file__).with_name("replay")
"""Bundled synthetic shards, in `scenes` and `crops`."""
