"""A picture of the real window at work, taken without a display."""

import tempfile
from pathlib import Path

from PySide6.QtCore import QEventLoop, QSettings
from PySide6.QtWidgets import QApplication

from netloupe.engine import Key
from netloupe.gui.graph_view.export import write_png
from netloupe.gui.window.main_window import BEST_SIZE, MainWindow
from netloupe.io.inputs.choices import Paths


def take_screenshot(path: Path, weights: Path | None, inputs: Paths | None, targets: Paths | None, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = QSettings(str(Path(folder, "settings.ini")), QSettings.Format.IniFormat)
        window = MainWindow(settings)
        workspace, errors = window.workspace, list[BaseException]()
        workspace.workers.failed.connect(errors.append)

        def settle() -> None:
            QApplication.processEvents()
            while workspace.workers.busy and not errors:
                QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            if errors:
                raise errors[0]

        try:
            window.resize(BEST_SIZE)
            window.show()
            workspace.open(path, weights, inputs, targets)
            settle()
            if graph := workspace.document.graph:
                workspace.debugger.backward()
                settle()
                for name in graph.inputs[:1]:
                    workspace.selection.set(Key(name), None)
                settle()
            QApplication.processEvents()
            write_png(window.grab().toImage(), out)
        finally:
            window.close_regardless()
            window.deleteLater()
            settings.sync()
