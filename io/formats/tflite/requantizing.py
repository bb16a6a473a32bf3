"""From edited real values to integers, with scales that hold them and biases that agree with those scales."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, limits
from netloupe.io.binary.quantized import QuantizedTensor
from netloupe.io.errors import FormatError, listed
from netloupe.io.formats.tflite.reading import Record, TfliteSource

PRODUCTS = {
    "CONV_2D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}
"""The places of the input, the filter and the bias. Kernels take the bias's scale for the product of the other two."""
RESCALING = {*PRODUCTS, "ADD", "BATCH_MATMUL", "DEQUANTIZE", "MUL", "PRELU", "QUANTIZE", "SUB"}
"""Their integer kernels heed a constant's scale. Others, such as CONCATENATION, only copy its integers."""
BIAS_ROOM = 1 << 30
"""A bias leaves half of the accumulator to the products."""


class Requantized(NamedTuple):
    levels: Array
    scale: Array
    zero: Array


class Requantizer:
    def __init__(self, source: TfliteSource, edits: Mapping[str, Array]) -> None:
        self._edits = edits
        self._tensors = {
            name: each.tensor for name, each in source.constants.items() if isinstance(each.tensor, QuantizedTensor)
        }
        self._biases: dict[str, dict[str, float]] = defaultdict(dict)
        """For each filter, its biases with the scale of the input."""
        self._filters: dict[str, set[tuple[str, float]]] = defaultdict(set)
        self._pinned: dict[str, str] = {}
        """For each tensor whose scale cannot change, the operator that is the reason."""
        for subgraph in source.subgraphs:
            for operator in subgraph["operators"]:
                self._note(operator, subgraph["tensors"])

    def _note(self, operator: Record, tensors: list[Record]) -> None:
        op = operator["op"]
        operands: list[Record] = [tensors[each] if each >= 0 else {} for each in operator["inputs"]]
        is_float = all(tensors[each]["dtype"] == "float32" for each in operator["outputs"])
        if op not in RESCALING and not (is_float and op not in ("IF", "WHILE") and not operator["problem"]):
            self._pinned |= {each["name"]: op for each in operands if each}
        if op in PRODUCTS and len(operands) > PRODUCTS[op][2]:
            x, weight, bias = (operands[place] for place in PRODUCTS[op])
            if all("scale" in each for each in (x, weight, bias)):
                self._pinned |= {x["name"]: op, bias["name"]: op}
                if bias["name"] not in self._tensors or len(bias["scale"]) != len(weight["scale"]):
                    self._pinned[weight["name"]] = op
                elif weight["name"] in self._tensors:
                    self._biases[weight["name"]][bias["name"]] = x["scale"][0]
                self._filters[bias["name"]].add((weight["name"], x["scale"][0]))

    def encodings(self, warn: Callable[[str], object]) -> dict[str, Requantized]:
        """Of the edited tensors, and of those that must change with them."""
        edited = [name for name in self._edits if name in self._tensors]
        if odd := [name for name in edited if not np.isfinite(self._edits[name]).all()]:
            raise FormatError(f"integers cannot hold the NaN or Inf in {listed(odd)}. Save as .sqlite")
        filters = [name for name, biases in self._biases.items() if not self._edits.keys().isdisjoint(biases)]
        scales, rescaled = {name: self._scales(name) for name in (*edited, *filters)}, []
        for name, (scale, _) in list(scales.items()):
            if (changed := scale != self._tensors[name].scale).any():
                rescaled.append(name)
                for bias, factor in self._biases.get(name, {}).items():
                    old = self._tensors[bias]
                    product = np.where(changed.ravel(), scale.ravel() * np.float32(factor), old.scale.ravel())
                    scales[bias] = product.reshape(old.scale.shape), old.zero
        found = {name: self._encoding(name, *each) for name, each in scales.items()}
        errors = {
            name: abs((found[name].levels - found[name].zero) * found[name].scale - self._edits[name])
            for name in edited
        }
        if rounded := [name for name in edited if errors[name].max() > 1e-6 * abs(self._edits[name]).max()]:
            warn(f"Rounded to integers, by up to {max(errors[name].max() for name in rounded):.2g}: {listed(rounded)}.")
        if rescaled:
            warn(
                f"New scales were given to {listed(rescaled)}, and to any bias that goes with them. "
                "The activations keep theirs, so results may saturate."
            )
        return found

    def _real(self, name: str) -> Array:
        """In float64, since float32 cannot tell a bias's levels apart."""
        old = self._tensors[name]
        exact = (old.levels.read().astype(np.float64) - old.zero) * old.scale
        return np.asarray(
            np.where(self._edits[name] == old.read(), exact, self._edits[name]) if name in self._edits else exact
        )

    def _range(self, name: str) -> tuple[float, float]:
        """Symmetric kernels count on the lowest level being unused."""
        old = self._tensors[name]
        low, high = limits(old.levels.dtype)
        return (low + 1 if low and not old.zero.any() and old.levels.read().astype(np.int64).min() > low else low), high

    def _scales(self, name: str) -> tuple[Array, Array]:
        """A channel keeps its scale, unless it has outgrown that or has shrunk to a few of its levels."""
        old, real, (low, high) = self._tensors[name], self._real(name), self._range(name)
        if self._obstacle(name):
            return old.scale, old.zero

        def over_channel(reduce: Callable[..., Array], array: Array, like: Array = old.scale) -> Array:
            within = tuple(axis for axis, size in enumerate(like.shape) if size == 1)
            return reduce(array, axis=within, keepdims=True, initial=0).reshape(old.scale.shape)

        least, most, peak = (over_channel(*each) for each in ((np.min, real), (np.max, real), (np.max, abs(real))))
        levels = _levels(real, old.scale, old.zero)
        outgrown = over_channel(np.max, (levels < low) | (levels > high))
        inexact = over_channel(np.max, abs((levels - old.zero) * old.scale - real) > old.scale / 1000)
        shrunk = inexact & (peak < over_channel(np.max, abs(old.read())) / 2)
        is_symmetric, renewed = low < 0 and not old.zero.any(), outgrown | shrunk
        scale = np.where(renewed, peak / high if is_symmetric else (most - least) / (high - low), old.scale)
        zero = old.zero if is_symmetric else np.where(renewed, low - _levels(least, scale, 0), old.zero)
        for bias, factor in self._biases.get(name, {}).items():
            needed = over_channel(np.max, abs(self._real(bias)), self._tensors[bias].scale) / factor
            most_levels = limits(self._tensors[bias].levels.dtype)[1]
            scale = np.where(needed > scale * most_levels * 1.000001, needed / BIAS_ROOM, scale)
        return scale.astype(np.float32), zero.astype(np.int64)

    def _obstacle(self, name: str) -> str | None:
        """Why a tensor has to keep its scale."""
        if name in self._pinned:
            return f"its {self._pinned[name]} fixes that"
        if self._tensors[name].levels.dtype.itemsize > 1:
            return "only weights of 8 bits or fewer can be given another"
        shared = any(len(self._filters[bias]) > 1 for bias in self._biases.get(name, ()))
        return "another layer shares its bias" if shared else None

    def _encoding(self, name: str, scale: Array, zero: Array) -> Requantized:
        levels, (low, high) = _levels(self._real(name), scale, zero), self._range(name)
        if (obstacle := self._obstacle(name)) and (levels.min() < low or levels.max() > high + 1e-6 * high):
            raise FormatError(f"the values of '{name}' do not fit its scale, and {obstacle}. Save as .sqlite")
        return Requantized(levels.clip(low, high).astype(np.int64), scale, zero)


def _levels(real: Array, scale: Array, zero: Array | int) -> Array:
    """A scale of zero holds only zeros."""
    with np.errstate(all="ignore"):
        return np.asarray(np.rint(np.where(real == 0, 0, real / scale)) + zero)
