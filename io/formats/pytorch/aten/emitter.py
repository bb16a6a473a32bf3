"""The primitives of one node, each with its type inferred as it is emitted."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from netloupe.engine.arrays import Array, DType, is_float
from netloupe.engine.model.graph import MAX_RANK, Primitive, ValueType
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.operators.protos import inferred_types
from netloupe.engine.operators.registry import OWN_DOMAIN
from netloupe.io.formats.pytorch.aten.operands import FLOAT, INT64, Operand, Scalar, Shape, Size
from netloupe.io.lowering.builder import CannotLower, Lowering

LARGEST_KNOWN = 64
FOLDED: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
    "Mod": operator.mod,
    "Max": max,
    "Min": min,
}


def operand_of(name: str, type: ValueType, *, is_number: bool = False) -> Operand:
    sizes = (size if isinstance(size, int) and size >= 0 else None for size in type.shape or ())
    return Operand(
        name, FLOAT if type.dtype is None else type.dtype, None if type.shape is None else tuple(sizes), is_number
    )


class TypedLowering(Lowering):
    """`inferred` is shared by a graph's nodes: a model repeats its layers, and asking ONNX is slow."""

    def __init__(self, node: str, names: UniqueNames, inferred: dict[str, Sequence[ValueType | None]]) -> None:
        super().__init__(node, names)
        self.types: dict[str, ValueType] = {}
        self._constants: dict[str, Array] = {}
        self._inferred = inferred

    def several(self, count: int, op: str, *inputs: str, **attributes: Any) -> tuple[str, ...]:
        outputs = super().several(count, op, *inputs, **attributes)
        if op == "Constant":
            value = attributes["value"]
            self.types[outputs[0]] = ValueType(value.dtype, value.shape)
            if value.size <= LARGEST_KNOWN:
                self._constants[outputs[0]] = value
        elif not self._primitives[-1].bodies:
            first = ValueType(self.types[inputs[0]].dtype)
            found = [*self._infer(self._primitives[-1]), *[None] * count]
            self.types |= {name: each or first for name, each in zip(outputs, found, strict=False)}
        return outputs

    def stop_gradient(self, x: str) -> str:
        result = self("Identity", x)
        self._primitives[-1] = replace(self._primitives[-1], op="StopGradient", domain=OWN_DOMAIN, opset=1)
        return result

    def _infer(self, primitive: Primitive) -> Sequence[ValueType | None]:
        types = {name: self.types[name] for name in primitive.inputs if name}
        values = {name: self._constants.get(name) for name in types}
        told = [
            (types[name], each if (each := values[name]) is None else each.tolist())
            for name in primitive.inputs
            if name
        ]
        key = repr((primitive.op, primitive.attributes, [*map(bool, primitive.inputs)], len(primitive.outputs), told))
        if key not in self._inferred:
            self._inferred[key] = inferred_types(primitive, types, values)
        return self._inferred[key]


