"""Changes to lists, dictionaries and attributes, which a branch or a loop must be able to take back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from netloupe.io.formats.pytorch.script.limits import Budget
from netloupe.io.formats.pytorch.script.values import Stop

Container = list[Any] | dict[Any, Any]
Made = TypeVar("Made")


@dataclass
class HeapChanges:
    """What one body did. All go by `id`, and hold their containers so that it stays theirs."""

    new: dict[int, Container] = field(default_factory=dict)
    changed: dict[int, tuple[Container, Container]] = field(default_factory=dict)
    """With their contents before the body while it is followed, and from then on with those after it."""

    def contents(self, container: Any) -> Any:
        return self.changed.get(id(container), (None, container))[1]


class Heap:
    def __init__(self, budget: Budget) -> None:
        self._budget, self._bodies = budget, list[HeapChanges]()
        self._ambiguous: dict[int, Container] = {}

    def made(self, value: Made) -> Made:
        if self._bodies and isinstance(value, list | dict):
            self._bodies[-1].new[id(value)] = value
        return value

    def changing(self, container: Container) -> None:
        """Called before each change."""
        if id(container) in self._ambiguous:
            raise Stop("list", "it changes a list or a dictionary that may be one with another, as only a run can tell")
        if self._bodies and id(container) not in (body := self._bodies[-1]).new and id(container) not in body.changed:
            self._budget.spend(len(container))
            body.changed[id(container)] = container, container.copy()

    def fill(self, container: Container, contents: Container) -> None:
        self.changing(container)
        _fill(container, contents)

    def make_ambiguous(self, container: Container) -> None:
        self._ambiguous[id(container)] = container

    @contextmanager
    def body(self) -> Iterator[HeapChanges]:
        """What is changed within is as it was afterwards."""
        self._bodies.append(changes := HeapChanges())
        try:
            yield changes
        finally:
            self._bodies.pop()
            for key, (container, before) in changes.changed.items():
                changes.changed[key] = container, container.copy()
                _fill(container, before)

    def redo(self, changes: HeapChanges) -> None:
        for each in changes.new.values():
            self.made(each)
        for container, after in changes.changed.values():
            self.fill(container, after)


def _fill(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)
