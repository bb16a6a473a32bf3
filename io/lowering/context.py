"""One node as its format's rule sees it: operands, attributes, and what is known of the types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from netloupe.engine.arrays import DType
from netloupe.engine.model.graph import MAX_RANK, ValueType
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.attributes import Attributes
from netloupe.io.lowering.builder import CannotLower, Lowering

FLOAT = DTYPES["float32"]
END = (1 << 63) - 1
"""As the bound of a slice, the end of any axis. Its negative is the bound of one that runs backwards."""


@dataclass(frozen=True)
class InferredType(ValueType):
    """What can be told of a value from the nodes before it. Often that is only its element type and rank."""

    layout: str = "NCHW"
    """In a format that tags its values with one."""
    length: int | None = None
    """Of a vector. When that is a shape, it is the rank of what is reshaped."""
    values: tuple[int, ...] | None = None
    stored: bool = False
    """Whether the shape is that of a tensor in the file."""

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def size(self, axis: int) -> int | None:
        size = self.shape[axis] if self.shape is not None and -len(self.shape) <= axis < len(self.shape) else None
        return size if isinstance(size, int) else None


UNKNOWN = InferredType()


@dataclass(eq=False)
class NodeContext(Attributes):
    """Operands go by place or by role. The result is like the first, unless the rule `gives` something else."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Further operands, which it reads after the `inputs`."""
    declared_types: Sequence[ValueType] = ()
    record: Any = None
    """The node as its format's parser gave it."""
    scope: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__init__(self.attributes)

    def start(self, emit: Lowering, types: Mapping[str, InferredType]) -> None:
        """Before its rule runs. `types` is what the nodes before it gave."""
        self.emit, self._types, self.unread_roles = emit, types, set(self.roles)
        self.fixed: list[str] = []
        """Operands that are not parameters."""
        self.side_result: InferredType | None = None
        """The type of the outputs after the first, if it is not that of the first."""
        self._take_after(self.inputs[0] if self.inputs else "")

    def _take_after(self, value: str) -> None:
        self.first = self.type_of(value)
        self.result = InferredType(self.first.dtype, layout=self.first.layout)
        self.gives(rank=self.first.rank)

    def gives(self, **known: Any) -> None:
        """Fields of the result's `InferredType`, or its `rank`."""
        if "rank" in known:
            rank = known.pop("rank")
            known["shape"] = (None,) * rank if rank is not None and 0 <= rank <= MAX_RANK else None
        self.result = replace(self.result, **known)

    def broadcasts(self, *values: str) -> None:
        """The result has the highest of their ranks."""
        ranks = [rank for value in values if (rank := self.rank_of(value)) is not None]
        self.gives(rank=max(ranks) if len(ranks) == len(values) else None)

    @property
    def dtype(self) -> DType:
        """Of the result, and so of the numbers in its formula."""
        return FLOAT if self.result.dtype is None else self.result.dtype

    @property
    def rank(self) -> int | None:
        return self.result.rank

    def type_of(self, value: str) -> InferredType:
        return self._types.get(value, UNKNOWN)

    def rank_of(self, value: str) -> int | None:
        return self.type_of(value).rank

    def needed_rank(self, value: str, advice: str = "") -> int:
        if (rank := self.rank_of(value)) is None:
            ending = f". {advice}" if advice else ", which cannot be told before a run"
            raise CannotLower(f"it needs the rank of '{value}'{ending}")
        return rank

    def declared(self, output: int = 0) -> InferredType:
        """What the file says of an output."""
        return InferredType(**vars(self.declared_types[output])) if output < len(self.declared_types) else UNKNOWN

    def output_type(self, output: int) -> InferredType:
        inferred, declared = (output and self.side_result) or self.result, self.declared(output)
        if declared.dtype is not None:
            inferred = replace(inferred, dtype=declared.dtype)
        return inferred if declared.shape is None else replace(inferred, shape=declared.shape)

    def operands(self, least: int, most: int | None = None) -> tuple[str, ...]:
        """The inputs, with empty names for optional ones that are left out."""
        most = most or least
        if not least <= len(self.inputs) <= most:
            takes = least if least == most else f"{least} to {most}"
            raise CannotLower(f"it has {len(self.inputs)} inputs, but the operator takes {takes}")
        return self.inputs + ("",) * (most - len(self.inputs))

    @property
    def x(self) -> str:
        return self.operands(1)[0]

    def alike(self, values: Sequence[str], least: int = 1) -> Sequence[str]:
        """Any number of values, all of one type."""
        if len(values) < least:
            raise CannotLower(f"it has {len(values)} inputs, but needs at least {least}")
        if len({dtype for value in values if (dtype := self.type_of(value).dtype) is not None}) > 1:
            raise CannotLower("its inputs are of different types")
        return values

    def role(self, role: str) -> Sequence[str]:
        self.unread_roles.discard(role)
        return self.roles.get(role, ())

    def operand(self, role: str, dtype: DType | None = FLOAT) -> str:
        """The one value of a role. It must be of `dtype`, unless that is None."""
        if len(values := self.role(role)) != 1:
            raise CannotLower(f"its input '{role}' should be one variable, not {len(values)}")
        found = self.type_of(values[0]).dtype
        if dtype is not None and found is not None and found != dtype:
            raise CannotLower(f"its input '{role}' is {found}, where only {dtype} is implemented")
        return values[0]

    def optional(self, role: str, dtype: DType | None = FLOAT) -> str:
        return self.operand(role, dtype) if role in self.roles else ""

    def data(self, role: str = "X", dtype: DType | None = FLOAT) -> str:
        """An operand, which the result then takes after."""
        self._take_after(value := self.operand(role, dtype))
        if dtype is not None:
            self.gives(dtype=dtype)
        return value

    def axis(self, name: str, default: int | None = None) -> int:
        return self.checked_axis(self.integer(name, default))

    def checked_axis(self, axis: int) -> int:
        """From the front if the result's rank is known, else as the file has it."""
        if not -(bound := self.rank or MAX_RANK) <= axis < bound:
            raise CannotLower(f"its axis cannot be {axis}")
        return axis % self.rank if self.rank else axis

    def scalar(self, value: float) -> str:
        return self.emit.constant(value, self.dtype)

    def times(self, x: str, factor: float) -> str:
        return x if factor == 1 else self.emit("Mul", x, self.scalar(factor))

    def plus(self, x: str, addend: str) -> str:
        """An addend that is left out, such as a bias, adds nothing."""
        return self.emit("Add", x, addend) if addend else x

    def clipped(self, x: str, low: float, high: float) -> str:
        return self.emit("Clip", x, self.scalar(low), self.scalar(high))

    def reshaped(self, x: str, *sizes: int | str) -> str:
        """A size is a number, or a vector that holds some. Without any, the result is a scalar."""
        if not any(isinstance(size, str) for size in sizes):
            return self.emit("Reshape", x, self.emit.integers(map(int, sizes)))
        return self.emit("Reshape", x, self.emit("Concat", *map(self._vector, sizes), axis=0))

    def squeezed(self, x: str, *axes: int) -> str:
        """Without `axes`, every axis of size 1 goes."""
        return self.emit("Squeeze", x, self.emit.integers(axes)) if axes else self.emit("Squeeze", x)

    def unsqueezed(self, x: str, *axes: int) -> str:
        return self.emit("Unsqueeze", x, self.emit.integers(axes))

    def sliced(self, x: str, axis: int, start: int | str, end: int | str = END, step: int = 1) -> str:
        return self.emit("Slice", x, *map(self._vector, (start, end, axis, step)))

    def _vector(self, number: int | str) -> str:
        return number if isinstance(number, str) else self.emit.integers([number])

    def int64_vector(self, value: str) -> str:
        """An operand as ONNX takes sizes and axes."""
        values = self.type_of(value).values
        return self.emit.cast(self.flat(value), "int64") if values is None else self.emit.integers(values)

    def flat(self, value: str) -> str:
        """As a vector. An operand that is left out stays so."""
        return self.reshaped(value, -1) if value and self.rank_of(value) != 1 else value
