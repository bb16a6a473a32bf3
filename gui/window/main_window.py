"""The window: menus, toolbar and status bar around the welcome page or the workbench."""

import threading
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QByteArray, QEvent, QSettings, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QMainWindow, QStackedWidget

from netloupe.engine.cancellation import right_of_way
from netloupe.engine.debugging.session import GradientProbe
from netloupe.gui import dialogs
from netloupe.gui.commands.actions import Actions
from netloupe.gui.commands.jobs import Job, Jobs
from netloupe.gui.commands.menus import menus
from netloupe.gui.files.opening import Files
from netloupe.gui.files.recovery import Recovery
from netloupe.gui.inputs.declaring import DeclareDialog
from netloupe.gui.inputs.dialog import InputsDialog
from netloupe.gui.inputs.text_bar import TextBar
from netloupe.gui.panels.status import StatusBar
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.training.settings import SettingsDialog
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import connect_all
from netloupe.gui.widgets.focus_ring import ring_focus
from netloupe.gui.window.errors import tell_of
from netloupe.gui.window.job_bar import JobBar
from netloupe.gui.window.keys import KeysDialog
from netloupe.gui.window.palette import Palette
from netloupe.gui.window.toolbar import ToolBar
from netloupe.gui.window.welcome import Welcome

if TYPE_CHECKING:
    from netloupe.gui.docking.workbench import Workbench

WORKBENCH = "netloupe.gui.docking.workbench"
BEST_SIZE, LEAST_SIZE = QSize(1600, 960), QSize(960, 600)


