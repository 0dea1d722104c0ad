"""Functions in plain NumPy, to be traced."""

import math
from typing import Any

import numpy as np


def layer_norm_gelu(x: Any, scale: Any, shift: Any) -> Any:
    """Brings each row to a mean of 0 and a variance of 1, and applies the smooth activation GELU."""
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    y = (x - mean) / np.sqrt(variance + 1e-5) * scale + shift
    return 0.5 * y * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y * y * y)))


def rotary_embedding(x: Any) -> Any:
    """Turns pairs of features by an angle that grows with the row's position, as language models do."""
    half = x.shape[1] // 2
    angles = np.outer(np.arange(len(x)), 10000.0 ** (-np.arange(half) / half)).astype(x.dtype)
    first, second = x[:, :half], x[:, half:]
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([first * cos - second * sin, first * sin + second * cos], axis=1)
