"""From logits to probabilities, for the operators, the losses and the views alike."""

from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, is_number
from netloupe.engine.errors import InputError

ACTIVATIONS = ("softmax", "sigmoid")
ROUNDING = 0.02
"""Probabilities that were stored in 8 or 16 bits add up to 1 within this."""


def sigmoid(x: Array) -> Any:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def sigmoid_threshold(are_probabilities: bool) -> float:
    """The score above which a class is more likely there than not."""
    return 0.5 if are_probabilities else 0.0


def log_softmax(x: Array, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def check_activation(name: str) -> None:
    if name not in ACTIVATIONS:
        raise InputError(f"There is no activation '{name:.60}'. Choose {' or '.join(ACTIVATIONS)}.")


def activation_for(target: Array, axis: int) -> str | None:
    """Of a target with a channel for each class: softmax if they add up to 1 everywhere. Of any other, None."""
    if not (target.ndim > axis and target.shape[axis] > 1 and target.size and is_number(target.dtype)):
        return None
    if float(target.min()) < -ROUNDING or float(target.max()) > 1 + ROUNDING:
        return None
    return "sigmoid" if (abs(target.sum(axis, np.float32) - 1) > ROUNDING).any() else "softmax"
