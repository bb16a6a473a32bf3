"""The dialog that chooses a file or random values for each input, and a target and loss for each output."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QFrame, QLayout, QScrollArea, QSpinBox, QWidget

from netloupe.engine import ValueType
from netloupe.engine.training.losses import LOSSES
from netloupe.gui.look.widgets import Label, Line, button, column, field, frame, row
from netloupe.gui.state.feeds import Feeds, Goal, Source
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.window.dialogs import ALL_FILES, file_dialog, file_filter
from netloupe.gui.window.files import INPUT_SUFFIXES
from netloupe.io.samples import FREE_SIZE

AUTOMATIC = "automatic"
LOSS_TIP = "Automatic is mse, or cross_entropy if the target holds class indices"


class FileRow(QWidget):
    def __init__(self, name: str, known: ValueType, path: Path | None, without: str, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self.file = field(f"File for {name}", without)
        self.file.setClearButtonEnabled(True)
        self.file.setText(str(path or ""))
        heading = row(Line(name), Label(str(known), "muted"), None, spacing=10)
        self._lines = column(heading, row(self.file, button("Browse…", self._browse)), margins=(0, 0, 0, 6))
        self.setLayout(self._lines)

    @property
    def path(self) -> Path | None:
        return Path(text).expanduser() if (text := self.file.text().strip()) else None

    def _browse(self) -> None:
        filters = [file_filter("Arrays, volumes and images", INPUT_SUFFIXES), ALL_FILES]
        folder = self.path.parent if self.path else self._folder
        file_dialog(self, "Choose a file", folder, filters, lambda path: self.file.setText(str(path))).open()


class InputRow(FileRow):
    def __init__(self, name: str, declared: ValueType, source: Source, folder: Path) -> None:
        super().__init__(name, declared, source.path, "No file: seeded random values", folder)
        self.seed = _number("Seed", 0, source.seed)
        self.sizes: dict[int, QSpinBox] = {}
        parts: list[QWidget] = [Label("seed", "muted"), self.seed]
        for axis, size in enumerate(declared.shape or ()):
            if not isinstance(size, int):
                title = size or f"axis {axis}"
                self.sizes[axis] = _number(title, 1, source.sizes.get(axis, FREE_SIZE if axis else 1))
                parts += [Line(title, "muted"), self.sizes[axis]]
        random = QWidget()
        random.setLayout(row(*parts, None))
        random.setEnabled(source.path is None)
        self.file.textChanged.connect(lambda text: random.setEnabled(not text))
        self._lines.addWidget(random)

    @property
    def source(self) -> Source:
        return Source(self.path, self.seed.value(), {axis: box.value() for axis, box in self.sizes.items()})


class OutputRow(FileRow):
    def __init__(self, name: str, known: ValueType, goal: Goal, folder: Path) -> None:
        super().__init__(name, known, goal.path, "No target: zero", folder)
        self.loss = QComboBox()
        self.loss.setAccessibleName(f"Loss for {name}")
        self.loss.setToolTip(LOSS_TIP)
        self.loss.addItems([AUTOMATIC, *LOSSES])
        self.loss.setCurrentText(goal.loss or AUTOMATIC)
        self._lines.addLayout(row(Label("loss", "muted"), self.loss, None))

    @property
    def goal(self) -> Goal:
        return Goal(self.path, self.loss.currentText() if self.loss.currentIndex() else None)


class InputsDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, folder: Path) -> None:
        super().__init__(parent)
        graph = workspace.document.graph
        assert graph
        self.setWindowTitle("Inputs and targets")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._debugger, feeds, types = workspace.debugger, workspace.debugger.feeds, workspace.diagram.types
        self.inputs = {
            name: InputRow(name, graph.types.get(name, ValueType()), feeds.source(graph, name), folder)
            for name in graph.inputs
        }
        self.outputs = {
            name: OutputRow(name, types.get(value, ValueType()), feeds.goals.get(name, Goal()), folder)
            for name, value in graph.outputs.items()
        }
        rows: list[QWidget | QLayout | None] = [Label("Inputs", "title"), *self.inputs.values(), frame("rule")]
        rows += [Label("Targets", "title"), *self.outputs.values(), None]
        content, scroller = QWidget(), QScrollArea(widgetResizable=True)
        content.setLayout(column(*rows, margins=(18, 16, 18, 0), spacing=10))
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        scroller.setWidget(content)
        self.use = button("Use these", self._apply, "primary")
        self.use.setDefault(True)
        buttons = row(None, button("Cancel", self.reject), self.use, margins=(18, 6, 18, 14))
        self.setLayout(column(scroller, buttons, grow=0))
        self.resize(620, min(620, content.sizeHint().height() + 70))

    def _apply(self) -> None:
        """The dialog stays until the feeds are taken, so that a file which does not fit can be put right."""
        goals = {name: each.goal for name, each in self.outputs.items() if each.goal != Goal()}
        self._debugger.fed.connect(self.accept, Qt.ConnectionType.UniqueConnection)
        self._debugger.feed(Feeds({name: each.source for name, each in self.inputs.items()}, goals))


def _number(name: str, least: int, value: int) -> QSpinBox:
    box = QSpinBox(minimum=least, maximum=999_999, value=value)
    box.setAccessibleName(name)
    box.setFixedWidth(64)
    return box
