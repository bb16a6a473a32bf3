"""What unsaved edits are measured against: the files that were last opened or saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Self

from netloupe.engine import Model
from netloupe.engine.model.model import Revision
from netloupe.io.binary.stamps import status_of
from netloupe.io.formats.registry import formats
from netloupe.io.loading.origin import origin_of, sources_of


@dataclass(frozen=True, eq=False)
class Basis:
    model: Model
    revision: Revision
    """What `load(path, weights, key)` gives."""
    path: Path
    weights: Path | None
    key: str | None
    stamps: dict[str, list[int] | None]
    exact: bool = True
    """False if the files may only come near to `revision`, as after quantising."""

    @classmethod
    def opened(cls, model: Model, path: Path, weights: Path | None, key: str | None) -> Self:
        key = origin.key if (origin := origin_of(model)) else key  # It may have been found, not given.
        files = (file for each in sources_of(model) for file in (each.statuses if each.path.is_dir() else [each.path]))
        return cls(model, model.saved, path, weights, key, sizes_and_times(filterfalse(Path.is_dir, files)))

    @classmethod
    def saved(cls, model: Model, path: Path, written: list[Path], key: str | None, *, exact: bool) -> Self:
        two_files = any(each.weights_suffix and path.suffix.lower() in each.suffixes for each in formats())
        weights = next((each for each in written if each != path), None) if two_files else None
        return cls(model, model.saved, path, weights, key, sizes_and_times(filterfalse(Path.is_dir, written)), exact)

    def labels(self) -> list[str]:
        """The way from the saved revision to the present one."""
        now, history = self.model.revision, self.model.history
        place = history.index(now) if now in history else len(history) - 1
        start = history.index(self.revision) if self.revision in history else 0
        undone = [f"Undo {each.label}" for each in history[start:place:-1]]
        return undone or [each.label for each in history[start + 1 : place + 1]]


def sizes_and_times(paths: Iterable[Path]) -> dict[str, list[int] | None]:
    """None for a file that is not there. Unlike an inode, these survive a restored backup."""
    return {str(path.absolute()): list(status_of(path)[1:3]) or None for path in paths}
