"""Whole scans: segmenting them one after another, again after an edit, and the one that shows."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from netloupe.engine import Control, NetloupeError
from netloupe.engine.model.evaluation import Score
from netloupe.engine.model.model import Revision
from netloupe.engine.pipeline.description import TOPIC
from netloupe.engine.pipeline.steps import MinMax, Normalize, ZScore
from netloupe.engine.wording import counted
from netloupe.gui.state.cases import CaseResults, OpenCase, Segmentation, last_change
from netloupe.gui.state.cohort import Cohort
from netloupe.gui.state.document import Document
from netloupe.gui.state.kernels import Kernels
from netloupe.gui.state.progress import Progress, Task
from netloupe.gui.state.selection import Selection
from netloupe.gui.state.workers import Workers

TICK, POOR_DICE = 250, 0.3


class Segmenting(QObject):
    """It works on a revision of its own, so the user steps and edits meanwhile."""

    changed = Signal()
    shown_changed = Signal()
    """Another case shows, or more of its labels."""
    progressed = Signal()
    pointed = Signal(object)
    """A voxel of the case on show."""
    window_found = Signal(object)
    news = Signal(str)

    def __init__(self, workers: Workers, document: Document, kernels: Kernels, selection: Selection) -> None:
        super().__init__(workers)
        self.cases: list[CaseResults] = []
        self.current: CaseResults | None = None
        self.shown: OpenCase | None = None
        """The current case, once it is read."""
        self.channel = 0
        self.own_pipeline: object = None
        """As the model's file has it. The model's settings have the one that was last used."""
        self.options: Mapping[str, str] = {}
        self.revision: Revision | None = None
        self._workers, self._document, self._kernels, self._selection = workers, document, kernels, selection
        self._queue, self._reader, self._helper = (workers.queue(each) for each in ("segment", "case", "scan"))
        self._cohort: Cohort | None = None
        self._wanted: list[CaseResults] = []
        self._task: Task | None = None
        self._seconds: list[float] = []
        """What each case has taken."""
        self._slabs, self._is_chosen = 0, False
        self._ticker = QTimer(self, interval=TICK)
        self._ticker.timeout.connect(self._tick)
        document.opened.connect(self._reset)
        for signal in (document.changed, document.released):
            signal.connect(self._follow_edit)

    @property
    def busy(self) -> bool:
        return self._task is not None

    @property
    def ranked(self) -> list[CaseResults]:
        """The worst first, then those without a score, in their own order."""
        return sorted(self.cases, key=lambda each: (each.dice is None, each.dice or 0))

    @property
    def fresh(self) -> list[CaseResults]:
        """Those that the model has segmented as it is now."""
        return [each for each in self.cases if each.is_of(self.revision)]

    @property
    def scores(self) -> dict[str, Sequence[Score]]:
        return {each.name: each.latest.scores for each in self.fresh if each.latest and each.case.target}

    @property
    def has_rest(self) -> bool:
        return not self.busy and any(self._lacks(each) or each.problem for each in self.cases)

    @property
    def other_title(self) -> str:
        return self._cohort.other.name if self._cohort and self._cohort.other else ""

    @property
    def channels(self) -> list[str]:
        names, count = (
            self._cohort.pipeline.channels if self._cohort else (),
            len(self.shown.levels) if self.shown else 0,
        )
        return list(names) if len(names) == count else [f"channel {each}" for each in range(count)]

    @property
    def places(self) -> Sequence[Path | None]:
        """Of the scans, their labels and the results."""
        return self._cohort.places if self._cohort else ()

    @property
    def files(self) -> list[Path]:
        return [path for each in self.cases for path in (*each.case.images, each.case.target) if path]

    @property
    def absence(self) -> str:
        """Why no case shows."""
        return (self.current.problem or f"Reading {self.current.name}…") if self.current else ""

    @property
    def lacks_normalising(self) -> bool:
        """Whether that may be why every case has a poor score."""
        scores = [each.dice for each in self.cases if each.dice is not None]
        steps = self._cohort.pipeline.steps if self._cohort else ()
        is_normalised = any(isinstance(each, ZScore | Normalize | MinMax) for each in steps)
        return bool(scores) and max(scores) < POOR_DICE and not is_normalised

    @property
    def progress(self) -> Progress | None:
        if not (task := self._task):
            return None
        return task.progress(sum(map(self._lacks, self._wanted)) - 1, self._seconds, self.other_title)

    def is_segmenting(self, results: CaseResults) -> bool:
        return self._task is not None and self._task.results is results

    def awaits(self, results: CaseResults) -> bool:
        return results in self._wanted

    def start(self, cohort: Cohort) -> None:
        self.close()
        if model := self._document.model:
            self._cohort, self.revision, self.options = cohort, last_change(model), cohort.options
            if cohort.pipeline.to_json() != model.settings.get(TOPIC):
                cohort.pipeline.keep_in(model)
            self.cases = list(map(CaseResults, cohort.cases))
            self._turn_to(self.cases[0])
            self._selection.show_scan()
            self.resume()

    def resume(self) -> None:
        for each in self.cases:
            each.problem = ""
        self._want(self.cases)

    def stop(self) -> None:
        """The cases that are finished stay. Labels that are only partly there go, or they could be taken for whole."""
        self._wanted = []
        self._abandon()
        self._open()
        self.changed.emit()

    def close(self) -> None:
        self._wanted, self.cases, self._seconds = [], [], []
        self._abandon()
        self._reader.stop()
        self._helper.stop()
        self.current, self.shown, self._cohort, self.revision = None, None, None, None
        self.channel, self._is_chosen = 0, False
        self.changed.emit()

    def show(self, results: CaseResults) -> None:
        """If it is not segmented as the model is now, its turn comes next."""
        self._is_chosen = True
        self._turn_to(results)
        self._selection.show_scan()
        self._want([results] if results.latest or self.awaits(results) else [])

    def show_channel(self, channel: int) -> None:
        self.channel = channel
        self.shown_changed.emit()

    def compare_with(self, path: Path) -> None:
        def adopt(cohort: Cohort) -> None:
            self._set_other(cohort)
            self._selection.show_scan()
            self._want(self.cases)

        if (cohort := self._cohort) and (files := self._document.files):
            self._helper.replace(lambda _: cohort.beside(path, files[0]), adopt, activity=f"Opening {path.name}")

    def end_comparison(self) -> None:
        if self._cohort:
            for each in self.cases:
                each.first = each.latest if each.is_of(self.revision) else None
            self._set_other(replace(self._cohort, other=None))
            self._want([])

    def find_largest_error(self, *, label: int | None = None, hidden: Collection[int] = ()) -> None:
        """Of one class, or of all that are not hidden."""

        def arrived(voxel: tuple[int, ...] | None) -> None:
            if not (voxel and shown and shown.labels is not None and shown.target is not None):
                self.news.emit("No voxel of these classes is wrong")
                return
            names = {0: "background"} | shown.names
            wanted, found = (
                names.get(int(each[voxel]), f"label {each[voxel]:g}") for each in (shown.target, shown.labels)
            )
            self.news.emit(f"The largest error: {wanted} is taken for {found}")
            self.pointed.emit(voxel)

        if (shown := self.shown) and (cohort := self._cohort):
            self._is_chosen = True
            self._helper.replace(
                lambda _: cohort.largest_error(shown, label, hidden), arrived, activity="Finding the largest error"
            )

    def debug(self, voxel: Sequence[int]) -> None:
        shown, cohort, revision = self.shown, self._cohort, self.revision
        if not (shown and cohort and revision):
            return

        def work(control: Control) -> object:
            self._kernels.wait(control)
            return cohort.window_at(shown, revision, voxel, control)

        self._is_chosen = True
        self._helper.replace(work, self.window_found.emit, activity="Finding the patch")

    def _reset(self) -> None:
        model = self._document.model
        self.own_pipeline, self.options = model.settings.get(TOPIC) if model else None, {}
        self.close()

    def _set_other(self, cohort: Cohort) -> None:
        if self._task and self._task.is_other:
            self._abandon()
        self._cohort = cohort
        for each in self.cases:
            each.other = None
        self._open()

    def _lacks(self, results: CaseResults) -> int:
        """How many segmentations it is short of."""
        if results.problem:
            return 0
        return (not results.is_of(self.revision)) + bool(self.other_title and not results.other)

    def _want(self, cases: Sequence[CaseResults]) -> None:
        """The one on show comes first."""
        wanted = dict.fromkeys([*self._wanted, *cases])
        self._wanted = sorted(filter(self._lacks, wanted), key=lambda each: each is not self.current)
        if not self._task and self._wanted:
            self._begin(self._wanted[0])
        self.changed.emit()

    def _begin(self, results: CaseResults) -> None:
        cohort, revision = self._cohort, self.revision
        assert cohort and revision
        self._task = task = Task(results, revision, is_other=results.is_of(revision))
        opened = self.shown if results is self.current else None

        def work(control: Control) -> Segmentation:
            self._kernels.wait(control)
            return cohort.segment(task, opened, control)

        def finished(segmentation: Segmentation) -> None:
            self._seconds.append(time.monotonic() - task.begun)
            if task.is_other:
                results.other = segmentation
            else:
                results.first, results.latest = results.first or segmentation, segmentation
                results.unsaved_seconds = 0 if cohort.job_of(task) else self._seconds[-1]
            self._go_on(results)

        def failed(error: BaseException) -> None:
            """One bad case does not stop the rest."""
            from netloupe.engine.pipeline.blending import NotFinite  # It loads Numba.

            is_expected = isinstance(error, NetloupeError | MemoryError)
            results.problem = (str(error) or "There is not enough memory.") if is_expected else repr(error)
            results.problem = f"With {self.other_title}: {results.problem}" if task.is_other else results.problem
            results.voxel = error.voxel if isinstance(error, NotFinite) and not task.is_other else None
            self._go_on(results)
            if not is_expected or len(self.cases) == 1:
                self._workers.failed.emit(error)

        self._slabs = 0
        self._queue.submit(work, finished, failed)
        self._ticker.start()

    def _go_on(self, results: CaseResults) -> None:
        self._task = None
        self._ticker.stop()
        if results is self.current:
            self._open()
        self._want([])
        if not (self._task or self._is_chosen) and len(self.cases) > 1:
            failed, self._is_chosen = sum(bool(each.problem) for each in self.cases), True
            done = f"Segmented {counted(len(self.fresh), 'case')}{f', and {failed:,} failed' if failed else ''}"
            if self._selection.shows_scan and (worst := self.ranked[0]).dice is not None:
                self._turn_to(worst)
                done += f". {worst.name} has the lowest Dice"
            self.news.emit(done)

    def _abandon(self) -> None:
        self._queue.stop()
        self._ticker.stop()
        self._task = None

    def _follow_edit(self) -> None:
        """Only the case on show is segmented again unasked. A training's steps are waited out."""
        model = self._document.model
        if not (model and self.current) or self._document.held or (revision := last_change(model)) is self.revision:
            return
        self.revision = revision
        self._abandon()
        for each in self.cases:
            each.problem = ""
            if each.first and each.first.revision is revision:
                each.latest = each.first
        self._open()
        self._want([self.current])

    def _turn_to(self, results: CaseResults) -> None:
        if results is not self.current:
            self.current, self.shown, self._slabs = results, None, 0
            self._helper.stop()
            self._open()
            self.shown_changed.emit()
            self.changed.emit()

    def _open(self) -> None:
        """Read the current case if need be, and unpack its labels."""
        if not ((results := self.current) and (cohort := self._cohort)):
            return
        opened, latest, earlier = self.shown, results.latest, results.earlier

        def adopt(case: OpenCase) -> None:
            self.shown, self.channel, self._slabs = case, min(self.channel, len(case.levels) - 1), 0
            self.shown_changed.emit()
            self.changed.emit()
            if results.problem and results.voxel:
                self.pointed.emit(results.voxel)

        def failed(error: BaseException) -> None:
            results.problem = str(error)
            self.shown_changed.emit()
            self.changed.emit()

        self._reader.replace(lambda _: cohort.opened(results.case, opened, latest, earlier), adopt, failed)

    def _tick(self) -> None:
        task, shown = self._task, self.shown
        if task and shown and task.results is self.current and not task.is_other and task.slabs != self._slabs:
            self._slabs = task.slabs
            self.shown = replace(shown, labels=task.labels, earlier=None, is_whole=False, names=task.names)
            self.shown_changed.emit()
        self.progressed.emit()
