"""A contrib node as its rule sees it. A file need declare no types, so the rules rely on none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from netloupe.engine.arrays import DType, is_float
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT, NodeContext


@dataclass(eq=False)
class ContribNode(NodeContext):
    packed: dict[str, int] = field(default_factory=dict, kw_only=True)
    """Its rule fills in `Node.packed` here."""

    def take(self, names: str, refused: str = "") -> list[str]:
        """The inputs, by ONNX Runtime's names for them. `?` marks one that may be left out; the `refused` follow."""
        taken, further = names.split(), refused.split()
        for place, (name, value) in enumerate(zip_longest([*taken, *further], self.inputs, fillvalue="")):
            if value and place >= len(taken):
                raise CannotLower(f"its input {repr(name) if name else place} is not implemented")
            if not value and place < len(taken) and not name.endswith("?"):
                raise CannotLower(f"its input '{name}' is missing")
        return [*self.inputs, *[""] * len(taken)][: len(taken)]

    def passed(self, *names: str) -> dict[str, Any]:
        """Those of these attributes that are set, for a primitive that has them too."""
        return {name: value for name in names if (value := self.get(name)) is not None}

    @property
    def float_type(self) -> DType | None:
        """The one that the file declares for its operands and results, if they agree."""
        declared = {self.type_of(name).dtype for name in (*self.inputs, *self.outputs)}
        floats = [dtype for dtype in declared if dtype is not None and is_float(dtype)]
        return floats[0] if len(floats) == 1 else None

    def number(self, value: float, like: str) -> str:
        return self.emit("CastLike", self.emit.constant(value, FLOAT), like)

    def wide(self, x: str) -> str:
        """As float32, in which ONNX Runtime computes for half-precision operands."""
        return x if not x or self.float_type == FLOAT else self.emit.cast(x, "float32")

    def narrow(self, y: str, like: str) -> str:
        return y if self.float_type == FLOAT else self.emit("CastLike", y, like)

    def index(self, value: int) -> str:
        return self.emit.constant(value, np.int64)

    def count_to(self, size: str) -> str:
        """0, 1, … below a size."""
        return self.emit("Range", self.index(0), self.reshaped(size), self.index(1))

    def moved(self, x: str, source: int, destination: int) -> str:
        return self.emit.own("MoveAxis", x, source=source, destination=destination)


Rule = Callable[[ContribNode], str | Sequence[str]]
"""It gives every result that the operator has, whether or not the file asks for it."""


def check_both(one: str, other: str, names: str) -> None:
    if bool(one) != bool(other):
        raise CannotLower(f"it needs both {names}, or neither")
