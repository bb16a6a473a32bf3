"""What the debugger's commands do to a run. No Qt: these methods are called on the run's lane, one at a time."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from netloupe.engine import (
    LOSS,
    Control,
    InputError,
    Key,
    Minimizer,
    Model,
    NetloupeError,
    Objective,
    Phase,
    Run,
    Session,
    ValueType,
    infer_types,
    statistics,
)
from netloupe.engine.arrays import Array, is_number
from netloupe.engine.running.program import graph_of
from netloupe.gui.look.wording import change_text, number_text
from netloupe.gui.state.feeds import Feeds

Destination = Callable[[Run], int]
"""Where a command takes the cursor. It is worked out when its turn comes, so that quick key presses add up."""


class Driver:
    """One model with one set of feeds. Methods that return text return news for the user, or nothing."""

    def __init__(self, model: Model, feeds: Feeds) -> None:
        self.model, self.feeds, self.graph = model, feeds, graph_of(model)
        self.session = Session(model)
        self.run: Run | None = None
        self.input_types: dict[str, ValueType] = {}
        self.loss: float | None = None
        self._objectives: list[Objective] | None = None
        self._outputs: dict[str, Array] = {}
        self._seen = model.revision

    def start(self) -> Run:
        """Read the feeds. This needs no kernel, so it does not wait for the compiler."""
        if self.run is None:
            arrays = self.feeds.arrays(self.graph)
            self.input_types = {name: ValueType(array.dtype, array.shape) for name, array in arrays.items()}
            if self.feeds.goals:
                self._goals()
            self.run = self.session.start(arrays)
        return self.run

    def move(self, destination: Destination, minimizer: Minimizer, needs_loss: bool, control: Control) -> str:
        run = self.start()
        if needs_loss:
            self._plan(run, minimizer)
        else:
            with suppress(NetloupeError):  # A model that has no loss can still run forward.
                self._plan(run, minimizer)
        cursor, had_loss = destination(run), run.reached(LOSS)
        try:
            run.seek(cursor)
            run.refresh(control)
            run.run_to(cursor, control)
            if run.steps and run.next_step is None and run.steps[-1].phase is Phase.UPDATE:
                return self._measure_update(run, minimizer, control)
        finally:
            self._remember(run)
        if run.reached(LOSS) and (needs_loss or not had_loss):
            return f"Loss {run.loss:.5g}: {self._goal_text()}"
        made_up = [name for name in self.graph.inputs if name not in self.feeds.sources]
        return f"No file is chosen for '{made_up[0]}', so it is seeded random" if made_up and run.cursor else ""

    def refresh(self, control: Control) -> str:
        """Bring the run up to date after an edit, and say what that did to the outputs."""
        if self.run is None or self.model.revision is self._seen:
            return ""
        outputs, loss = self._outputs, self.loss
        self.run.refresh(control)
        self._remember(self.run)
        news = [_change(name, old, self._outputs[name]) for name, old in outputs.items() if name in self._outputs]
        if loss is not None and self.loss is not None:
            news.append(f"loss {change_text(loss, self.loss)}")
        return "; ".join(news)

    def _goals(self) -> list[Objective]:
        if self._objectives is None:
            self._objectives = self.feeds.objectives(self.graph, infer_types(self.model, self.input_types))
        return self._objectives

    def _goal_text(self) -> str:
        files = {name: goal.path.name for name, goal in self.feeds.goals.items() if goal.path}
        terms = dict.fromkeys(
            f"{each.loss} of {each.value}"
            if each.loss in ("sum", "mean")
            else f"{each.loss} against {files.get(each.value, 'zero')}"
            for each in self._goals()
        )
        return " + ".join(terms) + ("" if self.feeds.goals else ", as no target is chosen")

    def _plan(self, run: Run, minimizer: Minimizer) -> None:
        if not self._goals():
            raise InputError("There is no loss to differentiate: none of the model's outputs holds floats.")
        if run.minimizer != minimizer:
            run.plan(self._goals(), minimizer)

    def _measure_update(self, run: Run, minimizer: Minimizer, control: Control) -> str:
        """Take the pass again with the new weights: that gives the new loss, and the next update's gradients."""
        before = run.loss
        run.seek(run.end_of(Phase.BACKWARD))
        run.refresh(control)
        change = change_text(before, run.loss)
        return f"{minimizer.title} step at rate {minimizer.rate:g}: loss {change} ({self._goal_text()})"

    def _remember(self, run: Run) -> None:
        def up_to_date(key: Key) -> bool:
            return run.step_of(key) in run.records

        self._outputs = {name: run.value(value) for name, value in self.graph.outputs.items() if up_to_date(Key(value))}
        self.loss, self._seen = run.loss if up_to_date(LOSS) else None, self.model.revision


def _change(name: str, old: Array, new: Array) -> str:
    if not (isinstance(new, np.ndarray) and is_number(new.dtype) and old.shape == new.shape):
        return f"Output '{name}' was computed again"
    with np.errstate(all="ignore"):
        difference = statistics(np.asarray(new.astype(np.float64) - old.astype(np.float64)))
    if difference.finite < difference.count:
        return f"Output '{name}' {'is finite again' if np.isfinite(new).all() else 'holds NaN or Inf'}"
    if difference.zeros == difference.count:
        return f"Output '{name}' did not change"
    return f"Output '{name}' changed by up to {number_text(difference.magnitude)}"
