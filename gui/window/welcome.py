"""What the window shows while nothing is open: a way into each job, and the recent files."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QGridLayout, QPushButton, QScrollArea, QSizePolicy, QWidget

from netloupe.gui.commands.jobs import JOBS, Job, Jobs
from netloupe.gui.files.recent import Opening, Recent
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import (
    RIGHT,
    Label,
    Line,
    Paragraph,
    Themed,
    button,
    column,
    command_button,
    frame,
    refill,
    row,
)
from netloupe.gui.widgets.wording import tooltip

WIDEST, ACROSS, MOST_SHOWN = 1080, 4, 5
PURPOSE = "Step through a neural network, look at every tensor, and edit it."
OPENS = (
    "Or drop a file or a folder here: ONNX, PyTorch, Keras, TFLite, Hugging Face, nnU-Net, MONAI, safetensors, GGUF, "
    "ccv, NumPy and more."
)


class JobCard(Themed):
    def __init__(self, job: Job, jobs: Jobs) -> None:
        super().__init__(job.title)
        self._job, self._icon = job, Label()
        self.file = button("File…", lambda: jobs.choose(job), "small", job.asks_for)
        self.folder = button(
            "Folder…", lambda: jobs.choose(job, folder=True), "small", "Hugging Face, nnU-Net or MONAI"
        )
        self.example = button("Example", lambda: jobs.try_example(job), "link", "Try it on a small 3D U-Net")
        for way, name in ((self.file, "open a file"), (self.folder, "open a folder"), (self.example, "the example")):
            way.setAccessibleName(f"{job.title}: {name}")
        heading = row(self._icon, Line(job.title, "heading"), spacing=8, grow=1)
        ways = row(self.file, self.folder, None, self.example, spacing=4)
        parts = column(heading, Paragraph(job.purpose, "muted"), None, ways, margins=(14, 12, 12, 12))
        self.setLayout(column(frame("card", parts)))
        self.recolour()

    def recolour(self) -> None:
        self._icon.setPixmap(theme.icon(self._job.icon, theme.current().accent).pixmap(20))


class Welcome(QScrollArea):
    def __init__(
        self, actions: Mapping[str, QAction], jobs: Jobs, recent: Recent, reopen: Callable[[Opening], object]
    ) -> None:
        super().__init__(widgetResizable=True)
        self._recent, self._reopen = recent, reopen
        self.files: list[QPushButton] = []
        logo = Label()
        logo.setPixmap(theme.logo().pixmap(56))
        self.open = command_button("Open a model…", actions["open"], "primary")
        self.example = command_button("Try the example: a 3D U-Net", actions["example"], "outlined")
        name = column(Label("Netloupe", "hero"), Line(PURPOSE, "muted"), spacing=0)
        self.cards, grid = {job.id: JobCard(job, jobs) for job in JOBS}, QGridLayout()
        grid.setSpacing(10)
        for number, card in enumerate(self.cards.values()):
            grid.addWidget(card, *divmod(number, ACROSS))
            grid.setColumnStretch(number % ACROSS, 1)
        self._rows = column(spacing=0)
        heading = row(Label("RECENT", "caption"), margins=(10, 2, 0, 2))
        self._card = frame("card", column(heading, self._rows, margins=(6, 8, 6, 6), spacing=2))
        top = row(logo, name, self.open, self.example, spacing=12, grow=1)
        page = frame("", column(None, top, grid, Paragraph(OPENS, "muted"), self._card, None, spacing=16))
        page.setMaximumWidth(WIDEST)
        (centred := row(None, page, None, margins=(16, 0, 16, 0), spacing=0)).setStretch(1, 100)
        self.setWidget(frame("page", centred))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        recent.changed.connect(self._list)
        self._list()

    def _list(self) -> None:
        self.files = [self._file(opening) for opening in self._recent.openings[:MOST_SHOWN]]
        refill(self._rows, self.files)
        self._card.setVisible(bool(self.files))

    def _file(self, opening: Opening) -> QPushButton:
        result, folder = button("", lambda: self._reopen(opening), "row"), Line(str(opening.path.parent), "caption")
        result.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        result.setFixedHeight(30)
        result.setAccessibleName(f"Open {opening.title}")
        result.setToolTip(tooltip(str(opening.path)))
        folder.setAlignment(RIGHT)
        result.setLayout(row(Line(opening.title), folder, margins=(10, 0, 10, 0), spacing=16, grow=1))
        for label in result.findChildren(QWidget):
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        return result
