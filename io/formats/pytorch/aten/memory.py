"""Views and mutation in a graph that has neither: a tensor is a storage and a chain of views of it.

A write gives the storage new contents. Any view that was derived from the old ones is derived again when it is read.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from netloupe.engine.arrays import DType
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import Operand, Shape, View


@dataclass(eq=False)
class Storage:
    perhaps_shared: list["Storage"] = field(default_factory=list)
    """Those that it is one with in some runs, depending on a branch or on free sizes."""

    def may_be(self, other: "Storage") -> None:
        self.perhaps_shared.append(other)
        other.perhaps_shared.append(self)


@dataclass(frozen=True)
class ViewStep:
    op: str
    kind: View
    derive: Callable[[Emitter, Operand], Operand]
    before: "ViewStep | None"


@dataclass(eq=False)
class Value:
    """A front end's handle on a tensor, or on a number that only a run knows."""

    first: Operand
    storage: Storage
    last_step: ViewStep | None = None

    @property
    def dtype(self) -> DType:
        return self.first.dtype

    @property
    def shape(self) -> Shape | None:
        """None only after a node that has a problem."""
        return self.first.known_shape

    @property
    def is_number(self) -> bool:
        return self.first.is_number

    @property
    def steps(self) -> list[ViewStep]:
        found, step = [], self.last_step
        while step:
            found.append(step)
            step = step.before
        return found[::-1]


class Memory:
    def __init__(self) -> None:
        self.contents: ChainMap[Storage, Operand] = ChainMap()
        self.doubtful: dict[Storage, str] = {}
        """Those that a write may or may not have reached, and the value that it made."""
        self._derived: ChainMap[Value, tuple[Operand, Operand]] = ChainMap()

    def new(self, operand: Operand) -> Value:
        value = Value(operand := replace(operand, view=None), Storage())
        self.contents[value.storage] = operand
        return value

    def current(self, value: Value) -> Operand | None:
        """None if it has to be derived again."""
        contents = self.contents[value.storage]
        if value.last_step is None:
            return contents
        source, derived = self._derived.get(value, (None, None))
        return derived if source is contents else None

    def remember(self, value: Value, operand: Operand) -> None:
        self._derived[value] = self.contents[value.storage], replace(operand, view=None)

    def derive(self, emit: Emitter, value: Value) -> Operand:
        x = self.contents[value.storage]
        for step in value.steps:
            x = step.derive(emit, x)
        return x

    def after_write(self, emit: Emitter, value: Value, written: Operand) -> Operand:
        """What the storage holds once `value` is `written`."""
        contents = self.contents[value.storage]
        if not (steps := [step for step in value.steps if step.kind != "same"]):
            return written
        if all(step.kind == "reshaped" for step in steps):
            return emit.reshape_like(written, contents)
        positions = replace(emit.positions(contents), strides=contents.strides)
        for step in steps:
            positions = step.derive(emit, positions)
        return emit.scattered(contents, positions, written)

    def store(self, storage: Storage, name: str) -> None:
        self.contents[storage] = replace(self.contents[storage], name=name)
        reached, waiting = {storage}, list(storage.perhaps_shared)
        while waiting:
            if (each := waiting.pop()) not in reached:
                reached.add(each)
                waiting += each.perhaps_shared
                self.doubtful[each] = name

    @contextmanager
    def body(self) -> Iterator[dict[Storage, Operand]]:
        """What happens within is undone. Afterwards the dictionary has what was written to the storages outside."""
        outer, written = (self.contents, self._derived), dict[Storage, Operand]()
        self.contents, self._derived = self.contents.new_child(), self._derived.new_child()
        try:
            yield written
            written |= {storage: each for storage, each in self.contents.maps[0].items() if storage in outer[0]}
        finally:
            self.contents, self._derived = outer
