"""Types and shapes before a run: by each primitive's shape rule or schema, with the shape arithmetic carried out."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import Primitive, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.operators import registry
from netloupe.engine.running.forward import apply
from netloupe.engine.running.program import graph_of

LARGEST_KNOWN = 64
"""Values of up to so many elements are worked out, since a shape may depend on them."""


def infer_types(model: Model, inputs: Mapping[str, ValueType] | None = None) -> Mapping[str, ValueType]:
    """The type of every value, as far as it can be known. `inputs` fixes the sizes that the file leaves free."""
    return Inference(model, inputs or {}).types


class Inference:
    def __init__(self, model: Model, inputs: Mapping[str, ValueType]) -> None:
        self._graph, self._tensors = graph_of(model), model.tensors
        self._known: dict[str, Array] = {}
        self._inferred: dict[object, list[ValueType | None]] = {}
        """A model repeats its layers, and asking ONNX is slow."""
        stored = ((name, self._tensors[name]) for name in cancellable(self._graph.weights) if name in self._tensors)
        self.types = {
            **self._graph.types,
            **{name: ValueType(each.dtype, each.shape) for name, each in stored},
            **inputs,
        }
        self._symbols = {size for kind in self.types.values() for size in kind.shape or () if isinstance(size, str)}
        for node in cancellable(self._graph.nodes):
            for primitive in node.lowering:
                self._infer(primitive)
                self._work_out(primitive)

    def value(self, name: str) -> Array | None:
        """What a small weight or a piece of shape arithmetic holds."""
        if name not in self._known and (tensor := self._tensors.get(name)) and tensor.size <= LARGEST_KNOWN:
            self._known[name] = tensor.read()
        return self._known.get(name)

    def _may_matter(self, primitive: Primitive, name: str) -> bool:
        """Whether a shape may depend on what this operand holds. Weights must not tell one layer from the next."""
        dtype = self.types.get(name, ValueType()).dtype
        return (
            dtype is None
            or not is_float(dtype)
            or bool(primitive.captures)
            or registry.traits_of(primitive).sized_by_floats
        )

    def _infer(self, primitive: Primitive) -> None:
        kinds = self._by_rule(primitive) or self._by_schema(primitive) or self._by_broadcasting(primitive)
        for name, found in zip(primitive.outputs, kinds, strict=False):
            if name and found:
                self.types[name] = self._merged(found, self.types.get(name, ValueType()))

    def _by_rule(self, primitive: Primitive) -> Sequence[ValueType | None]:
        if not ((operator := registry.find(primitive)) and operator.shape_rule):
            return []
        kinds = [self.types.get(name, ValueType()) if name else None for name in primitive.inputs]
        try:
            found = operator.bound(operator.shape_rule, primitive)(kinds)
            return [_checked(each) for each in (found if isinstance(found, tuple | list) else (found,))]
        except Exception:
            # As when ONNX's inference fails: a rule need not allow for sizes that are unknown.
            return []

    def _by_schema(self, primitive: Primitive) -> Sequence[ValueType | None]:
        from netloupe.engine.operators.protos import inferred_types

        names = list(filter(None, (*primitive.inputs, *primitive.captures)))
        kinds, values = (
            [self.types.get(name, ValueType()) for name in names],
            [self.value(name) if self._may_matter(primitive, name) else None for name in names],
        )
        telling = (None if each is None else each.tolist() for each in values)
        blanks = [bool(name) for name in (*primitive.inputs, *primitive.outputs)]
        signature = (
            repr((primitive.op, primitive.domain, primitive.opset, blanks, len(primitive.inputs), *telling)),
            *kinds,
        )
        plain = all(isinstance(each, int | float | str | tuple) for each in primitive.attributes.values())
        key = (signature, repr(primitive.attributes)) if plain else (primitive,)
        if key not in self._inferred:
            self._inferred[key] = inferred_types(
                primitive, dict(zip(names, kinds, strict=True)), dict(zip(names, values, strict=True))
            )
        return self._inferred[key]

    def _by_broadcasting(self, primitive: Primitive) -> Sequence[ValueType]:
        """For an elementwise operator outside ONNX's domain. It is taken to keep its first input's element type."""
        kinds = [self.types.get(name, ValueType()) for name in primitive.inputs if name]
        shapes = [kind.shape[::-1] for kind in kinds if kind.shape is not None]
        if not (primitive.domain and registry.traits_of(primitive).elementwise and 0 < len(shapes) == len(kinds)):
            return []
        axes = [set(sizes) - {1} or {1} for sizes in zip_longest(*shapes, fillvalue=1)]
        return [ValueType(kinds[0].dtype, tuple(sizes.pop() if len(sizes) == 1 else None for sizes in axes[::-1]))]

    def _merged(self, inferred: ValueType, declared: ValueType) -> ValueType:
        if inferred.shape is None:
            return ValueType(inferred.dtype or declared.dtype, declared.shape)
        hints = declared.shape if declared.shape and len(declared.shape) == len(inferred.shape) else None
        sizes = (
            size if isinstance(size, int) or size in self._symbols else hints[axis] if hints else None
            for axis, size in enumerate(inferred.shape)
        )
        return ValueType(inferred.dtype or declared.dtype, tuple(sizes))

    def _work_out(self, primitive: Primitive) -> None:
        shapes = (self.types.get(name, ValueType()).static_shape for name in primitive.outputs)
        traits = registry.traits_of(primitive)
        if not traits.shape_arithmetic or any(s is None or math.prod(s) > LARGEST_KNOWN for s in shapes):
            return
        inputs = [self.value(name) if name else None for name in primitive.inputs]
        if traits.measures:
            inputs = [self._stand_in(primitive)]
        if any(name and each is None for name, each in zip(primitive.inputs, inputs, strict=True)):
            return
        try:
            with np.errstate(all="ignore"):
                self._known |= zip(primitive.outputs, apply(primitive, *inputs), strict=True)
        except Exception:
            return

    def _stand_in(self, measuring: Primitive) -> Array | None:
        """An array of the input's shape, if the sizes that are measured are known. The others do not matter."""
        shape = self.types.get(measuring.inputs[0], ValueType()).shape
        measured = slice(measuring.attributes.get("start"), measuring.attributes.get("end"))
        if shape is None or ValueType(shape=shape[measured]).static_shape is None:
            return None
        return np.broadcast_to(False, [size if isinstance(size, int) else 1 for size in shape])


def _checked(kind: ValueType) -> ValueType:
    """A rule may write a type as `np.float32`, and a size as one of NumPy's integers."""
    sizes = (size if size is None or isinstance(size, str) else int(size) for size in kind.shape or ())
    return ValueType(None if kind.dtype is None else np.dtype(kind.dtype), None if kind.shape is None else tuple(sizes))
