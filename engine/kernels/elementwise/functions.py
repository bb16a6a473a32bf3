"""Functions that NumPy lacks. Given a `Traced`, each is one instruction; given an array, it is worked out in NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine import probabilities
from netloupe.engine.arrays import Array
from netloupe.engine.kernels.elementwise.tracing import Traced, traced
from netloupe.engine.kernels.simd import kernel
from netloupe.engine.kernels.simd.functions import GELU_CUBE, GELU_SLOPE


@dataclass(frozen=True)
class Function:
    instruction: str
    in_numpy: Callable[[Array], Any]

    def __call__(self, x: Any) -> Any:
        return traced(self.instruction, x) if isinstance(x, Traced) else self.in_numpy(x)


def _erf_in_numpy(x: Array) -> Array:
    y = np.array(x, np.float64, order="C")
    _erf.call(y.reshape(-1))
    return y.astype(x.dtype)


@kernel
def _erf(xs: Array) -> None:
    for at in range(len(xs)):
        xs[at] = math.erf(xs[at])


def tanh_gate(x: Array) -> Any:
    """The approximation of the normal distribution's function that GELU may use."""
    return sigmoid(x * (2 * GELU_SLOPE * GELU_CUBE * x * x + 2 * GELU_SLOPE))


erf = Function("erf", _erf_in_numpy)
sigmoid = Function("sigmoid", probabilities.sigmoid)
gelu = Function("gelu", lambda x: x * (0.5 + 0.5 * erf(x * math.sqrt(0.5))))
gelu_by_tanh = Function("gelu_by_tanh", lambda x: x * tanh_gate(x))
silu = Function("silu", lambda x: x * sigmoid(x))
hard_swish = Function("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1))
