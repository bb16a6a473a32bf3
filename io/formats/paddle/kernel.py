"""One operator as its translation rule sees it: operands by role, checked attributes, and the known types."""

import math
from collections.abc import Mapping
from typing import Any

from netloupe.engine import ValueType
from netloupe.engine.arrays import DType
from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.paddle.program import PaddleOp
from netloupe.io.lowering.builder import CannotLower, Lowering

FLOAT, INT8 = DTYPES["float32"], DTYPES["int8"]
TAG = "__@kernel_type_attr@__"
LARGEST = (1 << 63) - 1


class Kernel:
    """Remembers which inputs the rule has asked for, so that any other can be refused rather than ignored."""

    def __init__(
        self,
        op: PaddleOp,
        operands: Mapping[str, list[str]],
        outputs: int,
        types: Mapping[str, ValueType],
        emit: Lowering,
    ) -> None:
        self.op, self.outputs, self.emit = op, outputs, emit
        self._operands, self._types = operands, types
        self.unread = set(operands)
        self.fixed: list[str] = []
        """Operands that are not parameters."""
        self.dtype: DType | None = None
        self.rank: int | None = None
        """Of the results. Both start as those of the rule's `data`, and the rule changes what it changes."""

    @property
    def result(self) -> ValueType:
        known = self.rank is not None and 0 <= self.rank <= MAX_RANK
        return ValueType(self.dtype, (None,) * (self.rank or 0) if known else None)

    def type_of(self, value: str) -> ValueType:
        return self._types[value]

    def rank_of(self, value: str) -> int | None:
        return None if (shape := self._types[value].shape) is None else len(shape)

    def needed_rank(self, value: str) -> int:
        if (rank := self.rank_of(value)) is None:
            raise CannotLower(f"it needs the rank of '{value}', which cannot be told before a run")
        return rank

    def operands(self, role: str) -> list[str]:
        self.unread.discard(role)
        return self._operands.get(role, [])

    def operand(self, role: str, dtype: DType | None = FLOAT) -> str:
        """The one value of a role. It must be of `dtype`, unless that is None."""
        if len(values := self.operands(role)) != 1:
            raise CannotLower(f"its input '{role}' should be one variable, not {len(values)}")
        found = self._types[values[0]].dtype
        if dtype is not None and found is not None and found != dtype:
            raise CannotLower(f"its input '{role}' is {found}, where only {dtype} is implemented")
        return values[0]

    def optional(self, role: str) -> str:
        return self.operand(role) if role in self._operands else ""

    def data(self, role: str = "X", dtype: DType | None = FLOAT) -> str:
        """The operand that the result takes after."""
        value = self.operand(role, dtype)
        self.dtype, self.rank = self._types[value].dtype if dtype is None else dtype, self.rank_of(value)
        return value

    def flat(self, value: str) -> str:
        return self.emit("Reshape", value, self.emit.integers([-1])) if value and self.rank_of(value) != 1 else value

    def scalar(self, value: float) -> str:
        return self.emit.constant(value, FLOAT)

    def tag(self, part: int) -> str:
        """A part of `op/alias/target/precision/layout`."""
        return "".join(self.text(TAG).split("/")[part : part + 1])

    def _attribute(self, name: str, default: Any, kinds: tuple[type, ...], what: str) -> Any:
        if name not in self.op.attributes and default is None:
            raise CannotLower(f"its attribute '{name}' is missing")
        if type(value := self.op.attributes.get(name, default)) not in kinds:
            raise CannotLower(f"its attribute '{name}' should be {what}, not {value!r:.60}")
        return value

    def text(self, name: str, default: str = "") -> str:
        return str(self._attribute(name, default, (str,), "text"))

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._attribute(name, default, (bool, int), "true or false"))

    def real(self, name: str, default: float | None = None) -> float:
        value = self._attribute(name, default, (float, int), "a number")
        if not abs(value) <= 3.5e38:
            raise CannotLower(f"its attribute '{name}' is {value}, which is not a finite float32")
        return float(value)

    def integer(self, name: str, default: int | None = None, lowest: int = -LARGEST, highest: int = LARGEST) -> int:
        if not lowest <= (value := self._attribute(name, default, (int,), "a whole number")) <= highest:
            raise CannotLower(f"its attribute '{name}' cannot be {value}")
        return int(value)

    def integers(self, name: str, lowest: int = -LARGEST - 1) -> tuple[int, ...]:
        values = self._attribute(name, [], (list,), "a list")
        if not all(type(value) is int and lowest <= value <= LARGEST for value in values):
            raise CannotLower(f"its attribute '{name}' cannot be {values!r:.60}")
        return tuple(values)

    def scales(self, name: str) -> tuple[float, ...]:
        values = self._attribute(name, [], (list,), "a list")
        if not all(type(value) is float and 0 < value < math.inf for value in values):
            raise CannotLower(f"its attribute '{name}' should hold positive numbers, not {values!r:.60}")
        return tuple(values)

    def pair(self, name: str, default: int | None = None, lowest: int = 1) -> tuple[int, ...]:
        values = self.integers(name, lowest) or (() if default is None else (default, default))
        if len(values) != 2 or max(values) >= 1 << 31:
            raise CannotLower(f"its attribute '{name}' should be a height and a width, not {list(values)!r:.60}")
        return values

    def axis(self, name: str, default: int | None = None) -> int:
        """An axis of the data: from the front if the rank is known, else as the file has it."""
        rank = self.rank or MAX_RANK
        axis = self.integer(name, default, -rank, rank - 1)
        return axis % rank if self.rank else axis

    def refuse(self, *names: str) -> None:
        """Attributes that would change the result if they were set."""
        for name in names:
            if value := self.op.attributes.get(name):
                raise CannotLower(f"its attribute '{name}' is {value!r:.60}, which is not implemented")
