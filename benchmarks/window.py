"""The real window under measurement: how long work takes, frames a second, and the GUI thread's longest stall."""

import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer

from netloupe.gui.application import application
from netloupe.gui.window.main_window import BEST_SIZE, MainWindow


class Watched:
    """A timer that should fire every 2 ms finds out how long the GUI thread was kept from its events."""

    def __init__(self, window):
        self.window, self.workspace, self.errors = window, window.workspace, []
        self.workspace.workers.failed.connect(self.errors.append)
        self._timer = QTimer(window, interval=2, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        self._last, self._stall = time.perf_counter(), 0

    def seconds_until(self, act, done=None):
        """From `act` until `done()`, by default until all workers are idle; and the longest stall on the way."""
        done = done or (lambda: not self.workspace.workers.busy)
        start = self._last = time.perf_counter()
        self._stall = 0
        act()
        while True:
            application().processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            if self.errors:
                raise self.errors[0]
            if done():
                application().processEvents()
                self._tick()
                return time.perf_counter() - start, self._stall

    def frames_a_second(self, act, frames, done=None):
        """`act(number)` makes a frame, which counts once `done()` and painted; and the longest stall."""
        times = [self.seconds_until(lambda number=number: act(number), done) for number in range(frames)]
        return frames / sum(seconds for seconds, _ in times), max(stall for _, stall in times)

    def _tick(self):
        now = time.perf_counter()
        self._last, self._stall = now, max(self._stall, now - self._last)


@contextmanager
def watched_window():
    """An empty window, drawn by the processor alone."""
    application(offscreen=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NETLOUPE_DATA_DIR"] = folder
        window = MainWindow(QSettings(str(Path(folder, "settings.ini")), QSettings.Format.IniFormat))
        window.resize(BEST_SIZE)
        window.show()
        watched = Watched(window)
        watched.seconds_until(lambda: None)
        try:
            yield watched
        finally:
            window.close_regardless()
            window.deleteLater()
