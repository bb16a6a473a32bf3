"""The inspector: a heading, the pages, the figures and the expression box."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QWidget

from netloupe.engine import Key
from netloupe.engine.arrays import is_float
from netloupe.engine.debugging.scores import class_of
from netloupe.engine.debugging.session import GradientProbe
from netloupe.engine.model.boxes import slices
from netloupe.engine.viewing.axes import box_at, index_text
from netloupe.engine.viewing.label_decoding import LabelDecoding
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.axes_dialog import AxesDialog
from netloupe.gui.inspector.channel_statistics import StatisticsPage
from netloupe.gui.inspector.channels import ChannelsPage
from netloupe.gui.inspector.editor import Editor
from netloupe.gui.inspector.elements import Elements
from netloupe.gui.inspector.exports import Exports
from netloupe.gui.inspector.figures import Figures
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.heading import Heading
from netloupe.gui.inspector.leaders import Leaders
from netloupe.gui.inspector.node_page import NodePage
from netloupe.gui.inspector.outputs.meanings import Scores
from netloupe.gui.inspector.outputs.page import MeaningPage
from netloupe.gui.inspector.pages import Pages
from netloupe.gui.inspector.readout import Readout
from netloupe.gui.inspector.slices import SlicesPage
from netloupe.gui.inspector.sliders import Sliders
from netloupe.gui.inspector.table import TablePage
from netloupe.gui.inspector.tools import ToolButtons
from netloupe.gui.inspector.why import WhyBar
from netloupe.gui.state import requests
from netloupe.gui.state.question import Question
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import column, connect_all, row


class Inspector(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace = workspace
        self.focus = focus = Focus(workspace)
        self.appearance = appearance = Appearance(self)
        self.exports, elements = Exports(workspace, focus, appearance), Elements(workspace.workers.queue("cells"), self)
        self.heading = Heading(workspace)
        self.slices = SlicesPage(focus, appearance, workspace.workers)
        self.channels = ChannelsPage(focus, appearance, workspace.workers.queue("channels"))
        self.table, self.statistics, self.node = (
            TablePage(focus, elements),
            StatisticsPage(focus),
            NodePage(workspace, actions),
        )
        self.tabs, self.why = Pages(actions), WhyBar(workspace)
        pages = self.slices, self.channels, self.table, self.statistics, self.node
        for page, name in zip(pages, ("Slices", "Channels", "Table", "Stats", "Node"), strict=True):
            self.tabs.addTab(page, name)
        self.meaning = MeaningPage(workspace, focus, actions, self.tabs, self.slices)
        self.sliders, self.figures = Sliders(focus, appearance), Figures(focus, appearance)
        self.editor = Editor(focus, workspace, actions)
        self.readout, self.buttons, self._bar = Readout(focus, appearance, elements), ToolButtons(actions), QWidget()
        self.leaders = Leaders(focus)
        self._bar.setLayout(row(self.readout, self.buttons, margins=(14, 4, 10, 2), grow=0))

        parts = self.heading, self.tabs, self._bar, self.leaders, self.sliders, self.figures, self.editor, self.why
        self.setLayout(layout := column(*parts, spacing=0))
        layout.setStretch(1, 4)
        layout.setStretch(parts.index(self.figures), 1)
        self.setMinimumWidth(380)

        self.table.cells.typed.connect(partial(requests.set_cells, workspace))
        self.slices.pointed.connect(self.readout.point_at)
        self.channels.tiles.pointed.connect(self.readout.point_at)
        self.channels.tiles.opened.connect(lambda: self.tabs.setCurrentWidget(self.slices))
        self.why.explained.connect(self._show_map)
        workspace.opened.connect(appearance.forget)
        workspace.opened.connect(elements.forget)
        for signal in (focus.selected, focus.survey_changed, appearance.changed):
            signal.connect(workspace.adjusted)
        connect_all(self._refresh, self.tabs.currentChanged, focus.changed, self.why.toggled)
        connect_all(self._refresh, workspace.diagram.laid_out, workspace.debugger.settings_changed)
        self._refresh()

    @property
    def probe(self) -> GradientProbe | None:
        """Where a backward pass would start. Under labels no channel is on show, so that is the label's."""
        reading, question = self.focus.reading, self.question
        if not (reading and question):
            return None
        if reading.explains or (self.appearance.shows_labels(reading) and self.slices.isVisible()):
            return question.probe
        return GradientProbe(reading.key.name, index_text(self.focus.position, self.focus.selection))

    @property
    def question(self) -> Question | None:
        """The selection or the crosshair's element, of a value that is computed; or what the map on show explains.

        Of a segmentation it is the class that is predicted there, unless channels are selected.
        """
        reading, graph = self.focus.reading, self._workspace.document.graph
        if reading and reading.key in self._workspace.exhibits:
            return self._workspace.explained
        if not (reading and graph and reading.drawable and is_float(reading.tensor.dtype)):
            return None
        if reading.key != Key(reading.key.name) or reading.key.name not in graph.producers or reading.is_weight:
            return None
        position, spans, axes = self.focus.position, self.focus.selection, reading.axes
        probe = GradientProbe(reading.key.name, index_text(position, spans))
        if isinstance(scores := reading.meaning, Scores) and scores.name_of and not spans:
            here = reading.tensor.read(slices(box_at(position, {scores.axis: range(axes.shape[scores.axis])})))
            return Question(probe, scores.axis, here.size, int(here.argmax()), scores.name_of)
        if reading.leaders and not spans:
            size = reading.tensor.size
            return Question(probe, axes.shape.index(size), size, class_of(next(iter(reading.leaders))))
        decoding = reading.decoding or (LabelDecoding() if self.appearance.shows_labels(reading) else None)
        if not decoding or (axis := axes.channel) is None or axes.shape[axis] == 1 or axis in spans:
            return Question(probe)
        predicted = decoding.predicted(reading.array, axis, box_at(position, spans))
        names = {0: "background"} | {each.number: each.name for each in reading.classes}
        name_of = names.__getitem__ if not decoding.regions and len(names) == axes.shape[axis] else None
        return Question(probe, axis, axes.shape[axis], predicted, name_of).about(predicted)

    @property
    def edited_weight(self) -> str | None:
        """The one whose values are on show."""
        reading = self.focus.reading
        return reading.key.name if reading and reading.is_weight and reading.editable and reading.tensor.size else None

    @property
    def class_here(self) -> int | None:
        """The label of the class under the crosshair, or else of the target's there."""
        reading = self.focus.reading
        if not (reading and self.appearance.overlay_of(reading) not in ("none", "values")):
            return None
        is_target = self.appearance.overlay_of(reading) == "target"
        for source in filter(None, (None if is_target else reading, reading.target)):
            tensor, axes = source.labels
            number = tensor.read(slices(box_at(reading.axes.position_in(axes, self.focus.position), {}))).item()
            if labels := [each.label for each in reading.classes or source.legend if each.number == number]:
                return labels[0]
        return None

    def hide_class(self, *, others: bool = False) -> None:
        """That under the crosshair, or all but that."""
        if (label := self.class_here) is None or not (reading := self.focus.reading):
            self._workspace.news.emit("There is no class under the crosshair")
        elif others:
            self.appearance.hide_classes(each.label for each in reading.legend if each.label and each.label != label)
        else:
            self.appearance.hide_classes({*self.appearance.hidden, label})

    def paste(self) -> None:
        if (name := self.edited_weight) and (reading := self.focus.reading):
            requests.paste(self._workspace, name, reading.axes, box_at(self.focus.position, self.focus.selection))
        else:
            self._workspace.news.emit("Only the values of a weight can be pasted over")

    def toggle_pin(self) -> None:
        """What is pinned keeps its values and its overlay, so it also shows how things were before an edit."""
        reading = None if self.focus.pinned else self.focus.reading
        overlay = self.appearance.overlay_of(reading) if reading else None
        self.focus.pin(
            [replace(reading, companions=(), title=self.heading.title.text(), overlay=overlay)] if reading else []
        )
        self.tabs.setCurrentWidget(self.slices)

    def explain(self) -> None:
        if question := self.question or self.why.last:
            self.why.ask(question)

    def open_node(self) -> None:
        """Show the most telling of the selected node's inner values, with the others to choose from."""
        self.heading.show_value()
        self.heading.node_values.go_inside()
        if self.tabs.currentWidget() is self.node:
            self.tabs.setCurrentWidget(self.slices)

    def choose_axes(self) -> None:
        if reading := self.focus.reading:
            AxesDialog(self, self.focus, reading.axes, reading.is_weight).open()

    def zoom_by(self, factor: float) -> None:
        """Zero fits the picture."""
        page = self.tabs.currentWidget()
        sound = self.meaning.sound if page is self.meaning else None
        (sound or (self.channels.tiles if page is self.channels else self.focus)).zoom_by(factor)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.exports.copy()
        elif event.matches(QKeySequence.StandardKey.Paste):
            self.paste()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.focus.select_slice()
        elif event.key() == Qt.Key.Key_Escape:
            self.focus.select({})
        else:
            super().keyPressEvent(event)

    def _show_map(self) -> None:
        """No earlier choice of overlay may hide it."""
        if self.appearance.overlay not in ("labels", "values"):
            self.appearance.set_overlay("auto")
        if self.tabs.currentWidget() is not self.meaning:  # That gives way by itself.
            self.tabs.setCurrentWidget(self.slices)

    def _refresh(self) -> None:
        reading, shows_scan = self.focus.reading, self._workspace.selection.shows_scan
        self.heading.refresh(reading)
        self.heading.setVisible(not shows_scan)
        self.tabs.tabBar().setVisible(not shows_scan)
        if shows_scan:
            self.tabs.setCurrentWidget(self.slices)
        page, is_explaining = self.tabs.currentWidget(), not self.why.isHidden()
        # The open page stays, so that stepping past a value that it cannot show does not lose it.
        self.tabs.offer(self.node, page is self.node or self._workspace.selection.node is not None)
        if reading:
            self.tabs.offer(self.channels, page is self.channels or self.channels.tiles.mosaic is not None)
        if reading and reading.survey:
            self.tabs.offer(self.statistics, page is self.statistics or reading.survey.channels is not None)
        can_ask = not shows_scan and self.question is not None
        is_map = bool(reading and reading.explains and is_explaining)
        self.tabs.offer_buttons(why=can_ask and not is_map, from_here=can_ask)
        shown = reading if page not in (self.node, self.meaning) else None
        self._bar.setVisible(shown is not None)
        self.leaders.setVisible(bool(shown and shown.leaders))
        self.sliders.setVisible(shown is not None and page is not self.statistics)
        self.figures.setVisible(bool(shown and shown.drawable))
        self.editor.setVisible(bool(shown and shown.editable))
