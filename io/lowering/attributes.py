"""A node's attributes, checked as they are read."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from netloupe.io.lowering.builder import CannotLower

Choice = TypeVar("Choice")

LARGEST, LARGEST_STEP = 1 << 48, (1 << 31) - 1
"""Sums of the one and products of the other stay within int64."""


def number_or_text(text: str) -> int | float | str:
    """For the formats that spell every attribute as text."""
    with suppress(ValueError):
        if abs(whole := int(text.removesuffix("L"))) < 1 << 64:
            return whole
    with suppress(ValueError):
        return float(text)
    return text


class Attributes:
    """Remembers which were asked for, so that any other can be refused. One without a default is required."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self.attributes: Mapping[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in attributes.items()
        }
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise CannotLower(f"its attribute '{name}' is missing")
        return value

    def get(self, name: str) -> Any:
        """Unchecked, and None if it is unset."""
        self.asked.add(name)
        return None if (value := self.attributes.get(name)) == () else value

    def _or(self, name: str, default: Any) -> Any:
        return self[name] if default is None or self.get(name) is not None else default

    def _wrong(self, name: str, should: str) -> CannotLower:
        return CannotLower(f"its attribute '{name}' is {self.attributes.get(name)!r:.60}, but {should}")

    def spelling(self, *names: str) -> str:
        """Which of an attribute's several names the node uses."""
        self.ignore(*names)
        return next((name for name in names if self.get(name) is not None), names[0])

    def text(self, name: str, default: str = "") -> str:
        if not isinstance(value := self._or(name, default), str):
            raise self._wrong(name, "should be text")
        return value

    def real(self, name: str, default: float | None = None) -> float:
        if not isinstance(value := self._or(name, default), float) and not _is_whole(value):
            raise self._wrong(name, "should be a number")
        return float(value)

    def integers(self, name: str, lowest: int = -LARGEST, highest: int = LARGEST) -> tuple[int, ...]:
        """Empty if it is unset."""
        items = value if isinstance(value := self._or(name, ()), tuple) else (value,)
        if not all(map(_is_whole, items)):
            raise self._wrong(name, "should hold whole numbers")
        if any(item < lowest for item in items):
            raise self._wrong(name, f"cannot be less than {lowest}")
        if any(item > highest for item in items):
            raise self._wrong(name, f"cannot be more than {highest}")
        return tuple(map(int, items))

    def per_axis(
        self, name: str, count: int, default: int | None = None, lowest: int = 1, *, or_one: bool = False
    ) -> tuple[int, ...]:
        """`count` numbers. With `or_one`, a single one may stand for them all."""
        items = self.integers(name, lowest, LARGEST_STEP) or (self._or(name, default),) * count
        if len(items) not in (count, 1 if or_one else count):
            raise self._wrong(name, f"should hold {count} numbers")
        return items * (count // len(items))

    def integer(self, name: str, default: int | None = None, lowest: int = -LARGEST, highest: int = LARGEST) -> int:
        value, *more = self.integers(name, lowest, highest) or (self._or(name, default),)
        if more:
            raise self._wrong(name, "should be one number")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.integer(name, default))

    def choice(self, name: str, choices: Mapping[Any, Choice], default: Any = None) -> Choice:
        if (value := self._or(name, default)) not in list(choices):  # A damaged value may not be hashable.
            raise CannotLower(f"its attribute '{name}' is {value!r:.60}, which is not implemented")
        return choices[value]

    def require(self, **wanted: Any) -> None:
        """Each must be unset, or have this value."""
        for name, value in wanted.items():
            self.choice(name, {value: None}, value)

    def refuse(self, *names: str) -> None:
        """Attributes that would change the result if they were set."""
        for name in filter(self.get, names):
            self.choice(name, {})

    def ignore(self, *names: str) -> None:
        self.asked.update(names)

    def refuse_unasked(self) -> None:
        for name, value in self.attributes.items():
            if name not in self.asked and value not in (None, ()):
                raise CannotLower(f"its attribute '{name}' is not one that Netloupe implements for this operator")


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1 << 64 and value == int(value)
