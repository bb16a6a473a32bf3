"""The files that were opened or saved last, kept with the settings."""

import json
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, QSettings, Signal

from netloupe.gui.widgets.theme import RESOURCES
from netloupe.io.live import is_scratch

KEPT = 8


def is_users(path: Path) -> bool:
    """Neither the example, which lies inside the package, nor the temporary file of a live module."""
    return RESOURCES not in path.parents and not is_scratch(path)


class Opening(NamedTuple):
    path: Path
    weights: Path | None = None
    key: str | None = None

    @property
    def title(self) -> str:
        files = " + ".join(each.name for each in (self.path, self.weights) if each)
        return f"{files} ({self.key})" if self.key else files


class Recent(QObject):
    changed = Signal()

    def __init__(self, settings: QSettings, parent: QObject) -> None:
        super().__init__(parent)
        self._settings = settings

    @property
    def openings(self) -> list[Opening]:
        """The latest first. Nothing is asked of the disk, as a folder may be on a network that is away."""
        try:
            rows = json.loads(str(self._settings.value("recent", "[]")))
            return [Opening(Path(path), Path(weights) if weights else None, key or None) for path, weights, key in rows]
        except (TypeError, ValueError):
            return []

    def folder_beside(self, model: Path | None) -> Path:
        """Where dialogs start: beside the model, if that is a file of the user's."""
        if model and is_users(model):
            return model.absolute().parent
        return Path(str(self._settings.value("folder", str(Path.cwd()))))

    def visit(self, path: Path) -> None:
        self._settings.setValue("folder", str(path.parent))

    def add(self, path: Path, weights: Path | None = None, key: str | None = None) -> None:
        if is_users(path):
            opening = Opening(path.absolute(), weights and weights.absolute(), key)
            self._keep([opening, *(each for each in self.openings if each.path != opening.path)])

    def remove(self, opening: Opening) -> None:
        self._keep([each for each in self.openings if each != opening])

    def clear(self) -> None:
        self._keep([])

    def _keep(self, openings: list[Opening]) -> None:
        self._settings.setValue("recent", json.dumps([[str(part or "") for part in each] for each in openings[:KEPT]]))
        self.changed.emit()
