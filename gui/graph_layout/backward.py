"""The backward and update graph, as a second graph beside the forward one. No Qt.

What a gradient node reads from the forward pass is a row of it: as edges, those would tie every layer to every other.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from netloupe.engine import Key, Node, Run, extended_graph
from netloupe.engine.model.outline import Group, Outline
from netloupe.engine.model.repeats import Repeats, repeats_of
from netloupe.engine.model.scopes import Scope
from netloupe.engine.running.extended import ExtendedGraph
from netloupe.gui.graph_layout.display import Box, Detail, Display, node_box


@dataclass(frozen=True)
class Backward:
    extended: ExtendedGraph
    outline: Outline
    repeats: Repeats
    steps: Mapping[int, str]
    """The names of the added nodes, by step number."""

    @classmethod
    def of(cls, run: Run, forward: Outline) -> "Backward":
        planned, extended = run.steps, extended_graph(run)
        origins = {name: step.node.name for name, step in zip(extended.steps, planned, strict=False) if step.node}
        outline = _outline(forward, extended, origins)
        repeats = repeats_of(outline, extended.graph, run.model.tensors)
        return cls(extended, outline, repeats, {extended.steps[node.name]: node.name for node in outline.nodes})


def _outline(forward: Outline, extended: ExtendedGraph, origins: dict[str, str]) -> Outline:
    """A gradient node is grouped as its node of `origins` is. An update follows the node that makes its gradient."""
    own = {node.name for node in forward.nodes}
    added = [node for node in extended.graph.nodes if node.name not in own]
    places, scopes = {node.name: number for number, node in enumerate(added)}, dict[str, Scope]()
    for node in added:
        group = forward.group_of.get(origins.get(node.name, ""))
        scopes[node.name] = group.path if group else ()
        makers = [extended.graph.producers[name].name for name in node.reads if name in extended.graph.producers]
        if _updates(node, extended) and (makers := [name for name in makers if name in places]):
            last = max(makers, key=places.__getitem__)
            places[node.name], scopes[node.name] = places[last], scopes[last]
    outline = Outline(sorted(added, key=lambda node: places[node.name]), scopes, {})
    for group in outline.groups:
        group.title = f"∂ {group.title}"
    return outline


def add_backward(display: Display, backward: Backward, detail: Detail) -> None:
    extended = backward.extended

    def describe(node: Node, reads: list[str], frame: Group | None) -> Box:
        rows = [name for name in reads if extended.keys[name].kind != "count"]
        if not _updates(node, extended):
            return node_box(extended.graph, node, rows, frame)._replace(kind="gradient")
        rows = [*(name for name in rows if extended.keys[name].kind != "gradient"), *node.outputs]
        labels = tuple(_role(extended.keys[name]) for name in rows)
        return Box("node", node.op, "", node, "update", node.name, tuple(rows), labels, frame=frame)

    first = len(display.boxes)
    display.add(backward.outline, backward.repeats, detail, {}, describe)
    display.boxes[first:] = [box._replace(kind="gradient") if box.group else box for box in display.boxes[first:]]


def _updates(node: Node, extended: ExtendedGraph) -> bool:
    return any(extended.keys[name].kind == "updated" for name in node.outputs)


def _role(key: Key) -> str:
    return f"{'source' if key.kind in ('value', 'saved') else 'destination'} {key.part or 'weight'}"
