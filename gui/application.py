"""Starting Qt, and running the window until it is closed."""

import signal
import sys
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from netloupe.gui.look import theme
from netloupe.gui.window.main_window import MainWindow
from netloupe.io.samples.choices import Choices, Paths

SWITCH_INTERVAL = 5e-4
"""How long the window waits for the GIL beside a busy lane, at each event. Python's own is ten times this."""


def application(*, offscreen: bool = False) -> QApplication:
    existing = QApplication.instance()
    if not isinstance(existing, QApplication):
        existing = QApplication(["netloupe", *(("-platform", "offscreen") if offscreen else ())])
        existing.setApplicationName("Netloupe")
        existing.setDesktopFileName("netloupe")
        sys.setswitchinterval(SWITCH_INTERVAL)
        if existing.platformName() == "offscreen":
            qInstallMessageHandler(_report_offscreen)
    theme.install()
    return existing


def _report_offscreen(_kind: object, _context: object, message: str) -> None:
    """Without a display, Qt complains of every request that a window manager would have taken."""
    if not message.startswith("This plugin does not support"):
        print(message, file=sys.stderr)


def run_window(
    path: Path | None,
    weights: Path | None,
    inputs: Paths | None,
    targets: Paths | None,
    key: str | None,
    choices: Choices | None,
) -> int:
    qt = application()
    window = MainWindow(QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "netloupe", "netloupe"))
    window.show()
    if path:
        window.workspace.open(path, weights, inputs, targets, key, choices)
    # Python only sees Ctrl+C while it runs, so the timer gives it a turn now and then.
    heartbeat = QTimer(window, interval=250)
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start()
    interrupt = signal.signal(signal.SIGINT, lambda *_: QTimer.singleShot(0, window, window.close))
    hook, sys.excepthook = sys.excepthook, lambda _, error, __: window.workspace.workers.failed.emit(error)
    try:
        return qt.exec()
    finally:
        sys.excepthook = hook
        signal.signal(signal.SIGINT, interrupt)
        window.workspace.workers.close()
