"""Activation functions. Importing `scipy.special` for them would slow every command's start-up."""

import numpy as np


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the elementwise logistic function, without overflow."""
    return (1 + np.tanh(logits / 2)) / 2


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return probabilities over the last axis."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
