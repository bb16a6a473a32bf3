"""Making edits on a model: they join its history only if the graph still holds together and its shapes still fit."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from netloupe.engine.cancellation import Control
from netloupe.engine.errors import EditError, GraphError
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.graph_edits import graph_to_edit
from netloupe.engine.model.model import Model
from netloupe.engine.surgery.shapes import TRIALS, Shapes, Trial, trials_for

_latest = weakref.WeakKeyDictionary[Model, dict[Trial, Shapes]]()


class Surgery:
    """The base of the edits. Each is a frozen dataclass, and a `GraphEdit`."""

    word: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]
    resizes: ClassVar[bool] = False
    """Whether it changes the inputs' sizes, so that no trial size says anything of it."""

    @property
    def frees(self) -> bool:
        """Whether all that it does is to free a size, which cannot make a misfit."""
        return False

    def applied(self, graph: Graph) -> Graph:
        raise NotImplementedError

    def completed(self, model: Model) -> Self:
        """With all that only the model can tell, so that the edit can be replayed on the graph alone."""
        return self

    def apply(self, model: Model, control: Control | None = None) -> bool:
        """As one entry of the model's history."""
        apply_together(model, [self])
        return True


def apply_together(model: Model, edits: Sequence[Surgery]) -> None:
    """Apply several edits as one. Only the end result must be valid, as when two inputs change size together."""
    old, label = graph_to_edit(model), "; ".join(map(str, edits))
    edits = [each.completed(model) for each in edits]
    try:
        graph = old.with_edits((*old.edits, *edits))
    except GraphError as error:
        raise EditError(f"{label} was refused: {error}.") from error
    if taken := [name for name in graph.values - old.values if name in model.tensors]:
        raise EditError(f"There already is a tensor '{min(taken)}'.")
    found = _misfit(model, graph, None) if not all(each.frees for each in edits) else None
    if not found and not any(each.resizes for each in edits) and (trials := trials_for(graph)):
        # One size alone might be too small for a new window.
        found = _misfit(model, graph, trials[0]) and _misfit(model, graph, trials[1])
    if found:
        raise EditError(f"{label} was refused, as '{found[0].name}' ({found[0].op}) would not fit: {found[1]}.")
    model.record(replace(model.revision, label=label, graph=graph, edit=edits[0] if len(edits) == 1 else None))


def shapes_of(model: Model, trial: Trial = None) -> Shapes:
    """The first call infers them all. After that it costs what has changed."""
    known, revision = _latest.setdefault(model, {}), model.revision
    graph = revision.graph or graph_to_edit(model)
    last = known.get(trial)
    if last and last.graph is graph and last.tensors is revision.tensors:
        return last
    known[trial] = found = last.after(graph, revision.tensors) if last else Shapes(graph, revision.tensors, trial)
    return found


def prepare(model: Model) -> None:
    """Do ahead of time what the first edit would wait for."""
    for trial in (None, *trials_for(graph_to_edit(model))[:1]):
        shapes_of(model, trial)


def held_size(model: Model) -> str | None:
    """In a sentence, the node that keeps the free sizes from being free, such as a Reshape with a constant shape."""
    if not trials_for(graph := graph_to_edit(model)):
        return None
    trials = [shapes_of(model, trial) for trial in TRIALS]
    for node in graph.nodes:
        if (why := trials[0].misfit_of(node)) and trials[1].misfit_of(node):
            return f"With other sizes, '{node.name}' ({node.op}) would not fit: {why}."
    return None


def _misfit(model: Model, graph: Graph, trial: Trial) -> tuple[Node, str] | None:
    """The first that is new. A model that is being mended may have others already."""
    before = shapes_of(model, trial)
    after = before.after(graph, model.tensors)
    for node in after.revised:
        old = before.graph.by_name.get(node.name)
        if (why := after.misfit_of(node)) and not (old and before.misfit_of(old)):
            return node, why
    _latest[model][trial] = after
    return None
