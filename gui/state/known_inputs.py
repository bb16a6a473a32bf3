"""The files that this user has fed to a model before. A project may read these unasked, wherever they lie."""

from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import QSettings

TOPIC, KEPT = "known-inputs", 200


class KnownInputs:
    def __init__(self, settings: QSettings) -> None:
        self._settings = settings

    def __contains__(self, path: Path) -> bool:
        return str(path.resolve()) in self._paths

    def add(self, paths: Iterable[Path]) -> None:
        if latest := [str(path.resolve()) for path in paths]:
            self._settings.setValue(TOPIC, list(dict.fromkeys([*latest, *self._paths]))[:KEPT])

    @property
    def _paths(self) -> list[str]:
        paths = self._settings.value(TOPIC, [], list)
        return paths if isinstance(paths, list) else []
