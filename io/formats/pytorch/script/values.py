"""What a variable can hold, besides Python's own values and the `Value`s of the graph."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.script.code import Class


class Stop(Exception):
    """The code cannot be followed any further. The graph ends in a node with this operator and problem."""

    def __init__(self, op: str, problem: str) -> None:
        super().__init__(problem)
        self.op, self.problem = op, problem
        self.scope: tuple[str, ...] | None = None


class Raised(Stop):
    """The model's own code raises an exception."""


class Undefined:
    """What `uninitialized` gives. It is copied about, and never used."""


UNDEFINED = Undefined()


class Device(str):
    """Every tensor is on the processor."""


CPU = Device("cpu")


@dataclass(eq=False)
class Instance:
    kind: Class
    scope: tuple[str, ...] | None = None
    """The path to it, if it is a module."""
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Closure:
    definition: ast.FunctionDef
    owner: Instance | None = None
    around: Mapping[str, Any] = field(default_factory=dict)
    """The variables that it sees, if it is defined inside another, as what `fork` runs is."""


class ScriptNamedTuple(tuple[Any, ...]):
    """A `NamedTuple`."""

    fields: tuple[str, ...] = ()


def record(fields: tuple[str, ...], items: Any) -> ScriptNamedTuple:
    made = ScriptNamedTuple(items)
    made.fields = fields
    return made


@dataclass(frozen=True)
class EnumMember:
    """Of an `Enum`."""

    name: str
    value: Any


@dataclass(frozen=True)
class Weight:
    """It joins the graph when an operator first reads it."""

    name: str


@dataclass(eq=False)
class Boxed:
    """A number that the code holds as a tensor without axes, as traced code does with sizes."""

    held: Any
    """A number, or a tensor once it has been written to as one."""


@dataclass(frozen=True, eq=False)
class Spread:
    """In a list, it stands for as many tensors as a run finds. Its value has the type that they share."""

    sequence: Value


@dataclass(frozen=True, eq=False)
class Maybe:
    """An optional value of which only a run knows whether it is there."""

    is_there: Any
    held: Any


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, Value) and value.is_number)


def is_tensor(value: Any) -> bool:
    return isinstance(value, Weight | Boxed) or (isinstance(value, Value) and not value.is_number)
