"""Made-up values in place of real ones. They follow from a tensor's shape, type and role, never from its statistics."""

import math
from collections.abc import Collection

import ml_dtypes
import numpy as np

from netloupe.engine import Graph, InputError
from netloupe.engine.arrays import Array, is_float, limits
from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.protos import schema_of
from netloupe.engine.operators.registry import traits_of

SETTINGS = {
    *("shape", "axes", "axis", "starts", "ends", "steps", "pads", "sizes", "repeats", "split", "K", "k", "depth", "M"),
    *("dft_length", "frame_step", "frame_length", "image_shape", "block_shape", "size", "output_shape"),
}
"""The operands, by ONNX's names, whose integers decide a shape."""
MOST_SETTINGS, MOST_SCALES = 64, 10
COMMONPLACE = np.array([0, 0.5, 1, 2, 3, 6, math.sqrt(2), math.sqrt(0.5), 0.044715, 1e-5, 1e-6, 1e-12, 1e4, math.inf])
"""The numbers of well-known formulas, of either sign."""
SCALE = 0.02


class StandIns:
    def __init__(self, graph: Graph, measured: Collection[str]) -> None:
        """`measured` are the inputs that the whole model works out from sizes, and not from its data."""
        self._generator = np.random.default_rng(0)
        primitives = [each for node in graph.all_nodes.values() for each in node.lowering]
        self._settings = _settings(primitives, _data(graph, measured))
        self._scales = {name for each in primitives for name, role in _roles(each) if role.endswith("_scale")}
        self._sizes = self._settings.intersection(measured)

    def for_weight(self, name: str, real: Array) -> Array:
        if (
            name in self._settings and real.size <= (MOST_SCALES if is_float(real.dtype) else MOST_SETTINGS)
        ) or _is_commonplace(real):
            return real
        if is_float(real.dtype) and (real.ndim < 2 or name in self._scales):
            # Positive, since it may be a variance, a divisor or a scale.
            made = self._generator.uniform(0.5, 1.5, real.shape) * (SCALE if name in self._scales else 1)
            return np.asarray(made).astype(real.dtype)
        return self._random(name, real, 1 / math.sqrt(math.prod(real.shape[1:])))

    def for_fill(self, name: str, real: Array) -> Array:
        return real if _is_commonplace(real) else self.for_weight(name if real.dtype.kind == "i" else "", real)

    def for_input(self, name: str, real: Array) -> Array:
        """Only a size that was measured outside the part stays."""
        is_size = name in self._sizes and real.dtype.kind == "i"
        return real if is_size and real.size <= MOST_SETTINGS else self._random(name, real, 1)

    def _random(self, name: str, real: Array, spread: float) -> Array:
        generator, dtype = self._generator, real.dtype
        if dtype.kind in "OSU":
            raise InputError(
                f"The weights and names cannot be replaced, since '{name}' is text. Cut a part without it."
            )
        if is_float(dtype):
            made = generator.standard_normal(real.shape, np.float32) * np.float32(spread)
            return np.asarray(np.abs(made) + SCALE if real.size == 1 else made).astype(dtype)
        if dtype.kind == "b" or dtype.itemsize > 2:
            # Indices and masks: these two fit any table. One number alone may be a divisor.
            return np.asarray(generator.integers(0, 2, real.shape) if real.size > 1 else np.ones(real.shape)).astype(
                dtype
            )
        bounds = ml_dtypes.iinfo(dtype)
        return np.asarray(generator.integers(bounds.min, bounds.max + 1, real.shape)).astype(dtype)


def _is_commonplace(real: Array) -> bool:
    """One well-known number, or integers that are all zero, as zero points often must be."""
    if real.dtype.kind in "OSU" or not real.size:
        return not real.size
    if real.size > 1:
        return not is_float(real.dtype) and not real.astype(np.int64).any()
    number = abs(float(real.item()))
    is_extreme = real.dtype.kind in "fi" and number >= limits(real.dtype)[1]
    return is_extreme or bool(np.isclose(number, COMMONPLACE, rtol=1e-6, atol=0).any())


def _roles(primitive: Primitive) -> list[tuple[str, str]]:
    formals = [each.name for each in schema.inputs] if (schema := schema_of(primitive)) else []
    return list(zip(primitive.inputs, formals, strict=False))


def _data(graph: Graph, measured: Collection[str]) -> set[str]:
    """As `Graph.data`, but for inputs that are sizes."""
    data = set(graph.inputs).difference(measured)
    for node in graph.nodes:
        data.update(() if data.isdisjoint(node.reads) or node.only_measures else node.outputs)
    return data


def _settings(primitives: list[Primitive], data: set[str]) -> set[str]:
    """The values that shapes are worked out from. Where a shape depends on the data, the way there holds weights."""
    found, makers = set[str](), {name: each for each in primitives for name in each.outputs}
    for each in primitives:
        traits, schema = traits_of(each), schema_of(each)
        whole = {formal.name for formal in schema.inputs if "tensor(int64)" in formal.types} if schema else set()
        found.update(name for name, role in _roles(each) if role in SETTINGS & whole)
        if each.op in ("ConstantOfShape", "Range"):
            found.update(each.inputs)
        elif traits.sized_by_floats:
            found.update(each.inputs[1:])
    pending = list(found := found - data)
    while pending:
        if (
            (maker := makers.get(pending.pop()))
            and (traits := traits_of(maker)).shape_arithmetic
            and not traits.measures
        ):
            pending += (name for name in maker.inputs if name not in found)
            found.update(maker.inputs)
    return found - {""}
