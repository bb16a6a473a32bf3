"""The search for where the gradient dies: a backward pass, and then one place and one sentence."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Signal

from netloupe.engine import Control, Key, Phase, Run, find_problems
from netloupe.engine.arrays import is_float
from netloupe.engine.debugging.problems import Problem
from netloupe.engine.debugging.saliency import logits_of
from netloupe.engine.debugging.session import GradientProbe
from netloupe.engine.running.program import graph_of
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.survey import WeightSurvey
from netloupe.gui.state.workers import Workers
from netloupe.gui.widgets.wording import number_text

FATES = {"nan": "is lost to NaN or Inf", "exploding": "explodes", "vanishing": "dies"}


class VanishingSearch(QObject):
    found = Signal(object)
    """A `Problem`, whose kind is empty if the gradient lives."""

    def __init__(self, workers: Workers, debugger: Debugger, survey: WeightSurvey) -> None:
        super().__init__(workers)
        self._debugger, self._survey, self._queue = debugger, survey, workers.queue("vanishing")
        self._next: Callable[[Run], object] | None = None
        """What to do once the run is at rest."""
        debugger.changed.connect(self._go_on)

    def start(self, explained: GradientProbe | None) -> None:
        """Without a target the loss means nothing, so a prediction stands in: that explained, or else the highest."""
        inputs = self._debugger.feeder.inputs
        if inputs and (inputs.feeds.goals or inputs.targets):
            self._go_back(None)
        elif explained:
            self._go_back(explained)
        elif (run := self._debugger.run) and run.cursor >= run.end_of(Phase.FORWARD):
            self._predict(run)
        else:
            self._debugger.complete_forward()
            self._next = self._predict

    def _go_on(self) -> None:
        debugger = self._debugger
        self._queue.stop()
        if not (debugger.busy or debugger.feeder.reading):
            then, self._next = self._next, None
            if then and debugger.run and not (debugger.interruption or debugger.paused):
                then(debugger.run)

    def _predict(self, run: Run) -> None:
        self._queue.replace(partial(_highest, run), self._go_back)

    def _go_back(self, probe: GradientProbe | None) -> None:
        self._debugger.backward(probe)
        self._next = partial(self._judge, str(probe or "the loss"))

    def _judge(self, subject: str, run: Run) -> None:
        known = self._survey.statistics
        if run.cursor >= run.end_of(Phase.BACKWARD):
            self._queue.replace(
                lambda control: fate_of(subject, run, find_problems(run.model, run, summaries=known, control=control)),
                self.found.emit,
            )


def _highest(run: Run, control: Control) -> GradientProbe | None:
    """Of the first output that has floats, before any softmax."""
    graph = graph_of(run.model)
    for key in (Key(logits_of(graph, value)) for value in graph.outputs.values()):
        array = run.read(key, control) if run.reached(key) else None
        if isinstance(array, np.ndarray) and array.size and array.ndim and is_float(array.dtype):
            return GradientProbe(key.name, ", ".join(map(str, np.unravel_index(array.argmax(), array.shape))))
    return None


def fate_of(subject: str, run: Run, problems: list[Problem]) -> Problem:
    """The first trouble on the way back, or else the weight that gets the least."""
    weights, told = run.model.tensors, f"The gradient of {subject}"
    troubles = [(each, key) for each in problems if (key := each.key) and each.kind in FATES]
    if nan := next((each for each, key in troubles if each.kind == "nan" and each.node), None):
        return Problem(nan.kind, f"{told} {FATES[nan.kind]} at '{nan.subject}'", nan.key, nan.node)
    if troubles := [(each, key) for each, key in troubles if key.kind == "gradient"]:
        # A weight's gradient is a dead end: only a value's takes the earlier layers with it.
        first, _ = min(troubles, key=lambda pair: (pair[1].name in weights, run.step_of(pair[1]) or 0))
        return Problem(first.kind, f"{told} {FATES[first.kind]} at '{first.subject}'", first.key, first.node)
    if blocked := _blocked(run):
        return Problem("vanishing", f"{told} dies at '{blocked}', which passes none back", None, blocked)
    norms = [
        (summary.norm, key, run.steps[number].name)
        for number, record in run.records.items()
        for key, summary in record.statistics.items()
        if key.kind == "gradient" and key.name in weights and len(weights[key.name].shape) > 1
    ]
    if not norms:
        return Problem("", f"{told} dies nowhere")
    norm, key, node = min(norms, key=lambda each: each[0])
    return Problem(
        "", f"{told} dies nowhere. The weakest layer is '{node}', with a norm of {number_text(norm)}", key, node
    )


def _blocked(run: Run) -> str | None:
    """The last node, such as a rounding to integers, that keeps the gradient from a layer before it."""
    graph, tensors = graph_of(run.model), run.model.tensors

    def gets(name: str) -> bool:
        return run.reached(Key(name, "gradient"))

    behind = {
        name
        for node in graph.nodes
        if not graph.data.isdisjoint(node.outputs) and not any(map(gets, node.outputs))
        for name in node.inputs
        if name in tensors and is_float(tensors[name].dtype) and len(tensors[name].shape) > 1
        if name not in graph.fixed and not gets(name)
    }
    last = None
    for node in graph.nodes:
        if not behind.isdisjoint(node.reads) and not node.only_measures:
            if any(map(gets, node.outputs)):
                last = node.name
            else:
                behind.update(node.outputs)
    return last
