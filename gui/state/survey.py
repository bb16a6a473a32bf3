"""Exact statistics of every stored tensor, gathered in the background."""

from collections.abc import Mapping
from itertools import chain, islice
from weakref import WeakKeyDictionary

from PySide6.QtCore import QObject, QTimer, Signal

from netloupe.engine import Control, NetloupeError, Stopped, Tensor
from netloupe.engine.model.statistics import Statistics, tensor_statistics
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.workers import Workers
from netloupe.io import FormatError

Finding = Statistics | str
"""A tensor's statistics, or why it cannot be read."""

BATCH_TENSORS, BATCH_VALUES = 64, 1 << 24
NEWS_INTERVAL = 300


class WeightSurvey(QObject):
    """It gives way to runs and to training, and goes on once they rest."""

    changed = Signal()
    """There are other findings, or it was paused or resumed. Sent a few times a second at most while it works."""

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self.paused = False
        self.findings: dict[str, Finding] = {}
        """For the tensors as they are now. Those still to be read are absent."""
        self.not_finite: set[str] = set()
        self.unreadable: set[str] = set()
        self._document, self._debugger, self._queue = document, debugger, workers.queue("survey")
        self._known: WeakKeyDictionary[Tensor, Finding] = WeakKeyDictionary()
        self._tensors: Mapping[str, Tensor] = {}
        self._pending: dict[str, Tensor] = {}
        self._wanted: dict[str, None] = {}
        self._values = self._values_read = 0
        self._news = QTimer(self, singleShot=True, interval=NEWS_INTERVAL)
        self._news.timeout.connect(self.changed)
        document.changed.connect(self.follow)
        workers.changed.connect(self._advance)

    @property
    def statistics(self) -> dict[str, Statistics]:
        """Of the tensors that have been read so far."""
        return {name: each for name, each in self.findings.items() if isinstance(each, Statistics)}

    @property
    def complete(self) -> bool:
        return not self._pending

    @property
    def fraction(self) -> float:
        return self._values_read / self._values if self._values else 1.0

    @property
    def lengthy(self) -> bool:
        """Whether enough is left to read for the user to notice."""
        return self._values - self._values_read > BATCH_VALUES

    def hasten(self, name: str) -> None:
        """Read this one before the others, since it is on screen."""
        if name in self._pending:
            self._wanted.pop(name, None)
            self._wanted[name] = None

    def toggle_pause(self) -> None:
        self.paused = not self.paused
        self._advance()
        self._announce()

    def follow(self) -> None:
        model = self._document.model
        if (tensors := model.tensors if model else {}) is self._tensors:
            return
        self._tensors, self._pending, self._wanted = tensors, {}, {}
        self.findings, self.not_finite, self.unreadable = {}, set(), set()
        self._values, self._values_read = sum(tensor.size for tensor in self._tensors.values()), 0
        known = dict(self._known)
        self._pending = {name: tensor for name, tensor in self._tensors.items() if tensor not in known}
        for name in self._tensors.keys() - self._pending.keys():
            self._record(name, known[self._tensors[name]])
        self._queue.stop()
        self._advance()
        self._announce()

    def _advance(self) -> None:
        if self.paused or self._debugger.busy or self._document.held:
            self._queue.stop()
        elif self._pending and not self._queue.busy:
            batch = self._next_batch()
            self._queue.submit(lambda control: {name: _measure(batch[name], control) for name in batch}, self._adopt)

    def _next_batch(self) -> dict[str, Tensor]:
        batch: dict[str, Tensor] = {}
        values = 0
        for name in islice(chain(reversed(self._wanted), self._pending), BATCH_TENSORS):
            values += self._pending[name].size
            if values > BATCH_VALUES and batch:
                break
            batch[name] = self._pending[name]
        return batch

    def _adopt(self, findings: dict[str, Finding]) -> None:
        for name, finding in findings.items():
            self._known[self._pending.pop(name)] = finding
            self._wanted.pop(name, None)
            self._record(name, finding)
        if self.complete:
            self._announce()
        elif not self._news.isActive():
            self._news.start()

    def _record(self, name: str, finding: Finding) -> None:
        self.findings[name] = finding
        self._values_read += self._tensors[name].size
        if isinstance(finding, str):
            self.unreadable.add(name)
        elif finding.has_faults:
            self.not_finite.add(name)

    def _announce(self) -> None:
        self._news.stop()
        self.changed.emit()


def _measure(tensor: Tensor, control: Control) -> Finding:
    try:
        return tensor_statistics(tensor, control)
    except Stopped:
        raise
    except FormatError as error:
        # Its row names the tensor, and the window the file.
        return error.reason.rpartition(" cannot be read: ")[2]
    except NetloupeError as error:
        return str(error)
    except MemoryError:
        return "there is not enough memory to decode it"
    except Exception as error:  # Whatever is wrong with one tensor, the others are still read.
        return f"{type(error).__name__}: {error}"
