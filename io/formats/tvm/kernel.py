"""One kernel node as its translation rule sees it: operands, attributes, and what is known of the types."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from netloupe.engine.arrays import DType
from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.tvm.document import JsonNode
from netloupe.io.lowering.builder import CannotLower, Lowering

Shape = tuple[int | str | None, ...]

# They steer a compiler or a backend, and do not change what is computed.
HINTS = frozenset(
    {
        *("tensorrt_version", "use_implicit_batch", "max_workspace_size", "use_fp16", "use_uint8"),
        *("PartitionedFromPattern", "Composite", "auto_scheduler_rewritten_layout", "meta_schedule_original_shape"),
    }
)
LARGEST = 1 << 48


@dataclass(frozen=True)
class Known:
    """What can be told of a value before a run. Of most values in a hand-typed graph, only the rank."""

    dtype: DType = DTYPES["float32"]
    shape: Shape | None = None
    stored: bool = False


class Kernel:
    """Remembers which attributes the rule has asked for, so that any other can be refused rather than ignored."""

    def __init__(
        self,
        record: JsonNode,
        name: str,
        inputs: tuple[str, ...],
        known: Mapping[str, Known],
        emit: Lowering,
        dated: bool,
    ) -> None:
        self.record, self.name, self.inputs, self.emit = record, name, inputs, emit
        self.dated = dated
        """Whether the file has the key `symbol`, which shows that TVM 0.12 or later wrote it."""
        self._known = known
        self._understood = set(HINTS)
        self.fixed: list[str] = []
        """Operands that are not parameters."""
        self.dtype = self.known(inputs[0]).dtype if inputs else Known().dtype
        self.rank: int | None = None
        """Of the result. The rule sets it, if it can tell."""

    def known(self, value: str) -> Known:
        return self._known.get(value, Known())

    def rank_of(self, value: str) -> int | None:
        shape = self.known(value).shape
        return None if shape is None else len(shape)

    def needed_rank(self, value: str) -> int:
        if (rank := self.rank_of(value)) is None:
            raise CannotLower(f"it needs the rank of '{value}'. Give the graph's input a shape, with -1 for free sizes")
        return rank

    def size_of(self, value: str, axis: int) -> int | None:
        return _size(self.known(value).shape, axis)

    def declared_shape(self, output: int = 0) -> Shape | None:
        return self.record.types[output].shape if output < len(self.record.types) else None

    def declared_size(self, axis: int, output: int = 0) -> int | None:
        return _size(self.declared_shape(output), axis)

    def result(self, output: int) -> Known:
        dtype = self.record.types[output].dtype if output < len(self.record.types) else None
        shape = self.declared_shape(output)
        if shape is None and self.rank is not None:
            statistic = output > 0 and self.record.name.endswith("batch_norm")
            shape = (None,) * (1 if statistic else self.rank)
        return Known(self.dtype if dtype is None else dtype, shape)

    def operands(self, least: int, most: int | None = None) -> tuple[str, ...]:
        """The inputs, with empty names for optional ones that are left out."""
        most = most or least
        if not least <= len(self.inputs) <= most:
            takes = least if least == most else f"{least} to {most}"
            raise CannotLower(f"it has {len(self.inputs)} inputs, but the operator takes {takes}")
        return self.inputs + ("",) * (most - len(self.inputs))

    def scalar(self, value: float) -> str:
        return self.emit.constant(value, self.dtype)

    def get(self, *names: str) -> Any:
        """The attribute that goes by one of these names, or None."""
        self._understood.update(names)
        return next((value for name in names if (value := self.record.attributes.get(name)) is not None), None)

    def text(self, name: str, default: str) -> str:
        return default if (value := self.get(name)) is None else str(value)

    def real(self, *names: str, default: float) -> float:
        if (value := self.get(*names)) is None:
            return default
        if not isinstance(value, float) and not _is_integer(value):
            raise CannotLower(f"its attribute '{names[0]}' should be a number, not {value!r}")
        return float(value)

    def integers(self, *names: str, lowest: int = -LARGEST) -> tuple[int, ...] | None:
        if (value := self.get(*names)) is None:
            return None
        items = value if isinstance(value, tuple) else (value,)
        if not all(map(_is_integer, items)):
            raise CannotLower(f"its attribute '{names[0]}' should hold whole numbers, not {value!r}")
        if min(items) < lowest:
            raise CannotLower(f"its attribute '{names[0]}' is {value!r}, but cannot be less than {lowest}")
        return tuple(map(int, items))

    def per_axis(self, *names: str, count: int, default: int | None = None, lowest: int = 1) -> tuple[int, ...]:
        """`count` numbers, for which a single one may stand."""
        items = self.integers(*names, lowest=lowest) or (() if default is None else (default,))
        if len(items) not in (1, count):
            raise CannotLower(f"its attribute '{names[0]}' should hold {count} numbers, not {len(items)}")
        return items * (count // len(items))

    def integer(self, *names: str, default: int, lowest: int = -LARGEST) -> int:
        return self.per_axis(*names, count=1, default=default, lowest=lowest)[0]

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.integer(name, default=default))

    def axis(self, *names: str, default: int) -> int:
        """An axis of the first input: from the front if the rank is known, else as the file has it."""
        return self.checked_axis(self.integer(*names, default=default))

    def checked_axis(self, axis: int) -> int:
        rank = self.rank_of(self.inputs[0])
        bound = MAX_RANK if rank is None else rank
        if not -bound <= axis < bound:
            raise CannotLower(f"its input '{self.inputs[0]}' has no axis {axis}")
        return axis if rank is None else axis % rank

    def refuse_leftovers(self) -> None:
        for name, value in self.record.attributes.items():
            if value is not None and name not in self._understood:
                raise CannotLower(f"its attribute '{name}' is not one that Netloupe implements for this operator")


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= LARGEST and value == int(value)


def _size(shape: Shape | None, axis: int) -> int | None:
    size = shape[axis] if shape is not None and -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else None
