"""Starting Qt, and running the window until it is closed."""

import functools
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from netloupe.gui.widgets import theme
from netloupe.gui.window.main_window import MainWindow
from netloupe.io.inputs.choices import Choices, Paths

SWITCH_INTERVAL = 5e-4
"""How long the window waits for the GIL beside a busy queue, at each event. Python's own is ten times this."""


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


def new_window() -> MainWindow:
    application()
    window = MainWindow(QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "netloupe", "netloupe"))
    window.show()
    return window


def run_window(
    path: Path | None,
    weights: Path | None,
    inputs: Paths | None,
    targets: Paths | None,
    key: str | None,
    choices: Choices | None,
    partial: bool,
) -> int:
    window = new_window()
    if path:
        window.workspace.open(path, weights, inputs, targets, key, choices, partial=partial)
    return run_until_closed(window)


def run_until_closed(window: MainWindow) -> int:
    # Python only sees Ctrl+C while it runs, so the timer gives it a turn now and then.
    heartbeat = QTimer(window, interval=250)
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start()
    handlers: dict[int, Callable[[int], object]] = {signal.SIGINT: lambda _: window.close()}
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            handlers[number] = functools.partial(_end_with_journal, window)
    usual = {
        number: signal.signal(number, lambda number, _: QTimer.singleShot(0, window, lambda: handlers[number](number)))
        for number in handlers
    }
    hook, sys.excepthook = sys.excepthook, lambda _, error, __: window.workspace.workers.failed.emit(error)
    try:
        return QApplication.exec()
    finally:
        sys.excepthook = hook
        for number, handler in usual.items():
            signal.signal(number, handler)
        window.workspace.workers.close()


def _end_with_journal(window: MainWindow, number: int) -> None:
    """Nobody is there to ask, so unsaved edits and training are left for the next launch to offer."""
    workspace, end = window.workspace, functools.partial(QApplication.exit, 128 + number)
    workspace.document.when_settled(lambda: workspace.journalling.when_written(end, or_failed=True))
