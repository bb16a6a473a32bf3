"""Keeps this window's journal up with its unsaved edits, and finds those that other windows left behind."""

import secrets
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, QTimer, Signal

from netloupe.engine import Control
from netloupe.gui.state.document import Document
from netloupe.gui.state.workers import Workers
from netloupe.io.autosave import CHECKPOINT_SECONDS
from netloupe.io.journal.writing import Journal, journals_folder, remove_journal


class Claim:
    """A journal's folder, which no other window may touch until this process lets go of it or dies."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, QLockFile(f"{folder}.lock")
        self._lock.setStaleLockTime(0)  # Age alone never makes it stale.

    def take(self) -> bool:
        return self._lock.isLocked() or self._lock.tryLock(0)

    def release(self) -> None:
        self._lock.unlock()

    def discard(self) -> None:
        if self._lock.isLocked():
            remove_journal(self.folder)
            self.release()


def abandoned() -> list[Claim]:
    """The journals whose windows are gone, the latest first. They are now the caller's."""
    claims = [Claim(folder) for folder in journals_folder().glob("*/")]
    return sorted(filter(Claim.take, claims), key=lambda claim: -claim.folder.stat().st_mtime)


class Journalling(QObject):
    failed = Signal(str)
    """Sent once."""

    def __init__(self, workers: Workers, document: Document) -> None:
        super().__init__(workers)
        self._document, self._queue = document, workers.queue("journal")
        self._claim = Claim(journals_folder() / secrets.token_hex(8))
        self._journal = Journal(self._claim.folder)
        self._waiting: list[Callable[[], object]] = []
        self._ending: Callable[[], object] = lambda: None
        self._state: object = None
        self._has_failed = False
        document.changed.connect(self._follow)
        document.opened.connect(self._waiting.clear)
        document.opened.connect(self._follow)
        # A training holds `changed` back until it ends.
        self.timer = QTimer(self, interval=int(1000 * CHECKPOINT_SECONDS))
        self.timer.timeout.connect(self._tick)
        self.timer.start()

    def when_written(self, then: Callable[[], object], *, or_failed: bool = False) -> None:
        """Call `then` once the present edits are safe, in the journal or in a saved file."""
        self._waiting.append(then)
        self._ending = then if or_failed else self._ending
        self._state = ()
        self._follow()

    def end(self) -> None:
        """For a clean close, once the queues have stopped."""
        self._claim.discard()

    def _tick(self) -> None:
        if not self._queue.busy:  # Replacing a slow write at every tick would never let one end.
            self._follow()

    def _follow(self) -> None:
        basis = self._document.basis
        state = (basis, basis.model.revision) if basis and basis.model.revision is not basis.revision else None
        if state == self._state:
            return
        self._state, labels = state, basis.labels() if basis else []

        def write(control: Control) -> None:
            if not state:
                self._journal.forget()
                self._claim.discard()
                return
            self._claim.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self._claim.take():
                raise OSError(f"{self._claim.folder.parent} cannot be written")
            self._journal.write(*state, labels, control)

        self._queue.replace(write, self._written, self._fail)

    def _written(self, _: None) -> None:
        while self._waiting:
            self._waiting.pop()()

    def _fail(self, error: BaseException) -> None:
        self._ending()
        if not self._has_failed:
            self._has_failed = True
            self.failed.emit(
                f"Unsaved edits cannot be journalled, so a crash would lose them. Editing and saving go on.\n\n{error}"
            )
