"""One op as its translation rule sees it: operands, attributes, and what is known of the values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netloupe.engine.arrays import DType
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.idioms import cast

INT32 = np.dtype(np.int32)
TO_THE_END = (1 << 63) - 1


@dataclass(frozen=True)
class Known:
    """What can be told of a value before a run."""

    dtype: DType
    layout: str = "NCHW"
    """MNN's tag. NC4HW4 is a packing in the runtime's memory, whose logical order is that of NCHW."""
    rank: int | None = None
    length: int | None = None
    """Of a vector. When that is a shape, it is the rank of what is reshaped."""
    values: tuple[int, ...] | None = None


class Kernel:
    def __init__(self, record: Mapping[str, Any], known: Mapping[str, Known], emit: Lowering) -> None:
        self.record, self.known, self.emit = record, known, emit
        self.inputs: list[str] = record["inputs"]
        self.attributes: Mapping[str, Any] = record["attributes"]
        self.first = known[self.inputs[0]] if self.inputs else Known(np.dtype(np.float32))
        self.result = replace(self.first, length=None, values=None)
        """Like the first input, unless the rule `gives` something else."""

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def gives(self, **known: Any) -> None:
        self.result = replace(self.result, **known)

    def operands(self, count: int) -> list[str]:
        if len(self.inputs) != count:
            raise CannotLower(f"it has {len(self.inputs)} inputs, but is implemented for {count}")
        return self.inputs

    def alike(self, least: int) -> list[str]:
        """Any number of inputs, all of one type."""
        if len(self.inputs) < least:
            raise CannotLower(f"it has {len(self.inputs)} inputs, but needs at least {least}")
        if any(self.known[name].dtype != self.first.dtype for name in self.inputs):
            raise CannotLower("its inputs are of different types")
        return self.inputs

    @property
    def x(self) -> str:
        return self.operands(1)[0]

    @property
    def image(self) -> str:
        """The only input, which must have its channels first."""
        if self.first.layout not in ("NCHW", "NC4HW4"):
            raise CannotLower(f"it is not implemented for an input in the format {self.first.layout}")
        return self.x

    def weight(self, role: str) -> str:
        """Its name, or an empty one if the op has none."""
        return str(self.record["weights"].get(role, {}).get("name", ""))

    def choice(self, attribute: str, choices: Mapping[Any, Any]) -> Any:
        if self[attribute] not in choices:
            raise CannotLower(f"its '{attribute}' is {self[attribute]}, which is not implemented")
        return choices[self[attribute]]

    def require(self, **wanted: Any) -> None:
        for attribute, value in wanted.items():
            self.choice(attribute, {value: None})

    def scalar(self, value: float) -> str:
        return self.emit.constant(value, self.first.dtype)

    def indexes(self, name: str) -> str:
        """MNN computes shapes in int32, and ONNX takes them as vectors of int64."""
        if (values := self.known[name].values) is not None:
            return self.emit.integers(values)
        wide = cast(self.emit, name, "int64")
        return wide if self.known[name].rank == 1 else self.emit("Reshape", wide, self.emit.integers([-1]))

    def moved(self, x: str, rank: int | None, channels_last: bool) -> str:
        """`x` with its channels moved from the second axis to the last, or back."""
        if rank is None:
            raise CannotLower("it moves the channels of a tensor whose rank is not known before a run")
        if rank <= 2:
            return x
        order = (0, *range(2, rank), 1) if channels_last else (0, rank - 1, *range(1, rank - 1))
        return self.emit("Transpose", x, perm=order)
