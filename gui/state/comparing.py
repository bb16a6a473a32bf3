"""The comparison of the open model with a reference. It is made again whenever the model or its inputs change."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Comparison, Control, Criteria, Graph, InputError, Key, Model, Session, Side, compare
from netloupe.engine.arrays import Array
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.debugging.frames import run_in
from netloupe.engine.running.turns import TurnId
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.workers import Workers
from netloupe.io.comparing.references import Reference, compare_with
from netloupe.io.comparing.reports import write_report
from netloupe.io.inputs.choices import feeds_of
from netloupe.io.inputs.many import many_samples

Both = Callable[[Control], tuple[Array, Array]]
AS_SAVED = "the model as saved"


class Comparing(QObject):
    changed = Signal()
    started = Signal()
    finished = Signal()
    """The first comparison with a new reference is there."""

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self.reference: Reference | None = None
        self.result: Comparison | None = None
        self.arguments: Sequence[object] = ()
        self.own_errors: dict[str, Difference] = {}
        self.criteria = Criteria()
        self.folder: Path | None = None
        """Of samples, in place of the present inputs."""
        self._workers, self._document, self._debugger = workers, document, debugger
        self._queue, self._reports = workers.queue("compare"), workers.queue("report")
        self._compared: object = None
        self._awaited = False
        self._before: tuple[object, Side] | None = None
        self._queue.abandoned.connect(self._notice_cancelling)
        for signal in (document.changed, debugger.feeder.fed, debugger.altered):
            signal.connect(self._follow)

    @property
    def title(self) -> str:
        """What Diff shows as B."""
        return self.reference.title if self.reference else AS_SAVED

    @property
    def errors(self) -> Mapping[str, float]:
        """By node, the relative error of its output."""
        pairs = self.result.values.pairs if self.result else ()
        return {pair.node: pair.error for pair in sorted(pairs, key=lambda pair: pair.error) if pair.node}

    @property
    def state(self) -> object:
        """Equal for as long as Diff would show the same."""
        model, run = self._document.model, self._debugger.run
        return model and (model.revision, model.saved, run, self._debugger.session and self._debugger.session.what_ifs)

    @property
    def narrow_pair(self) -> Callable[[], Model] | None:
        """B, if it is another file and one of the two is a narrow form of the other, as a repair needs."""
        result, other = self.result, self.reference and self.reference.model
        if not (result and other and (ours := result.a.graph) and (theirs := result.b.graph)) or result.b.is_bare:
            return None
        has_same_ends = (len(ours.inputs), len(ours.outputs)) == (len(theirs.inputs), len(theirs.outputs))
        # A precision that is only simulated is not in the files.
        is_narrower = result.a.noise != result.b.noise and not self._debugger.alterations.precision.reduced
        has_same_weights = not any(pair.differs and pair.difference for pair in result.tensors.pairs)
        return other if has_same_ends and is_narrower and has_same_weights else None

    def start(self, reference: Reference, arguments: Sequence[object] = ()) -> None:
        """`arguments` name the reference to `netloupe diff`, if it can be named there."""
        self.reference, self.result, self.arguments = reference, None, arguments
        self._compare(first=True)
        self.changed.emit()
        self.started.emit()

    def end(self) -> None:
        self._queue.stop()
        self.reference, self.result, self.own_errors, self._before, self._compared = None, None, {}, None, None
        self.criteria, self.folder = Criteria(), None
        self.changed.emit()

    def set_criteria(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._compare()

    def set_folder(self, folder: Path | None) -> None:
        self.folder = folder
        self._compare()

    def write_report(self, path: Path, inputs: list[Path], then: Callable[[], object]) -> None:
        if result := self.result:
            present, own = self._debugger.feeder.inputs, self.own_errors
            fed = self.folder.name if self.folder else present.summary if present else ""
            self._reports.submit(lambda _: write_report(result, own, fed, path, inputs), lambda _: then())

    def find_own_errors(self) -> None:
        """Feed each node the reference's values."""
        result = self.result

        def work(control: Control) -> dict[str, Difference]:
            assert result
            with self._debugger.kernels.turn(control):
                return result.own_errors(control)

        def adopt(found: dict[str, Difference]) -> None:
            self.own_errors = self.own_errors | found
            self.changed.emit()

        if result:
            self._queue.submit(work, adopt, activity="Finding own errors")

    def both(self, key: Key, places: Sequence[TurnId] = ()) -> Both | str:
        """How to get A and B for an array, or why there is no B. Without a reference, B is the model as saved.

        `places` are the turns that a value inside a body is of.
        """
        model, run, result, state = self._document.model, self._debugger.run, self.result, self.state
        if not model or key != Key(key.name):
            return "Diff shows values and weights. Choose Value first."
        if self.reference:
            if not result:
                return f"Comparing with {self.title}…"
            pair = result.values.of(key.name) or result.tensors.of(key.name)
            return (lambda control: result.arrays(pair, control)) if pair else f"This has no partner in {self.title}."
        tensors, saved = model.tensors, model.saved.tensors
        if key.name in tensors:
            if key.name not in saved or saved[key.name].shape != tensors[key.name].shape:
                return "The saved file has no such tensor."
            return lambda _: (tensors[key.name].read(), saved[key.name].read())

        def before_and_after(control: Control) -> tuple[Array, Array]:
            if run is None:
                raise InputError("The model has not been fed yet.")
            with self._debugger.kernels.turn(control):
                if not (before := self._before) or before[0] != state:
                    self._before = before = state, Reference.of_saved_model(AS_SAVED, model).side(run)
                if not places:
                    name = _as_saved(key.name, run.graph, before[1].graph)
                    return run.read(key, control, ahead=True), before[1].value(name, control)
                ours, theirs = (each and run_in(each, places, control) for each in (run, before[1].run))
                if not (ours and theirs):
                    raise InputError(f"The model as saved does not reach {places[-1]}.")
                return ours.read(key, control, ahead=True), theirs.read(key, control, ahead=True)

        return before_and_after

    def _follow(self) -> None:
        if self.reference and self.state != self._compared:
            self._compare(first=self.result is None)

    def _compare(self, *, first: bool = False) -> None:
        session, inputs = self._debugger.session, self._debugger.feeder.inputs
        model, reference = self._document.model, self.reference
        criteria, folder = self.criteria, self.folder
        if not (model and reference):
            return

        def work(control: Control) -> tuple[Comparison, dict[str, Difference]]:
            if not (session and inputs) or model.missing_weights:
                return compare(Side.of_model(model), reference.side(None), criteria=criteria, control=control), {}
            samples, run = None, session.run
            if folder:
                feeds = feeds_of(inputs.graph, {"input": {"": str(folder)}}, inputs.feeds.without_files())
                samples = many_samples(model, feeds)
            with self._debugger.kernels.turn(control):
                run = run or (Session(model).start(samples.inputs(0)) if samples else inputs.start(session))
                result = compare_with(run, reference, criteria, control, samples)
                return result, result.own_errors(control, first_only=True)

        def adopt(found: tuple[Comparison, dict[str, Difference]]) -> None:
            (self.result, self.own_errors), self._awaited = found, False
            self.changed.emit()
            if first:
                self.finished.emit()

        def failed(error: BaseException) -> None:
            if folder:  # The comparison goes on with the present inputs.
                self.set_folder(None)
            else:
                self.end()
            self._workers.failed.emit(error)

        self._compared, self._awaited = self.state, True
        self._queue.replace(work, adopt, failed, f"Comparing with {reference.title}")

    def _notice_cancelling(self) -> None:
        """A verdict that is out of date is worse than none."""
        if self.reference and self._awaited:
            self.end()


def _as_saved(value: str, graph: Graph, saved: Graph | None) -> str:
    """An output is held against the saved output, whichever node made that; another value, against itself."""
    if not saved:
        return value
    names = saved.names_from(graph)
    outputs = (names.get(name, name) for name, each in graph.outputs.items() if each == value)
    return next((saved.outputs[name] for name in outputs if name in saved.outputs), names.get(value, value))
