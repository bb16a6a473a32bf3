"""What a command and a menu are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    id: str
    title: str
    run: Callable[[], object]
    shortcut: str = ""
    """Several are parted by semicolons."""
    icon: str = ""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None
    tip: str = ""
    shown: Callable[[], object] = lambda: True
    """False if the open file can never use it."""


@dataclass(frozen=True)
class Menu:
    title: str
    entries: Sequence["Command | Menu | None"]
    """None is a separator."""
    passing: Callable[[], Sequence[Command]] = tuple
    """Further commands that come and go, such as recent files. They stand first, and have no shortcuts."""
    shown: Callable[[], object] = lambda: True

    @property
    def commands(self) -> Iterator[Command]:
        for entry in self.entries:
            if isinstance(entry, Menu):
                yield from entry.commands
            elif entry:
                yield entry