class Emitter:
    """`emit("Relu", emit("Add", a, b))`. None stands for an input that is left out."""

    def __init__(self, lowering: TypedLowering) -> None:
        self.lowering = lowering
        """For the lowerings that all formats share, which go by names: see `name` and `operand`."""
        self.declared: Sequence[Shape | None] = ()
        """The shapes of the results, if the file tells them. That settles what free sizes leave open."""
        self.fixed: list[str] = []
        """Operands that are not parameters."""

    def __call__(self, op: str, *inputs: Operand | None, **attributes: Any) -> Operand:
        return self.several(1, op, *inputs, **attributes)[0]

    def several(self, count: int, op: str, *inputs: Operand | None, **attributes: Any) -> list[Operand]:
        names = ["" if each is None else self.name(each) for each in inputs]
        while not names[-1]:
            names.pop()
        if any(
            isinstance(each, Operand) for value in attributes.values() for each in np.ravel(np.array(value, object))
        ):
            raise CannotLower("one of its settings is a value that only a run can tell")
        return [*map(self.operand, self.lowering.several(count, op, *names, **attributes))]

    def name(self, x: Operand) -> str:
        self.lowering.types[x.name] = ValueType(x.dtype, x.known_shape)
        return x.name

    def operand(self, name: str) -> Operand:
        return operand_of(name, self.lowering.types[name])

    def named(self, title: str, x: Operand) -> Operand:
        self.lowering.named(title, x.name)
        return x

    def constant(self, value: Any, dtype: DType = INT64) -> Operand:
        with np.errstate(invalid="ignore"):
            return self.operand(self.lowering.constant(value, dtype))

    def cast(self, x: Scalar, dtype: DType) -> Operand:
        """A tensor or a number, as a tensor of this type."""
        if not isinstance(x, Operand):
            return self.constant(x + 0, dtype)
        return x if x.dtype == dtype else self("Cast", x, to=np_dtype_to_tensor_dtype(dtype))

    def apply(self, op: str, x: Operand, *others: Scalar, **attributes: Any) -> Operand:
        """With the others in the type of `x`."""
        return self(op, x, *(self.cast(each, x.dtype) for each in others), **attributes)

    def stop_gradient(self, x: Operand) -> Operand:
        return replace(x, name=self.lowering.stop_gradient(self.name(x))) if is_float(x.dtype) else x

    def times(self, x: Operand, factor: Scalar) -> Operand:
        return x if factor == 1 else self.apply("Mul", x, factor)

    def size(self, x: Operand, dim: int) -> Size:
        if (known := x.shape[axis := x.axis(dim)]) is not None:
            return known
        return replace(self("Squeeze", self("Shape", x, start=axis, end=axis + 1), self.vector([0])), is_number=True)

    def sizes(self, x: Operand) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def count(self, op: str, a: Size, b: Size) -> Size:
        """Arithmetic on sizes. A division is for those that are not negative."""
        if isinstance(a, int) and isinstance(b, int):
            return FOLDED[op](a, b)
        return replace(self(op, self.cast(a, INT64), self.cast(b, INT64)), is_number=True)

    def product(self, sizes: Iterable[Size]) -> Size:
        sizes = list(sizes)
        found: Size = math.prod(each for each in sizes if isinstance(each, int))
        for each in sizes:
            if isinstance(each, Operand):
                found = each if found == 1 else self.count("Mul", found, each)
        return found

    def vector(self, items: Iterable[Scalar], dtype: DType = INT64) -> Operand:
        items = list(items)
        if not any(isinstance(each, Operand) for each in items):
            return self.constant(items, dtype)
        parts = [
            self("Reshape", self.cast(each, dtype), self.constant([1]))
            if isinstance(each, Operand)
            else self.constant([each], dtype)
            for each in items
        ]
        return parts[0] if len(parts) == 1 else self("Concat", *parts, axis=0)

    def reshape(self, x: Operand, sizes: Sequence[Size]) -> Operand:
        literal = {"allowzero": 1} if any(isinstance(each, Operand) or each == 0 for each in sizes) else {}
        return shaped(self("Reshape", x, self.vector(sizes), **literal), sizes)

    def reshape_like(self, x: Operand, other: Operand) -> Operand:
        if None not in other.shape:
            return self.reshape(x, self.sizes(other))
        return replace(self("Reshape", x, self("Shape", other), allowzero=1), known_shape=other.shape)

    def expand_like(self, x: Operand, other: Operand) -> Operand:
        if other.known_shape is not None and None not in other.shape:
            return x if x.known_shape == other.shape else self("Expand", x, self.vector(self.sizes(other)))
        return replace(self("Expand", x, self("Shape", other)), known_shape=other.known_shape)

    def full(self, sizes: Sequence[Size], value: Scalar, dtype: DType) -> Operand:
        filling = self.cast(value, dtype)
        return shaped(self("Expand", filling, self.vector(sizes)), sizes) if sizes else filling

    def arange(self, count: Size) -> Operand:
        return shaped(self("Range", self.constant(0), self.cast(count, INT64), self.constant(1)), [count])

    def positions(self, x: Operand) -> Operand:
        """Each element's place in `x` when that is flat."""
        return self.reshape_like(self.arange(self.product(self.sizes(x))), x)

    def scattered(self, x: Operand, positions: Operand, values: Operand, **reduction: str) -> Operand:
        """`x` with values at some of its `positions`."""
        values = self.expand_like(self.cast(values, x.dtype), positions)
        flat = (self.reshape(each, [-1]) for each in (x, positions, values))
        return self.reshape_like(self("ScatterElements", *flat, axis=0, **reduction), x)

    def unsqueeze(self, x: Operand, *axes: int) -> Operand:
        return self("Unsqueeze", x, self.vector(axes)) if axes else x

    def squeeze(self, x: Operand, *axes: int) -> Operand:
        return self("Squeeze", x, self.vector(axes)) if axes else x

    def permute(self, x: Operand, order: Iterable[int]) -> Operand:
        order = tuple(order)
        return x if order == tuple(range(x.rank)) else self("Transpose", x, perm=order)

    def swap(self, x: Operand, a: int = -2, b: int = -1) -> Operand:
        a, b = x.axis(a), x.axis(b)
        return self.permute(x, ({a: b, b: a}.get(axis, axis) for axis in range(x.rank)))

    def slice(self, x: Operand, axis: int, start: Size, end: Size, step: Size = 1) -> Operand:
        y = self("Slice", x, *(self.vector([each]) for each in (start, end, axis, step)))
        size = x.shape[axis]
        if size is not None and isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
            return replace(y, known_shape=with_size(x.shape, axis, len(range(size)[start:end:step])))
        return replace(y, known_shape=with_size(x.shape, axis, None))


def with_size(shape: Shape, axis: int, size: int | None) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def shaped(x: Operand, sizes: Sequence[Size | None]) -> Operand:
    """Tells what inference cannot see in sizes that are computed."""
    if len(sizes) > MAX_RANK:
        raise CannotLower(f"its result has {len(sizes):,} axes, and the limit is {MAX_RANK}")
    inferred = x.shape if x.known_shape is not None and x.rank == len(sizes) else (None,) * len(sizes)
    told = (size if isinstance(size, int) and size >= 0 else other for size, other in zip(sizes, inferred, strict=True))
    return replace(x, known_shape=tuple(told))
