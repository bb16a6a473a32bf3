"""A builder for a node's lowering, shared by the formats whose operators are not ONNX's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from netloupe.engine.model.graph import Primitive
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.operators.registry import OWN_DOMAIN
from netloupe.io.lowering.bodies import with_captures

ONNX_TYPES = {"float32": 1, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "float64": 11, "bfloat16": 16}


class CannotLower(Exception):
    """The node cannot be lowered. The message becomes its `problem`; the file still opens."""


class Lowering:
    """Each call adds primitives and gives the name of the result: `emit("Relu", emit("Add", a, b))`."""

    def __init__(self, node: str, names: UniqueNames) -> None:
        self._node, self._names = node, names
        self._primitives: list[Primitive] = []
        self._titles: dict[str, str] = {}

    def __call__(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(1, op, *inputs, **attributes)[0]

    def several(self, count: int, op: str, *inputs: str, **attributes: Any) -> tuple[str, ...]:
        """An attribute may be a `Body`."""
        outputs = tuple(self._names.fresh(f"{self._node}/{op}") for _ in range(count))
        self._primitives.append(with_captures(Primitive(op, inputs, outputs, attributes)))
        return outputs

    def since(self, opset: int, op: str, *inputs: str, **attributes: Any) -> str:
        """An operator that came after `OPSET`, and so is not for formats that are exported."""
        result = self(op, *inputs, **attributes)
        self._primitives[-1] = replace(self._primitives[-1], opset=opset)
        return result

    def own(self, op: str, *inputs: str, **attributes: Any) -> str:
        """An operator of the engine's own domain. A graph that has one cannot be exported."""
        return self.several_own(1, op, *inputs, **attributes)[0]

    def several_own(self, count: int, op: str, *inputs: str, **attributes: Any) -> tuple[str, ...]:
        results = self.several(count, op, *inputs, **attributes)
        self._primitives[-1] = replace(self._primitives[-1], domain=OWN_DOMAIN, opset=1)
        return results

    def include(self, primitives: Iterable[Primitive]) -> None:
        """The lowering of a node that is not in the graph itself."""
        self._primitives += primitives

    def named(self, title: str, value: str) -> str:
        """Has an inner value called `node/title`, as one that users will look for. Any other keeps its name."""
        self._titles[value] = title
        return value

    def constant(self, value: ArrayLike, dtype: DTypeLike) -> str:
        with np.errstate(over="ignore"):
            return self("Constant", value=np.array(value).astype(dtype))

    def integers(self, values: Iterable[int]) -> str:
        return self.constant(list(values), np.int64)

    def cast(self, x: str, to: str) -> str:
        return self("Cast", x, to=ONNX_TYPES[to])

    def size(self, x: str, axis: int) -> str:
        """The size of one axis at run time, as a vector of one element."""
        return self("Shape", x, start=axis) if axis == -1 else self("Shape", x, start=axis, end=axis + 1)

    def relaid(self, x: str, layout: str, wanted: str) -> str:
        """`x`, whose axes are named by the letters of `layout`, with them in the order of `wanted`."""
        return x if layout == wanted else self("Transpose", x, perm=tuple(map(layout.index, wanted)))

    def along(self, vector: str, axis: int, x: str, rank: int | None) -> str:
        """`vector`, shaped so that it broadcasts along one axis of `x`."""
        if axis < 0 or rank is not None:
            after = (rank - axis if axis >= 0 and rank is not None else -axis) - 1
            return self("Reshape", vector, self.integers([-1] + [1] * after))
        ones = self("ConstantOfShape", self("Shape", self("Shape", x, start=axis + 1)), value=np.ones(1, np.int64))
        return self("Reshape", vector, self("Concat", self.integers([-1]), ones, axis=0))

    def finish(self, results: Sequence[str], outputs: Sequence[str]) -> tuple[Primitive, ...]:
        """The primitives, with `results` called by the node's `outputs`, less those that lead to none of them."""
        own = {name for primitive in self._primitives for name in primitive.outputs}
        renamed: dict[str, str] = {}
        for result, output in zip(results, outputs, strict=True):
            renamed[result if result in own and result not in renamed else self("Identity", result)] = output
        needed, kept = set(renamed), []
        for value, title in self._titles.items():
            if value in own and value not in renamed:
                renamed[value] = self._names.fresh(f"{self._node}/{title}")
        for primitive in reversed(self._primitives):
            if needed.intersection(primitive.outputs):
                needed.update(primitive.inputs)
                reads = tuple(renamed.get(name, name) for name in primitive.inputs)
                writes = tuple(renamed.get(name, name) for name in primitive.outputs)
                kept.append(replace(primitive, inputs=reads, outputs=writes))
        return tuple(reversed(kept))
