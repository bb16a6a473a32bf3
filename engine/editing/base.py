"""`Operation`, the base of `Scale`, `Prune` and the rest: a dataclass of checked options, written as `scale(0.5)`."""

import ast
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.editing.selections import Cells
from netloupe.engine.errors import EditError
from netloupe.engine.expressions.vocabulary import CONSTANTS
from netloupe.engine.model.model import Model
from netloupe.engine.model.tensors import Tensor

Changes = Mapping[str, Tensor | None]
"""None deletes a tensor."""
KINDS: dict[object, tuple[Any, str]] = {
    float: (Real, "a number"),
    int: (Integral, "a whole number"),
    bool: (bool, "True or False"),
    str: (str, "text in quotes"),
    Path: (str | PathLike, "a path in quotes"),
}


def option(
    default: Any, tip: str, *, choices: Sequence[Any] = (), low: float = -math.inf, high: float = math.inf
) -> Any:
    """A field of an operation, with what is needed to check it and to make a form for it."""
    return field(default=default, metadata={"tip": tip, "choices": choices, "range": (low, high)})


@dataclass(frozen=True)
class Operation:
    """Its docstring is shown to the user. It refuses cells by raising a ValueError with the reason."""

    word: ClassVar[str]
    title: ClassVar[str]

    def __post_init__(self) -> None:
        for each in fields(self):
            object.__setattr__(self, each.name, value := _as_tuples(getattr(self, each.name)))
            if need := _unmet_requirement(each, value):
                raise EditError(f"{self.word}: {each.name} must be {need}, not {literal(value)}.")

    def values(self, cells: Cells) -> ArrayLike:
        """What the cells become. It is broadcast to them."""
        raise NotImplementedError

    def changes(self, cells: Cells) -> Changes:
        values = np.asarray(self.values(cells))
        if values.ndim:
            # Values that do not broadcast are left for `set_to` to refuse.
            with suppress(ValueError):
                values = np.broadcast_to(values, cells.shape)
        return {cells.name: cells.set_to(values)}

    def changes_to(self, model: Model, name: str, index: Any) -> Changes:
        cells = Cells.of(model, name, index)
        if not math.prod(cells.shape) and not cells.is_whole:
            raise ValueError("the selection is empty")
        return self.changes(cells)

    def is_repeatable(self, model: Model) -> bool:
        """Whether it would do the same if the history were replayed from the opened file."""
        return True

    @property
    def label(self) -> str:
        return str(self)

    def __str__(self) -> str:
        """The first option goes without its name, and the others only if they are not the usual."""
        options = [(each, getattr(self, each.name)) for each in fields(self)]
        named = (f"{each.name}={literal(value)}" for each, value in options[1:] if value != each.default)
        return f"{self.word}({', '.join([*(literal(value) for _, value in options[:1]), *named])})"

    @classmethod
    def parse(cls, text: str) -> "Operation":
        try:
            match ast.parse(text.strip(), mode="eval").body:
                case ast.Call(ast.Name(cls.word), arguments, keywords):
                    return cls(*map(_value, arguments), **{str(each.arg): _value(each.value) for each in keywords})
            raise ValueError
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
            usage = ", ".join(f"{each.name}={literal(each.default)}" for each in fields(cls))
            raise EditError(f"'{text:.80}' is not understood. It is written {cls.word}({usage}), alone.") from error


def literal(value: Any) -> str:
    """As Python would read it, on one line. Text gets double quotes, which sit well inside a shell's single ones."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, str | PathLike):
        return str(value)
    escapes = {'"': '\\"', "\\": "\\\\"}
    letters = (escapes.get(each, each if each.isprintable() else ascii(each)[1:-1]) for each in str(value))
    return f'"{"".join(letters)}"'


def _as_tuples(value: Any) -> Any:
    """Lists and arrays as nested tuples. The history keeps an operation, whatever the caller does to them later."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value


def _value(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.Name(name) if name in CONSTANTS:
            return CONSTANTS[name]
    return ast.literal_eval(node)


def _unmet_requirement(each: Field[Any], value: Any) -> str:
    kind, words = KINDS.get(each.type, (object, ""))
    choices, (low, high) = each.metadata.get("choices"), each.metadata.get("range", (-math.inf, math.inf))
    if not isinstance(value, kind):
        return words
    if choices and value not in choices:
        return f"one of {', '.join(map(literal, choices))}"
    if each.type in (int, float) and not low <= value <= high:
        return words if low == -math.inf else f"at least {low}" if high == math.inf else f"from {low} to {high}"
    return ""
