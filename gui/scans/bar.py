"""The bar above a scan, and above the graph while scans are open: the case, its Dice, the progress, and the ways on."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QProgressBar, QPushButton, QSizePolicy

from netloupe.engine.pipeline.description import TOPIC
from netloupe.engine.running.alterations import Alterations
from netloupe.gui.inspector.panel import Inspector
from netloupe.gui.scans.wording import case_text, gain_ink
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, button, choice, column, command_button, connect_all, frame, row
from netloupe.gui.widgets.wording import duration_text, joined

STEPS = 1000
OVERLAYS = {"labels": "Prediction", "outline": "With target", "errors": "Errors", "changes": "Changes"}


class ScanBar(QFrame):
    def __init__(self, workspace: Workspace, inspector: Inspector, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)  # It must not squeeze the docks.
        self._workspace, self._segmenting, self._inspector, self._actions = (
            workspace,
            workspace.segmenting,
            inspector,
            actions,
        )
        self.title, self.verdict, self.activity = Line(role="strong"), Line(), Line(role="muted")
        self.progress = QProgressBar(textVisible=False)
        self.progress.setFixedWidth(120)
        self.progress.setAccessibleName("Progress of segmenting")
        self.channel = choice("Channel of the scan", {0: "channel 0"})
        self.channel.activated.connect(self._segmenting.show_channel)
        self.overlays = {name: self._overlay_button(name) for name in OVERLAYS}
        self.buttons = {
            id: command_button(text, actions[id], role)
            for id, text, role in (
                ("segment", "Segment scans…", "small-primary"),
                ("previous-case", "‹", "small"),
                ("next-case", "›", "small"),
                ("stop-segmenting", "Stop", "small"),
                ("segment-rest", "Segment the rest", "small"),
                ("largest-error", "Largest error", "small"),
                ("debug-voxel", "Debug this voxel", "small-primary"),
                ("show-graph", "Graph", "small"),
                ("show-scan", "Back to the scan", "small"),
            )
        }
        for id, each in self.buttons.items():
            each.setAccessibleName(actions[id].text())
            actions[id].enabledChanged.connect(self._refresh)
        segment, previous, following, stop, rest, *ways = self.buttons.values()
        self._work = frame("", row(self.progress, self.activity, stop, spacing=8, grow=1))
        self._views = frame("", row(self.channel, *self.overlays.values(), spacing=3))
        top = row(previous, following, self.title, self.verdict, None, rest, self._views, *ways, segment, spacing=6)
        self.setLayout(column(top, self._work, margins=(12, 6, 8, 6), spacing=4))
        connect_all(self._refresh, self._segmenting.changed, workspace.selection.changed, workspace.opened)
        connect_all(self._refresh, workspace.feeder.fed, workspace.debugger.altered)
        connect_all(self._show_overlay, inspector.focus.changed, inspector.appearance.changed)
        self._segmenting.progressed.connect(self._show_progress)
        self.hide()

    def _overlay_button(self, name: str) -> QPushButton:
        appearance = self._inspector.appearance
        tip = self._actions[f"overlay-{name}"].toolTip()
        return button(OVERLAYS[name], lambda: appearance.set_overlay(name), "segment", tip)

    def _refresh(self) -> None:
        workspace, segmenting = self._workspace, self._segmenting
        model, results, in_scan = workspace.document.model, segmenting.current, workspace.selection.shows_scan
        self.setVisible(bool(results or (model and model.graph and model.settings.get(TOPIC))))
        shown = {
            "segment": not results,
            "previous-case": in_scan and len(segmenting.cases) > 1,
            "next-case": in_scan and len(segmenting.cases) > 1,
            "segment-rest": in_scan and self._actions["segment-rest"].isEnabled(),
            "largest-error": in_scan and bool(results and results.case.target),
            "show-scan": bool(results) and not in_scan,
            "stop-segmenting": True,
        }
        for id, each in self.buttons.items():
            each.setVisible(shown.get(id, in_scan))
            each.setEnabled(self._actions[id].isEnabled())
        self._views.setVisible(in_scan)
        self.title.setText(results.name if results else "")
        self.title.setVisible(results is not None)
        text, ink = self._verdict()
        self.verdict.setText(text)
        self.verdict.set_role(ink)
        if [self.channel.itemText(each) for each in range(self.channel.count())] != (names := segmenting.channels):
            self.channel.clear()
            self.channel.addItems(names)
        self.channel.setCurrentIndex(segmenting.channel)
        self.channel.setVisible(len(names) > 1)
        self._show_progress()

    def _verdict(self) -> tuple[str, str]:
        """With the role of its label."""
        segmenting, alterations = self._segmenting, self._workspace.debugger.alterations
        if not (results := segmenting.current):
            return "This model has a pipeline for whole scans.", "muted"
        if results.problem:
            return results.problem, "error"
        text = case_text(results, segmenting.other_title)
        if not results.is_of(segmenting.revision):
            if not results.latest:
                return "" if segmenting.awaits(results) else "Not segmented", "muted"
            return f"Out of date: {text}", "muted"
        if alterations != Alterations():
            return f"{text}. What-ifs do not reach the scan", "attention"
        if segmenting.lacks_normalising and not results.earlier:
            return f"{text}. The pipeline does not normalise the scan: should it?", "attention"
        return text, "" if results.gain is None else gain_ink(results.gain)

    def _show_overlay(self) -> None:
        reading, appearance = self._inspector.focus.reading, self._inspector.appearance
        for name, each in self.overlays.items():
            each.setChecked(bool(reading and appearance.overlay_of(reading) == name))
            each.setEnabled(bool(reading and appearance.can_overlay(reading, name)))
        self.overlays["changes"].setVisible(self.overlays["changes"].isEnabled())

    def _show_progress(self) -> None:
        progress = self._segmenting.progress
        self._work.setVisible(progress is not None)
        if progress:
            self.progress.setMaximum(STEPS if progress.fraction else 0)
            self.progress.setValue(round(progress.fraction * STEPS))
            left = None if progress.seconds_left is None else f"{duration_text(progress.seconds_left)} left"
            self.activity.setText(joined(progress.text, left))
