"""Types and shapes before a run: by each primitive's shape rule or schema, with the shape arithmetic carried out."""

import math
import sys
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import zip_longest

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.caching import weakly_cached
from netloupe.engine.model.graph import UNKNOWN, Graph, Primitive, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.operators import registry
from netloupe.engine.running.forward import apply
from netloupe.engine.running.program import graph_of

LARGEST_KNOWN = 64
"""Values of up to so many elements are worked out, since a shape may depend on them."""


def infer_types(model: Model, inputs: Mapping[str, ValueType] | None = None) -> Mapping[str, ValueType]:
    """The type of every value, as far as it can be known. `inputs` fixes the sizes that the file leaves free."""
    inference = Inference.of(model, inputs or {})
    return inference.inner_types | inference.types


class Inference:
    """It starts from `types`, and works nothing out for the values that are `opaque`."""

    def __init__(
        self, tensors: Mapping[str, Tensor], types: Mapping[str, ValueType], opaque: Collection[str] = ()
    ) -> None:
        self.types, self._tensors, self._opaque = dict(types), tensors, opaque
        self.inner_types: dict[str, ValueType] = {}
        """Of the values in bodies."""
        self.consulted: dict[str, Tensor] = {}
        """The weights whose values it has read."""
        self._known: dict[str, Array] = {}
        self._inferred: dict[object, list[ValueType | None]] = {}
        """A model repeats its layers, and asking ONNX is slow."""
        self._symbols = {size for kind in self.types.values() for size in kind.shape or () if isinstance(size, str)}

    @classmethod
    def of(cls, model: Model, inputs: Mapping[str, ValueType]) -> "Inference":
        graph = graph_of(model)
        inference = cls(model.tensors, {**graph.types, **weight_types(graph, model.tensors), **inputs})
        inference.add_graph(graph)
        return inference

    def add_graph(self, graph: Graph) -> None:
        for node in cancellable(graph.nodes):
            for primitive in node.lowering:
                self.add(primitive)

    def add(self, primitive: Primitive) -> None:
        """In running order."""
        traits = registry.traits_of(primitive)
        # Running a small piece of arithmetic is quicker than asking ONNX about it.
        may_be_size = traits.shape_arithmetic or (self._is_of_integers(primitive) and not traits.draws(primitive))
        stays_small = (traits.shape_arithmetic or traits.elementwise) and not (traits.grows or traits.sized_by_floats)
        if not (may_be_size and stays_small and self.work_out(primitive)):
            self._infer(primitive)
            shapes = (self.types.get(name, UNKNOWN).static_shape for name in primitive.outputs)
            if may_be_size and all(each is not None and math.prod(each) <= LARGEST_KNOWN for each in shapes):
                self.work_out(primitive)

    def value(self, name: str, largest: int = LARGEST_KNOWN) -> Array | None:
        """What a small weight or a piece of shape arithmetic holds."""
        if name in self._opaque:
            return None
        if name not in self._known and (tensor := self._tensors.get(name)) and tensor.size <= largest:
            self._known[name], self.consulted[name] = np.array(tensor.read()), tensor
        return known if (known := self._known.get(name)) is not None and known.size <= largest else None

    def is_worked_out(self, name: str) -> bool:
        return name in self._known and name not in self._tensors and self.value(name) is not None

    def _is_of_integers(self, primitive: Primitive) -> bool:
        for name in filter(None, primitive.inputs):
            if (dtype := self.types.get(name, UNKNOWN).dtype) is None or dtype.kind not in "biu":
                return False
        return any(primitive.inputs) and not (primitive.domain or primitive.bodies)

    def _telling(self, primitive: Primitive) -> list[str]:
        """The operands on whose numbers a shape may depend. Weights must not tell one layer from the next."""
        if registry.traits_of(primitive).sized_by_floats:
            return [*filter(None, primitive.inputs)]
        dtypes = ((name, self.types.get(name, UNKNOWN).dtype) for name in primitive.inputs if name)
        return [name for name, dtype in dtypes if dtype is None or not is_float(dtype)]

    def _infer(self, primitive: Primitive) -> None:
        if primitive.bodies:
            from netloupe.engine.running.body_shapes import output_types

            kinds: Sequence[ValueType | None] = output_types(self, primitive)
        else:
            kinds = self._by_rule(primitive) or self._by_schema(primitive) or self._by_broadcasting(primitive)
        for name, found in zip(primitive.outputs, kinds, strict=False):
            if name and found:
                self.types[name] = self._merged(found, self.types.get(name, UNKNOWN))

    def _by_rule(self, primitive: Primitive) -> Sequence[ValueType | None]:
        if not ((operator := registry.find(primitive)) and operator.shape_rule):
            return []
        kinds = [self.types.get(name, UNKNOWN) if name else None for name in primitive.inputs]
        try:
            found = operator.bound(operator.shape_rule, primitive)(kinds)
            return [_checked(each) for each in (found if isinstance(found, tuple | list) else (found,))]
        except Exception:
            # As when ONNX's inference fails: a rule need not allow for sizes that are unknown.
            return []

    def _by_schema(self, primitive: Primitive) -> Sequence[ValueType | None]:
        names = list(filter(None, primitive.inputs))
        values = {name: self.value(name) for name in self._telling(primitive)}
        key = (
            self._likeness(primitive),
            repr([None if each is None else each.tolist() for each in map(values.get, names)]) if values else "",
        )
        if (found := self._inferred.get(key)) is None:
            from netloupe.engine.operators.protos import inferred_types

            kinds = {name: self.types.get(name, UNKNOWN) for name in names}
            found = self._inferred[key] = inferred_types(primitive, kinds, dict.fromkeys(names) | values)
        return found

    def _likeness(self, primitive: Primitive) -> Hashable:
        """Equal for two that do the same to operands of the same types."""
        kinds = [self.types.get(name, UNKNOWN) for name in primitive.inputs]
        return _signature(primitive) or primitive, *[(kind.dtype, kind.shape) for kind in kinds]

    def _by_broadcasting(self, primitive: Primitive) -> Sequence[ValueType]:
        """For an elementwise operator outside ONNX's domain. It is taken to keep its first input's element type."""
        kinds = [self.types.get(name, UNKNOWN) for name in primitive.inputs if name]
        shapes = [kind.shape[::-1] for kind in kinds if kind.shape is not None]
        if not (primitive.domain and registry.traits_of(primitive).elementwise and 0 < len(shapes) == len(kinds)):
            return []
        axes = [set(sizes) - {1} or {1} for sizes in zip_longest(*shapes, fillvalue=1)]
        return [ValueType(kinds[0].dtype, tuple(sizes.pop() if len(sizes) == 1 else None for sizes in axes[::-1]))]

    def _merged(self, inferred: ValueType, declared: ValueType) -> ValueType:
        if inferred.shape is None:
            return ValueType(inferred.dtype or declared.dtype, declared.shape)
        if inferred.dtype is not None and inferred.static_shape is not None:
            return inferred
        hints = declared.shape if declared.shape and len(declared.shape) == len(inferred.shape) else None
        sizes = (
            size if isinstance(size, int) or size in self._symbols else hints[axis] if hints else None
            for axis, size in enumerate(inferred.shape)
        )
        return ValueType(inferred.dtype or declared.dtype, tuple(sizes))

    def work_out(self, primitive: Primitive) -> bool:
        inputs = []
        if registry.traits_of(primitive).measures:
            inputs.append(self._stand_in(primitive))
        for name in primitive.inputs[len(inputs) :]:
            inputs.append(self.value(name) if name else None)
            if name and inputs[-1] is None:
                return False
        if inputs and primitive.inputs[0] and inputs[0] is None:
            return False
        try:
            with np.errstate(all="ignore"):
                found = dict(zip(primitive.outputs, apply(primitive, *inputs), strict=True))
        except Exception:
            return False
        self._known |= found
        self.types |= {name: ValueType(each.dtype, each.shape) for name, each in found.items()}
        return True

    def _stand_in(self, measuring: Primitive) -> Array | None:
        """An array like the input, if the sizes that are measured are known. The others do not matter."""
        kind = self.types.get(measuring.inputs[0], UNKNOWN)
        measured = slice(measuring.attributes.get("start"), measuring.attributes.get("end"))
        if kind.shape is None or ValueType(shape=kind.shape[measured]).static_shape is None:
            return None
        if kind.dtype is None and registry.traits_of(measuring).fills:  # EyeLike takes its type too.
            return None
        return np.broadcast_to(np.zeros((), kind.dtype), [size if isinstance(size, int) else 1 for size in kind.shape])


@weakly_cached
def _signature(primitive: Primitive) -> str | None:
    """All but the names of its values. None if that is no short text."""
    if not all(isinstance(each, int | float | str | tuple) for each in primitive.attributes.values()):
        return None
    blanks = [[*map(bool, names)] for names in (primitive.inputs, primitive.outputs)]
    return sys.intern(repr((primitive.op, primitive.domain, primitive.opset, blanks, primitive.attributes)))


def weight_types(graph: Graph, tensors: Mapping[str, Tensor]) -> dict[str, ValueType]:
    return {
        name: ValueType(each.dtype, each.shape) for name in cancellable(graph.weights) if (each := tensors.get(name))
    }


def _checked(kind: ValueType) -> ValueType:
    """A rule may write a type as `np.float32`, and a size as one of NumPy's integers."""
    sizes = (size if size is None or isinstance(size, str) else int(size) for size in kind.shape or ())
    return ValueType(None if kind.dtype is None else np.dtype(kind.dtype), None if kind.shape is None else tuple(sizes))
