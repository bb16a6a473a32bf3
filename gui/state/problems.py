"""What looks wrong in the model and its run."""

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Control, NetloupeError, find_problems
from netloupe.engine.debugging.problems import NOTES, Problem
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.survey import WeightSurvey
from netloupe.gui.state.workers import Workers


class ProblemSearch(QObject):
    """The file is searched once it has been read. Searching the run reads values, so that waits for a watcher."""

    changed = Signal()

    def __init__(self, workers: Workers, document: Document, debugger: Debugger, survey: WeightSurvey) -> None:
        super().__init__(workers)
        self.found: list[Problem] = []
        self.tensors_read = self.steps_read = 0
        self._document, self._debugger, self._survey = document, debugger, survey
        self._queue, self._is_watched, self._has_looked = workers.queue("problems"), False, False
        survey.changed.connect(self._look)
        debugger.changed.connect(self._look)

    @property
    def count(self) -> int:
        return sum(each.kind not in NOTES for each in self.found)

    def reset(self) -> None:
        self._queue.stop()
        self.found, self._has_looked = [], False
        self.changed.emit()

    def watch(self, is_watched: bool) -> None:
        self._is_watched = is_watched
        self._look()

    def _look(self) -> None:
        model, is_due = self._document.model, self._survey.complete and not self._has_looked
        if not (model and (self._is_watched or is_due)) or self._debugger.busy:
            return
        run, cursor = (self._debugger.run, self._debugger.cursor) if self._is_watched else (None, 0)
        known = self._survey.statistics

        def work(control: Control) -> list[Problem] | None:
            try:
                return find_problems(model, run, summaries=known, control=control)
            except (NetloupeError, IndexError):
                if run and run.cursor == cursor:
                    raise
                return None  # The run has moved meanwhile, and will be looked at again.

        def adopt(found: list[Problem] | None) -> None:
            if found is not None:
                self.found, self.tensors_read, self.steps_read = found, len(known), cursor
                self.changed.emit()

        self._has_looked = self._survey.complete
        self._queue.replace(work, adopt)
