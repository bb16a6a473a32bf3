"""Where the selection and the run's cursor are in the scene."""

from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter
from typing import TypeVar

from netloupe.engine import Graph, Phase
from netloupe.engine.debugging.session import DebugSession
from netloupe.engine.model.repeats import Stack
from netloupe.engine.running.steps import Step
from netloupe.gui.graph_layout.display import Display
from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.state.selection import node_of
from netloupe.gui.state.workspace import Workspace

Mark = TypeVar("Mark")


def marked(workspace: Workspace, display: Display, marks: Marks) -> Marks:
    """`marks`, with all that takes no time to find out."""
    diagram, model, session = workspace.diagram, workspace.document.model, workspace.debugger.session
    assert model
    run, key = diagram.run, workspace.selection.key
    step = run.next_step if run else None
    next_box, label = _next(workspace, step, display) if step else (None, "")
    added = diagram.added_steps.get(run.cursor) if run and step else None
    if step and added:
        next_box = display.box_of_node[added]
        label = f"next: {step.phase} {step.op}" if display.boxes[next_box].group else "next"
    node = node_of(step, diagram.graph) if step and diagram.graph else None
    next_block = display.block_of_node.get(added or (node.name if node else ""))
    if step and next_block and label != "inside":
        label = f"{label} in {'.'.join(next_block.path[-2:])}"
    # Where several share a box, an enabled one counts.
    breakpoints = dict(sorted(workspace.debugger.breakpoints.nodes.items(), key=itemgetter(1)))
    blocks, is_whole = display.block_of_node, isinstance(workspace.selection.group, Stack)
    has_own_row = key and diagram.extended and key.kind in ("saved", "next", "updated", "target")
    return replace(
        marks,
        types=diagram.types,
        edited=set(model.edited),
        missing=set(model.missing_weights),
        altered=_by_box(_altered(session, diagram.graph), display) if session and diagram.graph else {},
        breakpoints=_by_box(breakpoints, display),
        selected_box=_selected_box(workspace, display),
        also_selected=_by_box({node.name: True for node in workspace.selection.others}, display),
        selected_group=workspace.selection.group,
        selected_value=str(key) if has_own_row else key.name if key else None,
        next_box=next_box,
        next_row=step.name if step and step.phase is Phase.UPDATE and not diagram.extended else None,
        next_label=label,
        next_block=next_block,
        selected_block=None if is_whole else blocks.get(selected_name(workspace) or ""),
        block_breakpoints={blocks[name]: enabled for name, enabled in breakpoints.items() if name in blocks},
    )


def selected_name(workspace: Workspace) -> str | None:
    """Of the node that stands for the selection. In the backward graph, that is the one which makes the gradient."""
    selection, run, added = workspace.selection, workspace.debugger.run, workspace.diagram.added_steps
    # A click on an added node selects it, though a later one may make the array that it shows.
    if added and run and (key := selection.key) and (workspace.selected_node or not selection.node):
        number = run.step_of(key._replace(kind="next") if key.kind == "saved" else key)
        if number is not None and number in added and not selection.group:
            return added[number]
    return selection.node.name if selection.node else None


def _altered(session: DebugSession, graph: Graph) -> dict[str, str]:
    values = {each.value: "overridden" for each in session.alterations.overrides}
    values |= dict.fromkeys(session.supplied, "supplied")
    producers = {**graph.producers, **graph.owners} if values else {}
    by_node = {producers[name].name: word for name, word in values.items() if name in producers}
    return {**session.alterations.precision.nodes, **by_node}


def _by_box(by_node: Mapping[str, Mark], display: Display) -> dict[int, Mark]:
    return {display.box_of_node[name]: mark for name, mark in by_node.items() if name in display.box_of_node}


def _selected_box(workspace: Workspace, display: Display) -> int | None:
    selection = workspace.selection
    if selection.group in display.frames:
        return None
    if name := selected_name(workspace):
        return display.box_of_node.get(name)
    return display.box_of_input.get(selection.key.name) if selection.key else None


def _next(workspace: Workspace, step: Step, display: Display) -> tuple[int | None, str]:
    graph = workspace.diagram.graph
    if not (graph and (node := node_of(step, graph))):
        return next((display.box_of_output.get(key.name) for key in step.reads), None), "next: loss"
    box = display.box_of_node[node.name]
    if any(each.inner and each.graph is graph for each in workspace.debugger.stack):
        return box, "inside"
    if step.phase is not Phase.FORWARD:
        return box, f"next: {step.phase}"
    return box, "next" if display.boxes[box].node is node else f"next: {node.op}"
