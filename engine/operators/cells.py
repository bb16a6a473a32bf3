"""The cells of the recurrent layers in NumPy: one step, for float64, and the walk back through all steps.

`x` is the input times its weights, with the biases. The states are the hidden one and, for an LSTM, the cells.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import current_control
from netloupe.engine.kernels import recurrence as kinds
from netloupe.engine.operators.linear import product, right_gradient
from netloupe.engine.probabilities import sigmoid


class _Function(NamedTuple):
    kind: int
    defaults: tuple[float | None, ...]
    """Of alpha and beta, as far as it has them. None where ONNX Runtime takes a zero that ONNX does not."""
    value: Callable[[Array, float, float], Any]
    slope: Callable[[Array, Array, float, float], Any]
    """From the argument and the value."""


FUNCTIONS = {
    "sigmoid": _Function(kinds.SIGMOID, (), lambda x, a, b: sigmoid(x), lambda x, y, a, b: y * (1 - y)),
    "tanh": _Function(kinds.TANH, (), lambda x, a, b: np.tanh(x), lambda x, y, a, b: 1 - y * y),
    "relu": _Function(kinds.RELU, (), lambda x, a, b: np.maximum(x, 0), lambda x, y, a, b: x > 0),
    "affine": _Function(kinds.AFFINE, (None, None), lambda x, a, b: a * x + b, lambda x, y, a, b: a),
    "leakyrelu": _Function(
        kinds.LEAKY_RELU, (0.01,), lambda x, a, b: np.where(x < 0, a * x, x), lambda x, y, a, b: np.where(x > 0, 1, a)
    ),
    "thresholdedrelu": _Function(
        kinds.THRESHOLDED_RELU, (None,), lambda x, a, b: np.where(x <= a, 0, x), lambda x, y, a, b: x > a
    ),
    "scaledtanh": _Function(
        kinds.SCALED_TANH,
        (None, None),
        lambda x, a, b: a * np.tanh(b * x),
        lambda x, y, a, b: a * b / np.cosh(b * x) ** 2,
    ),
    "hardsigmoid": _Function(
        kinds.HARD_SIGMOID, (0.2, 0.5), lambda x, a, b: (a * x + b).clip(0, 1), lambda x, y, a, b: a * (y % 1 > 0)
    ),
    "elu": _Function(
        kinds.ELU,
        (1,),
        lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
        lambda x, y, a, b: np.where(x > 0, 1, y + a),
    ),
    "softsign": _Function(kinds.SOFTSIGN, (), lambda x, a, b: x / (1 + abs(x)), lambda x, y, a, b: (1 + abs(x)) ** -2),
    "softplus": _Function(kinds.SOFTPLUS, (), lambda x, a, b: np.logaddexp(x, 0), lambda x, y, a, b: sigmoid(x)),
}


class Activation(NamedTuple):
    function: _Function
    alpha: float
    beta: float
    clip: float

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Its value and its slope."""
        bounded = x if self.clip == math.inf else x.clip(-self.clip, self.clip)
        y = self.function.value(bounded, self.alpha, self.beta)
        slope = np.asarray(self.function.slope(bounded, y, self.alpha, self.beta), x.dtype)
        return y, slope if bounded is x else np.where(abs(x) > self.clip, 0, slope)


class Gradients(NamedTuple):
    x: Array
    r: Array
    extras: Array
    initial: Sequence[Array]


@dataclass
class Cell:
    """One direction's. `extras` are as the kernel takes them."""

    kind: int
    r: Array
    extras: Array
    activations: Sequence[Activation]

    def step(self, x: Array, *states: Array) -> tuple[list[Array], list[Array]]:
        """The new states, and what the walk back needs. Given the states before each, it takes all steps at once."""
        raise NotImplementedError

    def walk_back(self, x: Array, states: Sequence[Array], arriving: Sequence[Array]) -> Gradients:
        """Both have an entry for each step and the start. What a step hands back is added to `arriving`."""
        raise NotImplementedError


def _backwards(x: Array) -> Iterator[int]:
    control = current_control()
    for step in reversed(range(len(x))):
        control.check()
        yield step


def _for_matrix(slopes: Array, h: Array, r: Array) -> Array:
    return right_gradient(slopes, h, r.T).T


class PlainCell(Cell):
    def step(self, x: Array, *states: Array) -> tuple[list[Array], list[Array]]:
        h, slope = self.activations[0](x + product(states[0], self.r, turned=True))
        return [h], [np.broadcast_to(slope, h.shape)]

    def walk_back(self, x: Array, states: Sequence[Array], arriving: Sequence[Array]) -> Gradients:
        h, for_h = states[0][:-1], arriving[0]
        slopes = self.step(x, h)[1][0].copy()
        for t in _backwards(x):
            slopes[t] *= for_h[t + 1]
            for_h[t] += slopes[t] @ self.r
        return Gradients(slopes, _for_matrix(slopes, h, self.r), np.zeros_like(self.extras), [for_h[0]])


