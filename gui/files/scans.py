"""Saving what has come of whole scans: their labels and their scores."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtWidgets import QWidget

from netloupe.engine import Control
from netloupe.engine.model.evaluation import Evaluation
from netloupe.engine.wording import counted
from netloupe.gui.dialogs import confirm, export_dialog, file_dialog, file_filter
from netloupe.gui.state.cases import CaseResults
from netloupe.gui.state.workspace import Workspace
from netloupe.io.inputs.scans import LABEL_ENDINGS, write_labels
from netloupe.io.segmenting.score_table import write_scores

WORTH_ASKING = 60
"""Labels that took so many seconds are not dropped unasked."""


class ScanFiles:
    def __init__(self, window: QWidget, workspace: Workspace) -> None:
        self._window, self._workspace, self._segmenting = window, workspace, workspace.segmenting
        self._queue = workspace.workers.queue("labels")

    @property
    def unsaved(self) -> int:
        """How many cases have labels that are in no file, if those would take long to make again."""
        seconds = [each.unsaved_seconds for each in self._segmenting.fresh if each.unsaved_seconds]
        return len(seconds) if sum(seconds) >= WORTH_ASKING else 0

    def unless_unsaved(self, then: Callable[[], object]) -> None:
        if count := self.unsaved:
            text = f"The labels of {counted(count, 'case')} are not saved. Scan › Save every case's labels keeps them."
            confirm(self._window, text, "Discard them", then)
        else:
            then()

    def save_labels(self, folder: Path) -> None:
        if results := self._segmenting.current:
            kinds = {file_filter(f"Labels as {each}", [each]): each for each in LABEL_ENDINGS}
            suggested = folder / f"{results.name}_labels{results.case.ending.lower()}"
            export_dialog(
                self._window, "Save the labels", suggested, kinds, lambda path: self._write({results: path}, path.name)
            )

    def save_all_labels(self, folder: Path) -> None:
        file_dialog(self._window, "Save every case's labels in", folder, [], self._save_in).open()

    def export_scores(self, folder: Path) -> None:
        def write(path: Path) -> None:
            scores, inputs = self._segmenting.scores, self._workspace.files_read
            self._queue.submit(
                lambda _: write_scores(path, scores, inputs),
                lambda _: self._workspace.news.emit(f"Exported {path.name}"),
            )

        kinds = {"Comma-separated values (*.csv)": ".csv"}
        export_dialog(self._window, "Export the scores", folder / "scores.csv", kinds, write)

    def keep_scores(self, then: Callable[[], object]) -> None:
        """Among the model's saved items, under the name of the folder that they are of."""
        scans, _, out = self._segmenting.places
        evaluation = Evaluation(str(out or scans), self._segmenting.scores)
        self._workspace.document.change(lambda model, _: model.keep_evaluation(evaluation))
        self._workspace.document.when_settled(then)

    def _save_in(self, folder: Path) -> None:
        paths = {each: folder / f"{each.name}{each.case.ending}" for each in self._segmenting.fresh}
        what = f"the labels of {counted(len(paths), 'case')} in {folder.name}"
        if lacking := len(self._segmenting.cases) - len(paths):
            what += f". Left out: {lacking:,} not segmented by the model as it is now"
        if there := [path for path in paths.values() if path.exists()]:
            text = f"This replaces {counted(len(there), 'file')} in {folder.name}, such as {there[0].name}."
            confirm(self._window, text, "Replace", lambda: self._write(paths, what))
        else:
            self._write(paths, what)

    def _write(self, paths: Mapping[CaseResults, Path], what: str) -> None:
        jobs = [(each.case, each.latest, path) for each, path in paths.items() if each.latest]
        inputs = self._workspace.files_read

        def work(control: Control) -> None:
            for done, (case, segmentation, path) in enumerate(jobs):
                control.report(done, len(jobs), f"Saving {path.name}")
                write_labels(path, case.read().with_labels(segmentation.labels()), inputs)

        def saved(_: None) -> None:
            for each in paths:
                each.unsaved_seconds = 0
            self._workspace.news.emit(f"Saved {what}")

        self._queue.submit(work, saved, activity="Saving the labels")
