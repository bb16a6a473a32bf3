"""What the selection goes to once a command of the run is done."""

from enum import Enum, auto

from netloupe.engine import Key, Phase
from netloupe.engine.debugging.session import DebugSession
from netloupe.gui.state.selection import Selection, node_of, seen_from
from netloupe.io.processors.classes import class_names
from netloupe.io.processors.tokenizer import tokenizer_of


class Show(Enum):
    SAME = auto()
    LAST_STEP = auto()
    OUTCOME = auto()
    """The same, but a forward pass ends on the first output if that is a map or has names: more may follow it."""
    GRADIENT = auto()
    INPUT_GRADIENT = auto()


def show_outcome(selection: Selection, session: DebugSession, show: Show) -> None:
    """A breakpoint that has paused the run comes before what the command would show."""
    found = session.paused
    show = Show.LAST_STEP if found else show
    if not session.stack or show is Show.SAME:
        return
    frame = session.stack[-1]
    run, graph = frame.run, frame.graph
    if found and found.spot:
        selection.show_difference(False)
        selection.point_at(found.spot.key, node_of(found.step, graph), found.spot.element)
    elif show in (Show.GRADIENT, Show.INPUT_GRADIENT):
        selected = [selection.key.name] if selection.key and show is Show.GRADIENT else []
        gradients = (Key(name, "gradient") for name in (*selected, *graph.inputs, *graph.weights))
        if key := next(filter(run.reached, gradients), None):
            selection.select_value(key.name, graph)
            selection.show_gradient(True)
    elif run.cursor:
        selection.select_step(run.steps[run.cursor - 1], graph)
        if (
            show is Show.OUTCOME
            and not frame.places
            and run.cursor == run.end_of(Phase.FORWARD)
            and (key := session.main_map or _prediction(session))
        ):
            selection.set(key, seen_from(key.name, graph), in_passing=True)
        if selection.key and (winner := session.winners.get(selection.key)):
            selection.pointed.emit(selection.key, winner)
    elif graph.inputs and frame.places:  # A loop's first inputs are only its counter and its condition.
        selection.set(Key(max(graph.inputs, key=lambda name: getattr(run.given[name], "size", 0))), None)
    elif graph.inputs:
        selection.set(Key(graph.inputs[0]), None)


def _prediction(session: DebugSession) -> Key | None:
    """Of a model that has names for its classes or tokens. A decoder's cache may be computed after its logits."""
    outputs = session.graph.outputs
    if not (outputs and (class_names(session.model) or tokenizer_of(session.model))):
        return None
    return Key(outputs.get("logits") or next(iter(outputs.values())))