class GruCell(Cell):
    def step(self, x: Array, *states: Array) -> tuple[list[Array], list[Array]]:
        h, (f, g), cut = states[0], self.activations, 2 * self.r.shape[1]
        sums = np.split(x[..., :cut] + product(h, self.r[:cut], turned=True), 2, -1)
        (z, z_slope), (reset, reset_slope) = f(sums[0]), f(sums[1])
        if self.kind == kinds.LINEAR_GRU:
            gated = product(h, self.r[cut:], turned=True) + self.extras[0]
            new, slope = g(x[..., cut:] + reset * gated)
        else:
            new, slope = g(x[..., cut:] + product(reset * (gated := h), self.r[cut:], turned=True))
        return [(1 - z) * new + z * h], [z, reset, (h - new) * z_slope, gated * reset_slope, (1 - z) * slope]

    def walk_back(self, x: Array, states: Sequence[Array], arriving: Sequence[Array]) -> Gradients:
        h, for_h, cut, extras = states[0][:-1], arriving[0], 2 * self.r.shape[1], np.zeros_like(self.extras)
        z, reset, *factors = self.step(x, h)[1]
        for_z, for_reset, for_new = np.split(slopes := np.concatenate(factors, -1), 3, -1)
        (gates, last), is_linear = np.split(self.r, [cut]), self.kind == kinds.LINEAR_GRU
        for t in _backwards(x):
            for_z[t] *= for_h[t + 1]
            for_new[t] *= for_h[t + 1]
            after_reset = for_new[t] if is_linear else for_new[t] @ last
            for_reset[t] *= after_reset
            gated = after_reset * reset[t]
            for_h[t] += for_h[t + 1] * z[t] + slopes[t, :, :cut] @ gates + (gated @ last if is_linear else gated)
        sums, operand = (for_new * reset, h) if is_linear else (for_new, reset * h)
        extras[0] = sums.sum((0, 1))
        r = np.concatenate([_for_matrix(slopes[..., :cut], h, gates), _for_matrix(sums, operand, last)])
        return Gradients(slopes, r, extras, [for_h[0]])


class LstmCell(Cell):
    def step(self, x: Array, *states: Array) -> tuple[list[Array], list[Array]]:
        (h, c), (f, g, squash), peepholes = states, self.activations, self.extras
        sums = np.split(x + product(h, self.r, turned=True), 4, -1)

        def gate(number: int, cells: Array) -> tuple[Array, Array]:
            return f(sums[number] + peepholes[number] * cells if peepholes.any() else sums[number])

        (admit, admit_slope), (new, new_slope) = gate(0, c), g(sums[3])
        if self.kind == kinds.COUPLED_LSTM:
            keep, for_admit, for_keep = 1 - admit, (new - c) * admit_slope, np.zeros_like(c)
        else:
            keep, keep_slope = gate(2, c)
            for_admit, for_keep = new * admit_slope, c * keep_slope
        cells = keep * c + admit * new
        (show, show_slope), (shown, shown_slope) = gate(1, cells), squash(cells)
        for_show = shown * show_slope
        to_cells = show * shown_slope + for_show * peepholes[1]
        carry = keep + for_admit * peepholes[0] + for_keep * peepholes[2]
        return [show * shown, cells], [to_cells, carry, for_admit, for_show, for_keep, admit * new_slope]

    def walk_back(self, x: Array, states: Sequence[Array], arriving: Sequence[Array]) -> Gradients:
        (h, c), (for_h, for_c) = states, arriving
        to_cells, carry, *factors = self.step(x, h[:-1], c[:-1])[1]
        slopes = (by_gate := np.stack(factors, 2)).reshape(x.shape)
        for t in _backwards(x):
            cells = for_c[t + 1] + for_h[t + 1] * to_cells[t]
            by_gate[t, :, 0] *= cells
            by_gate[t, :, 1] *= for_h[t + 1]
            by_gate[t, :, 2:] *= cells[:, None]
            for_c[t] += cells * carry[t]
            for_h[t] += slopes[t] @ self.r
        peepholes = [(by_gate[:, :, gate] * seen).sum((0, 1)) for gate, seen in enumerate((c[:-1], c[1:], c[:-1]))]
        return Gradients(slopes, _for_matrix(slopes, h[:-1], self.r), np.stack(peepholes), [for_h[0], for_c[0]])
