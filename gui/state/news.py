"""The outcomes of the debugger's commands, as the status bar words them. No Qt."""

from netloupe.engine.arrays import shape_text
from netloupe.engine.debugging.outcomes import FirstFault, MoveOutcome, NewLoss, OutputChange, RunChanges, WeightUpdate
from netloupe.engine.debugging.session import DebugSession
from netloupe.engine.debugging.watching import Break
from netloupe.engine.running.alterations import FULL, Alterations
from netloupe.gui.state.inputs import RunInputs
from netloupe.gui.widgets.wording import change_text, number_text


def move_text(outcome: MoveOutcome, session: DebugSession, inputs: RunInputs, breaks_on_nan: bool) -> str:
    match outcome:
        case Break():  # It has a banner.
            return ""
        case WeightUpdate(minimizer, losses):
            change = change_text(*losses)
            return f"{minimizer.title} step at rate {minimizer.rate:g}: loss {change} ({_loss_text(inputs)})"
        case FirstFault(step):
            return f"NaN or Inf first shows at '{step.name}'{'' if breaks_on_nan else '. Break on NaN goes there'}"
        case NewLoss(value) if session.probe:
            return f"Backward from {session.probe} = {value:.5g}"
        case NewLoss(value):
            return f"Loss {value:.5g}: {_loss_text(inputs)}"
    return inputs.caveat if session.run and session.run.cursor else ""


def changes_text(changes: RunChanges, taken_back: str = "") -> str:
    """What is taken back moves the outputs too, but to say by how much would read as if it still applied."""
    taken_back = f"Undone: {changes.undone.label}" if changes.undone else taken_back
    news = [taken_back, *(_output_text(each, measured=not taken_back) for each in changes.outputs)]
    if changes.losses:
        news.append(f"loss {change_text(*changes.losses)}")
    if cleared := changes.cleared:
        news.append(f"No more {cleared.breakpoint.wording} at '{cleared.step.name}'")
    return "; ".join(filter(None, news))


def taken_back_text(old: Alterations, new: Alterations) -> str:
    if gone := [each for each in old.overrides if each not in new.overrides]:
        return f"Took back the override of '{gone[0].value}'"
    was, now = old.precision, new.precision
    if was.default != now.default:
        return f"All nodes are in {FULL} again" if now.default == FULL and not now.nodes else ""
    return f"Back in {now.default}" if now.nodes.items() < was.nodes.items() else ""


def _output_text(change: OutputChange, measured: bool) -> str:
    output, found, (was, now) = f"Output '{change.name}'", change.difference, change.classes
    if found and found.faults:
        return f"{output} {'is finite again' if change.is_finite else 'holds NaN or Inf'}"
    if not measured:
        return ""
    if change.shapes:
        return f"{output} is now {shape_text(change.shapes[1])}, not {shape_text(change.shapes[0])}"
    if not (found and found.unequal):
        return f"{output} {'did not change' if found else 'was computed again'}"
    overtaken = f", and is now highest at {now}, not {was}" if was != now else ""
    return f"{output} changed by up to {number_text(found.largest)}{overtaken}"


def _loss_text(inputs: RunInputs) -> str:
    if (window := inputs.window) and window.target:
        return f"{inputs.chosen_loss} against the labels of {window.case}"
    files = {name: goal.path.name for name, goal in inputs.feeds.goals.items() if goal.path}
    terms = dict.fromkeys(
        f"{each.loss} of {each.value}"
        if each.loss in ("sum", "mean")
        else f"{each.loss} against {files.get(each.value, 'zero')}"
        for each in inputs.objectives()
    )
    return " + ".join(terms) + ("" if inputs.feeds.goals else ", as no target is chosen")
