"""The dialog that chooses and prepares each input, and gives each output a target and a loss."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QApplication,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QPushButton,
    QScrollArea,
    QStackedWidget,
    QWidget,
)
from shiboken6 import isValid

from netloupe.engine import InputError, NetloupeError
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.objectives.activations import remembered
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.inputs.entries import DETAIL, EntryDelegate
from netloupe.gui.inputs.pages import InputPage, OutputPage, Page
from netloupe.gui.inputs.preview import PreviewPane
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, Line, button, column, frame, row, spin_box
from netloupe.gui.widgets.wording import tooltip
from netloupe.io.inputs.archives import inputs_in, is_archive
from netloupe.io.inputs.choices import GOAL_FLAGS, choices_of, flags_of
from netloupe.io.inputs.feeds import Feeds, Goal, Source, free_sizes
from netloupe.io.inputs.generators import MOST_BOUND
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.inputs.preview import InputPreview, Previewer
from netloupe.io.inputs.text import ids_input
from netloupe.io.processors.tokenizer import tokenizer_of

SIZE_TIP = "For every input that has this size. On auto it comes from a file, or else is chosen to suit the graph"
NOT_GIVEN = "Choose a file or a generator for '{}'."
NO_TARGET = "Choose a file to hold this output against."
MOST_SIZES_SHOWN = 5


class InputsDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, folder: Path) -> None:
        super().__init__(parent, "Inputs and targets")
        model = workspace.document.model
        assert model and model.graph
        self._graph, self._queue = model.graph, workspace.previews
        graph, feeds, types = model.graph, workspace.feeder.feeds, workspace.diagram.types
        self._workspace, self._previewer, self._before = workspace, Previewer(model), feeds
        for_text = ids_input(graph) if tokenizer_of(model) else None
        self.inputs = {
            name: InputPage(name, graph.types.get(name, UNKNOWN), feeds.source(graph, name), folder, name == for_text)
            for name in graph.inputs
        }
        self._activations = kept = remembered(model)
        self.outputs = {
            name: OutputPage(name, types.get(value, UNKNOWN), feeds.goals.get(name, Goal()), kept.get(name), folder)
            for name, value in graph.outputs.items()
        }
        self.sizes = {
            symbol: spin_box(symbol, 0, MOST_BOUND, feeds.sizes.get(symbol, 0), SIZE_TIP)
            for symbol in free_sizes(graph)
        }
        self.list, self._stack, self.preview = QListWidget(), QStackedWidget(), PreviewPane()
        self._pages: dict[int, Page] = {}
        self._stack.setFixedWidth(390)
        self.message = Line("", "muted")
        self.copy = self._copy_button()
        work = row(self._stack, self.preview, margins=(20, 16, 18, 14), spacing=20, grow=1)
        buttons = row(self.copy, self.message, *self.buttons, margins=(14, 10, 18, 12), grow=1)
        self.setLayout(column(row(self._sidebar(), work, spacing=0, grow=1), frame("rule"), buttons, spacing=0, grow=0))
        self.resize(1100, 620)
        for page in self.inputs.values():
            page.file_chosen.connect(partial(self._follow_file, page))
        self.preview.offer_taken.connect(self.take_offer)
        self.list.currentRowChanged.connect(self._turn_page)
        self._queue.lend_to(self)
        self.list.setCurrentRow(next(iter(self._pages), -1))

    @property
    def feeds(self) -> Feeds:
        """Raises an `InputError` while a field holds nonsense."""
        sources = {}
        for index, (name, page) in enumerate(self.inputs.items()):
            try:
                if page.source != Source(seed=index):
                    sources[name] = page.source
            except InputError as error:
                raise InputError(f"Input '{name}': {error}") from error
        goals = {name: page.goal for name, page in self.outputs.items() if page.goal != Goal()}
        return Feeds(sources, goals, {symbol: box.value() for symbol, box in self.sizes.items() if box.value()})

    @property
    def activations(self) -> dict[str, str | None]:
        return {name: page.activation.currentData() or None for name, page in self.outputs.items()}

    def show_page(self, page: Page) -> None:
        self.list.setCurrentRow(next(line for line, each in self._pages.items() if each is page))

    def take_offer(self, preparation: Preparation) -> None:
        """For the input that is on show."""
        if isinstance(page := self._stack.currentWidget(), InputPage):
            page.prepare(preparation)

    def _follow_file(self, page: InputPage) -> None:
        """An archive also feeds the other inputs that it names. The targets of the former file no longer apply."""
        former, path = self._before.source(self._graph, page.name).path, page.path
        for name, output in self.outputs.items() if former and path != former else ():
            if output.path == self._before.goals.get(name, Goal()).path:
                output.file.clear()
        if path and is_archive(path) and path.is_file():
            with suppress(NetloupeError):  # The preview says what is wrong with it.
                for other in map(self.inputs.__getitem__, inputs_in(path, self._graph)):
                    if other is not page and other.path in (None, self._before.source(self._graph, other.name).path):
                        with QSignalBlocker(other.file):
                            other.file.setText(str(path))
                        other.changed.emit()

    def _sidebar(self) -> QWidget:
        self.list.setAccessibleName("Inputs and outputs")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setItemDelegate(EntryDelegate(self.list))
        for title, pages in (("INPUTS", self.inputs), ("TARGETS", self.outputs)):
            QListWidgetItem(title, self.list).setFlags(Qt.ItemFlag.NoItemFlags)
            for page in pages.values():
                self._pages[self.list.count()] = page
                QListWidgetItem(page.name, self.list).setToolTip(tooltip(page.name))
                self._stack.addWidget(page)
                page.changed.connect(self._refresh)
        layout = column(self.list, margins=(8, 8, 8, 12), spacing=2, grow=0)
        if self.sizes:
            content, scroller = QWidget(), QScrollArea(widgetResizable=True)
            for box in self.sizes.values():
                box.setSpecialValueText("auto")
                box.setFixedSize(72, 26)
                box.valueChanged.connect(self._refresh)
            lines = (row(Line(symbol), box, grow=0) for symbol, box in self.sizes.items())
            content.setLayout(column(*lines, margins=(12, 2, 4, 2), spacing=4))
            scroller.setWidget(content)
            scroller.setFixedHeight(30 * min(len(self.sizes), MOST_SIZES_SHOWN) + 2)
            layout.addLayout(row(Label("FREE SIZES", "section"), margins=(12, 0, 0, 2)))
            layout.addWidget(scroller)
        sidebar = frame("feeds", layout)
        sidebar.setFixedWidth(220)
        return sidebar

    def _copy_button(self) -> QPushButton:
        result = button("Copy as flags", lambda: None, "flags", "Copy these choices for the command line")
        menu = QMenu(result)
        menu.addAction("For netloupe run", partial(self._copy, (*GOAL_FLAGS, "activation")))
        menu.addAction("For the window, with targets", partial(self._copy, ()))
        result.setMenu(menu)
        return result

    def _copy(self, without: tuple[str, ...]) -> None:
        try:
            chosen = {name: each for name, each in self.activations.items() if each}
            flags = flags_of(choices_of(self._graph, self.feeds) | {"activation": chosen}, without)
        except InputError as error:
            self._refuse(error)
            return
        if flags:
            QApplication.clipboard().setText(flags)
        self.message.setText(f"Copied {flags}" if flags else "These are the defaults, which need no flags.")

    def _turn_page(self, line: int) -> None:
        if line in self._pages:
            self._stack.setCurrentWidget(self._pages[line])
            self.preview.present(InputPreview(), "Reading…")
            self._refresh()

    def _refresh(self) -> None:
        self.message.setText("")
        if not (page := self._pages.get(self.list.currentRow())):
            return
        try:
            feeds = self.feeds
        except InputError as error:
            self._queue.stop()
            self.preview.present(InputPreview(problem=str(error)))
            return
        lacking = set(feeds.lacking(self._graph))
        for line, each in self._pages.items():
            if isinstance(each, OutputPage):
                detail = each.path.name if each.path else each.goal.loss or "no target"
            elif feeds.follows_text(self._graph, each.name):
                detail = "from the text" if feeds.text else "the first token"
            else:
                detail = "not given" if each.name in lacking else str(feeds.source(self._graph, each.name))
            self.list.item(line).setData(DETAIL, detail)
        is_input, name = isinstance(page, InputPage), page.name
        if lacking and (name in lacking or not is_input):
            self._queue.stop()
            self.preview.present(InputPreview(), NOT_GIVEN.format(name if is_input else min(lacking)))
            return
        work = self._previewer.of_input if is_input else self._previewer.of_target
        hint = "" if is_input or page.path else NO_TARGET
        self._queue.replace(lambda _: work(feeds, name), lambda preview: self.preview.present(preview, hint))

    def _refuse(self, error: BaseException) -> None:
        self.message.setText(str(error))

    def _apply(self) -> None:
        """The dialog stays until the feeds are taken, so that a file which does not fit can be put right."""
        feeds = self.feeds
        if lacking := feeds.lacking(self._graph):
            self.show_page(self.inputs[lacking[0]])
            self.message.setText(NOT_GIVEN.format(lacking[0]))
            return
        changed = {name: each for name, each in self.activations.items() if each != self._activations.get(name)}
        self._workspace.choose_feeds(feeds, lambda: self.accept() if isValid(self) else None, changed)