class MainWindow(QMainWindow):
    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self._settings, self._may_close = settings, False
        self._workbench: Workbench | None = None
        self._built = threading.Event()
        self.theme_choice = str(settings.value("theme", "system"))
        theme.install()
        theme.apply(self._theme_name())

        self.workspace = workspace = Workspace(settings, self)
        workspace.debugger.budget = int(kept) if (kept := str(settings.value("budget"))).isdecimal() else None
        self.files = Files(self, workspace, settings, self.choose_scans)
        self.recovery = Recovery(self, workspace, self.files)
        self.commands = Actions(self, menus(self))
        actions = self.commands.by_id
        self.jobs = Jobs(self, workspace, self.files, actions)
        workspace.opened.connect(self._refresh)  # Before the bars, which ask what the commands can do.
        self.toolbar, self.status = ToolBar(actions, workspace), StatusBar(workspace)
        self.job_bar, self.text_bar = JobBar(self.jobs, workspace, actions), TextBar(workspace)
        self.welcome, self._pages = Welcome(actions, self.jobs, self.files.recent, self.files.reopen), QStackedWidget()
        self._pages.addWidget(self.welcome)
        for bar in (self.job_bar, self.toolbar, self.text_bar):  # The steps stay put when a scan hides the toolbar.
            self.addToolBarBreak()
            self.addToolBar(bar)
        self.setStatusBar(self.status)
        self.setCentralWidget(self._pages)
        self.setAcceptDrops(True)
        self.setMinimumSize(LEAST_SIZE)
        self.resize(BEST_SIZE.boundedTo(self.screen().availableSize() - QSize(16, 48)))
        if isinstance(geometry := settings.value("geometry"), QByteArray):
            self.restoreGeometry(geometry)

        workspace.workers.failed.connect(partial(tell_of, self))
        workspace.document.warned.connect(partial(dialogs.show_warning, self))
        workspace.document.replacing.connect(self._make_way)
        workspace.opened.connect(self._welcome_back)
        workspace.journalling.failed.connect(partial(dialogs.show_warning, self))
        connect_all(self._refresh, workspace.adjusted, workspace.document.changed)
        connect_all(self._refresh, workspace.debugger.progressed, workspace.feeder.fed, workspace.training.changed)
        connect_all(self._refresh, workspace.diagram.laid_out, workspace.selection.changed)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._recolour)
        workspace.debugger.start_compiler()
        workspace.document.wait_for(self._built, lambda: import_module(WORKBENCH), self._start_building)
        self.recovery.offer()
        self._refresh()

    @property
    def workbench(self) -> "Workbench":
        """It is built once the window is up, a little at a time, and no model opens before that."""
        assert self._workbench
        return self._workbench

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.UpdateRequest:
            return super().event(event)
        with right_of_way():
            return super().event(event)

    def focusNextPrevChild(self, next: bool) -> bool:
        return ring_focus(super().focusNextPrevChild(next))

    @property
    def probe(self) -> GradientProbe | None:
        return self._workbench.inspector.probe if self._workbench else None

    def start_job(self, job: Job) -> None:
        self.jobs.start(job)

    def choose_training_settings(self) -> None:
        if model := self.workspace.document.model:
            SettingsDialog(self, self.workspace, model).open()

    def choose_inputs(self) -> None:
        if self.workspace.document.graph:
            InputsDialog(self, self.workspace, self.files.folder).open()

    def type_text(self) -> None:
        self.text_bar.begin()

    def choose_scans(self, scans: Path | None = None) -> None:
        from netloupe.gui.scans.dialog import SegmentDialog

        if (model := self.workspace.document.model) and model.graph:
            self.files.scans.unless_unsaved(
                lambda: SegmentDialog(self, self.workspace, model, scans, self.files.folder).open()
            )

    def declare_input(self) -> None:
        if graph := self.workspace.document.graph:
            DeclareDialog(self, self.workspace.document, graph).open()

    def choose_rate(self) -> None:
        self.toolbar.rate.setFocus()
        self.toolbar.rate.selectAll()

    def show_palette(self, *, with_commands: bool = True) -> None:
        Palette(self, self.commands if with_commands else None, self.workspace).show()

    def show_keys(self) -> None:
        KeysDialog(self, self.commands).show()

    def show_about(self) -> None:
        dialogs.message(self, f"Netloupe {version('netloupe')}\nA debugger for neural networks.").open()

    def set_theme(self, name: str) -> None:
        self.theme_choice = name
        self._settings.setValue("theme", name)
        self._recolour()

    def set_budget(self, nbytes: int | None) -> None:
        self._settings.setValue("budget", str(nbytes or ""))
        self.workspace.debugger.set_budget(nbytes)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.files.drop([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])
        event.acceptProposedAction()

    def closeEvent(self, event: QCloseEvent) -> None:
        document = self.workspace.document
        if not self._may_close and (document.unsaved or document.writing or self.files.scans.unsaved):
            event.ignore()
            self.files.unless_unsaved(lambda: QTimer.singleShot(0, self, self.close_regardless))
            return
        self._settings.setValue("geometry", self.saveGeometry())
        if self._workbench:
            self._workbench.remember_layout()
        self.workspace.workers.close()
        self.workspace.journalling.end()
        self.recovery.end()

    def close_regardless(self) -> None:
        self._may_close = True
        self.close()

    def _start_building(self, module: Any) -> None:
        workbench = module.Workbench(self.workspace, self._settings)
        self._pages.addWidget(workbench)  # While it is empty: Qt styles a widget's children anew at each new parent.
        pieces = workbench.build(self.commands.by_id, self.files)

        @right_of_way()
        def build_on() -> None:
            if self.workspace.workers.closed:
                return
            if next(pieces, True) is None:
                QTimer.singleShot(0, self, build_on)
                return
            workbench.inspector.focus.changed.connect(self._refresh)
            self._workbench = workbench
            self._built.set()

        build_on()

    def _make_way(self) -> None:
        """What was being asked about the old model must not be done to the new one."""
        if self.workspace.document.model:
            dialogs.cancel_questions(self)
        self._pages.setCurrentWidget(self.workbench)

    def _welcome_back(self) -> None:
        if not self.workspace.document.model:
            self._pages.setCurrentWidget(self.welcome)

    @right_of_way()
    def _refresh(self) -> None:
        self.commands.refresh()
        path = self.workspace.document.path
        self.setWindowTitle(f"{path.name.replace('[*]', '[*][*]')}[*] – Netloupe" if path else "Netloupe[*]")
        self.setWindowModified(bool(self.workspace.document.unsaved))

    def _theme_name(self) -> str:
        if self.theme_choice in ("dark", "light"):
            return self.theme_choice
        return "light" if QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light else "dark"

    def _recolour(self) -> None:
        theme.apply(self._theme_name())
        self.commands.recolour()
