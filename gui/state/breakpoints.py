"""The breakpoints of the open model. A project keeps them."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Breakpoint, Model, NetloupeError

TOPIC = "breakpoints"
MOST_RECALLED = 1000
ON_NAN = Breakpoint("nan")


class Breakpoints(QObject):
    changed = Signal()
    nan_wanted = Signal()
    """One on NaN or Inf has been set or enabled."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.all: tuple[Breakpoint, ...] = ()
        self._model: Model | None = None

    @property
    def on_nan(self) -> bool:
        return ON_NAN in self.all

    @property
    def for_nan(self) -> list[Breakpoint]:
        return [each for each in self.all if each.condition == "nan" and each.enabled]

    @property
    def nodes(self) -> dict[str, bool]:
        """Those that have one of their own, and whether any of those is enabled."""
        return {each.node: each.enabled for each in sorted(self.all, key=lambda each: each.enabled) if each.node}

    def reset(self, model: Model | None) -> str:
        """Take those that the model remembers, and say if any could not be."""
        stored, found, problem = model.settings.get(TOPIC, []) if model else [], [], ""
        for data in stored[:MOST_RECALLED] if isinstance(stored, list) else [stored]:
            try:
                found.append(Breakpoint.from_json(data))
            except NetloupeError as error:
                problem = f"A breakpoint of this project is left out. {error}"
        self._model, self.all = model, tuple(dict.fromkeys(found))
        self.changed.emit()
        return problem

    def put(self, new: Breakpoint, instead_of: Breakpoint | None = None) -> None:
        kept = [new if each == instead_of else each for each in self.all]
        self._set([*kept, new])

    def remove(self, gone: Breakpoint) -> None:
        self._set([each for each in self.all if each != gone])

    def clear(self) -> None:
        self._set([])

    def switch(self, breakpoint: Breakpoint) -> None:
        self.put(replace(breakpoint, enabled=not breakpoint.enabled), breakpoint)

    def toggle(self, breakpoint: Breakpoint) -> None:
        if breakpoint in self.all:
            self.remove(breakpoint)
        else:
            self.put(breakpoint, replace(breakpoint, enabled=False))

    def toggle_at(self, node: str) -> None:
        others = [each for each in self.all if each.node != node]
        self._set(others if node in self.nodes else [*others, Breakpoint(node=node)])

    def _set(self, breakpoints: list[Breakpoint]) -> None:
        before, self.all = self.all, tuple(dict.fromkeys(breakpoints))
        if model := self._model:
            model.remember(TOPIC, [each.to_json() for each in self.all])
        self.changed.emit()
        if any(each not in before for each in self.for_nan):
            self.nan_wanted.emit()
