"""Feeding a model as its project remembers. A file outside the project's folder is read only once the user agrees."""

from pathlib import Path

from PySide6.QtCore import QObject, QSettings, Signal

from netloupe.engine import Model
from netloupe.engine.objectives import activations
from netloupe.gui.state.feeder import Feeder
from netloupe.gui.state.known_inputs import KnownInputs
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.remembering import files_of, outside, recalled, without


class RememberedInputs(QObject):
    changed = Signal()

    def __init__(self, feeder: Feeder, settings: QSettings) -> None:
        super().__init__(feeder)
        self.withheld: list[Path] = []
        """Input files that the project remembers, but may not read until the user says so."""
        self._feeder, self._whole, self._known = feeder, Feeds(), KnownInputs(settings)
        feeder.fed.connect(self._follow_feeds)

    def recall(self, model: Model, project: Path, *, with_files: bool) -> Feeds:
        """Less what is withheld."""
        feeds = recalled(model.graph, model.settings)[0]
        feeds = feeds if with_files else feeds.without_files()
        if withheld := [each for each in outside(feeds, project) if each not in self._known]:
            self.withheld, self._whole = withheld, feeds
            self.changed.emit()
            return without(feeds, withheld)
        return feeds

    def use_withheld(self) -> None:
        self._feeder.feed(self._whole, recalled=True)

    def clear(self) -> None:
        self.withheld, self._whole = [], Feeds()
        self.changed.emit()

    def _follow_feeds(self) -> None:
        self._known.add(files_of(self._feeder.feeds))
        if inputs := self._feeder.inputs:  # Softmax is the default, and needs no remembering.
            shown = {name: each if each == "sigmoid" else None for name, each in inputs.inferred.items()}
            activations.remember(inputs.model, shown, activations.INFERRED)
        if self.withheld and all(path in self._known for path in self.withheld):
            self.clear()
