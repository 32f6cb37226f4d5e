"""Orienting the ribbons of a page along their reading direction."""

from collections.abc import Sequence

import numpy as np

from wildtext.geometry import ribbons
from wildtext.geometry.reading_order import estimate_text_axis, orient_forward
from wildtext.inference.direction import MAX_CROP_COUNT, is_text_reversed

MIN_ELONGATED_ASPECT = 1.5
"""The shape of a shorter ribbon does not indicate the axis of its text."""


def orient_ribbons(vertices: np.ndarray, crops: Sequence[np.ndarray]) -> tuple[np.ndarray, complex]:
    """Make each ribbon start where its text starts.

    Args:
        vertices: One or more ribbons (count, 2, pairs, 2) of a page.
        crops: For each ribbon, the classifier's crops (count, height, width, 3).

    Returns:
        The oriented ribbons, and the page's reading direction as a unit complex number x + iy.
    """
    chords, axis = ribbons.compute_chords(vertices), estimate_text_axis(vertices)
    aspects = np.abs(chords) / np.maximum(ribbons.compute_height(vertices), 1)
    is_parallel = np.abs((chords / axis).real) >= np.abs((chords / axis).imag)
    is_elongated = aspects >= MIN_ELONGATED_ASPECT

    def predict_direction(mask: np.ndarray, forward: complex) -> complex:
        indices = np.flatnonzero(mask & is_elongated)
        indices = indices[np.argsort(-aspects[indices], kind="stable")[:MAX_CROP_COUNT]]
        # The first crops of all regions come before their second ones, to sample more lines.
        keys = sorted(
            (rank, order) for order, i in enumerate(indices) for rank in range(len(crops[i]))
        )
        samples = [crops[indices[order]][rank] for rank, order in keys]
        is_opposite = [bool((chords[indices[order]] / forward).real < 0) for _, order in keys]
        return -forward if is_text_reversed(samples, is_opposite) else forward

    direction = predict_direction(is_parallel, axis)
    cross_direction = predict_direction(~is_parallel, complex(orient_forward(np.array(1j * axis))))
    vertices = vertices.copy()
    # The detector fits a square region upright, even on a page whose text runs vertically.
    if abs(axis.imag) > abs(axis.real):
        for index in np.flatnonzero(~is_parallel & ~is_elongated):
            vertices[index], is_parallel[index] = _rotate_quarter_turn(vertices[index]), True
    expected = np.where(is_parallel, direction, cross_direction)
    is_reversed = (ribbons.compute_chords(vertices) / expected).real < 0
    oriented = np.where(is_reversed[:, None, None, None], vertices[:, ::-1, ::-1], vertices)
    return oriented, direction


def _rotate_quarter_turn(ribbon: np.ndarray) -> np.ndarray:
    """Return the ribbon with the same four corners whose boundaries are this one's ends."""
    return np.linspace(ribbon[0, [-1, 0]], ribbon[1, [-1, 0]], ribbon.shape[1], axis=1)
