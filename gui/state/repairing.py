"""The search for the layers that quantising hurt, and which of them are ticked to be restored."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject, Signal

from netloupe.engine import Control, InputError, Model
from netloupe.engine.repairing.forms import QUANTISERS
from netloupe.engine.repairing.layers import NarrowLayer
from netloupe.engine.repairing.measuring import Mixture, Restored
from netloupe.engine.repairing.search import NOTHING, USUAL_SNR
from netloupe.engine.running.alterations import FULL, PRECISIONS
from netloupe.engine.running.program import graph_of
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.workers import Workers
from netloupe.io import Repair
from netloupe.io.errors import listed
from netloupe.io.inputs.choices import feeds_of
from netloupe.io.inputs.many import many_samples
from netloupe.io.repairing import narrow_first

Other = Callable[[], Model | str]
"""Gives the second model, or the precision in which to make it."""
HALVES = {np.dtype(kind) for name, kind in PRECISIONS.items() if name != FULL}


def has_halves(model: Model) -> bool:
    return bool({each.dtype for each in model.tensors.values()} & HALVES)


class Repairing(QObject):
    changed = Signal()
    started = Signal()
    ranked = Signal()
    """There is another ranking, or none any more."""
    news = Signal(str)

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self._workers, self._document, self._debugger = workers, document, debugger
        self._queue, self._saves = workers.queue("repair"), workers.queue("save-repair")
        self.other: Other | None = None
        self.folder: Path | None = None
        """Of samples, in place of the present inputs."""
        self._forget()
        self._queue.abandoned.connect(self._notice_cancelling)
        for signal in (document.changed, debugger.feeder.fed):
            signal.connect(self._follow)

    def _forget(self) -> None:
        self.repair: Repair | None = None
        self.ticked: Restored = NOTHING
        self.mixed: Mixture | None = None
        """What is ticked, once that is measured."""
        self._measured: Mixture | None = None
        self.gains: Mapping[str, float] = {}
        self.curve: list[Mixture] = []
        self.damage: Mapping[str, float] = {}
        """By node of the open model, its layer's share of the error."""
        self._is_narrow, self._ranked = True, self._state

    def start(self, other: Other) -> None:
        self.other, self.folder = other, None
        self._rank()
        self.started.emit()

    def set_folder(self, folder: Path | None) -> None:
        self.folder = folder
        self._rank(self.ticked or None)

    def end(self) -> None:
        self.other = self.folder = None
        self._rank()

    def nodes_of(self, layer: NarrowLayer) -> list[str]:
        """In the open model, which may be either."""
        return layer.narrow_nodes if self._is_narrow else layer.wide_nodes

    def tick(self, restored: Iterable[str]) -> None:
        self.ticked, self.mixed = (ticked := frozenset(restored)), None
        self.changed.emit()
        self._choose(lambda repair, control: repair.measure(ticked, control))

    def tick_best(self, count: int) -> None:
        self._choose(lambda repair, control: repair.best(count, control))

    def tick_fewest(self, snr: float) -> None:
        self._choose(lambda repair, control: repair.fewest(snr, control))

    def save(self, path: Path, inputs: list[Path], then: Callable[[], object]) -> None:
        if repair := self.repair:
            ticked = self.ticked
            self._saves.submit(
                lambda control: repair.save(ticked, path, control, inputs=inputs),
                lambda _: then(),
                activity=f"Saving {path.name}",
            )

    @property
    def _state(self) -> object:
        model = self._document.model
        return model and (model.revision, None if self.folder else self._debugger.feeder.inputs)

    def _follow(self) -> None:
        if self.other and self._state != self._ranked:
            self._rank(self.ticked or None)

    def _rank(self, ticked: Restored | None = None) -> None:
        model, other, folder, inputs = self._document.model, self.other, self.folder, self._debugger.feeder.inputs
        self._queue.stop()
        self._forget()
        self.ranked.emit()
        self.changed.emit()
        if not (model and other):
            return

        def work(control: Control) -> tuple[Repair, bool]:
            if not inputs:
                raise InputError("The model has not been fed yet. Choose its inputs (Ctrl+I).")
            self._debugger.kernels.wait(control)
            second, feeds = other(), inputs.feeds
            narrow, wide = (second, model) if isinstance(second, str) else narrow_first(model, second)
            feeds = feeds_of(inputs.graph, {"input": {"": str(folder)}}, feeds.without_files()) if folder else feeds
            samples = many_samples(model, feeds) if folder else None
            arrays = (
                {} if samples else {name: each.array for name, each in (inputs.samples or feeds.samples(model)).items()}
            )
            return Repair(narrow, wide, samples or arrays, control=control), narrow is model

        def adopt(found: tuple[Repair, bool]) -> None:
            self.repair, self._is_narrow = found
            pairs = [(name, each.share) for each in self.repair.ranking for name in self.nodes_of(each.layer)]
            layers = Counter(name for name, _ in pairs)
            # A quantiser is named after the value that it reads, so it would colour the group before its own.
            apart = {each.name for each in graph_of(model).nodes if each.op in (*QUANTISERS, "DequantizeLinear")}
            self.damage = {name: share for name, share in pairs if layers[name] == 1 and name not in apart}
            self.ranked.emit()
            overflows = not math.isfinite(self.repair.narrow.accuracy.error)
            if ticked is None and (overflows or isinstance(other(), str)):  # The question was which nodes to keep.
                self.changed.emit()
                self.tick_fewest(USUAL_SNR)
            else:
                self.tick((ticked or NOTHING) & self.repair.layers.keys())

        def failed(error: BaseException) -> None:
            if folder:
                self.set_folder(None)
            else:
                self.end()
            self._workers.failed.emit(error)

        self._queue.submit(work, adopt, failed, "Measuring each layer")

    def _choose(self, choice: Callable[[Repair, Control], Mixture]) -> None:
        """It goes before the gains and the curve, which then go on from what they had measured."""
        if not (repair := self.repair):
            return

        def adopt(mixed: Mixture) -> None:
            self.ticked, self.mixed, self._measured = mixed.restored, mixed, mixed
            # The layers that a search picks may lie far down the list.
            names = [each.layer.name for each in repair.ranking if each.layer.name in mixed.restored]
            self.news.emit(f"Restored {listed(names, 3)}" if names else "")
            self.changed.emit()

        def adopt_gains(gains: Mapping[str, float]) -> None:
            self.gains = gains
            self.changed.emit()

        def adopt_curve(curve: list[Mixture]) -> None:
            self.curve = curve
            self.changed.emit()

        self._queue.replace(partial(choice, repair), adopt, activity="Measuring")
        if not self.curve:
            self._queue.submit(partial(repair.curve, quickly=True), adopt_curve, activity="Restoring the worst layers")
        self._queue.submit(repair.gains, adopt_gains, activity="Restoring each layer")
        self._queue.submit(repair.curve, adopt_curve, activity="Choosing layers")

    def _notice_cancelling(self) -> None:
        if self.other and not self.repair:
            self.end()
        elif self.repair and not self.mixed:  # No tick stays without its figure.
            self.mixed = self._measured or self.repair.narrow
            self.ticked = self.mixed.restored
            self.changed.emit()
