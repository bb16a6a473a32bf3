"""What the edits between two revisions of one graph come to, node by node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.surgery.calls import value_text
from netloupe.engine.surgery.rewiring import is_typed

How = Literal["inserted", "removed", "replaced", "edited", "rewired", "renamed", "resized", "added", "dropped"]


@dataclass(frozen=True)
class GraphChange:
    subject: Literal["node", "input", "output"]
    name: str
    how: How
    what: str
    """As in "has alpha 0.2, and had 0.1"."""


def graph_changes(old: Graph, new: Graph) -> list[GraphChange]:
    if old is new:
        return []
    names, found = new.names_from(old), list[GraphChange]()
    for node in new.nodes:
        if (was := old.by_name.get(node.name)) is node or (not was and is_typed(new, next(iter(node.outputs), ""))):
            continue
        if parts := list(changes_of(was, node, names)):
            found.append(GraphChange("node", node.name, parts[0][0], "; ".join(what for _, what in parts)))
    gone = (node for node in old.nodes if node.name not in new.by_name)
    found += [GraphChange("node", node.name, "removed", f"({node.op}) was removed") for node in gone]
    return [*found, *_ends(old, new, names)]


def changes_of(was: Node | None, node: Node, names: Mapping[str, str]) -> Iterator[tuple[How, str]]:
    """`names` has the new name of each value that was renamed."""
    if was is None:
        yield "inserted", f"is a new {node.op}"
        return
    if (was.op, was.domain) != (node.op, node.domain):
        yield "replaced", f"is {node.op}, and was {was.op}"
        return
    for name in {**was.attributes, **node.attributes}:
        ours, theirs = node.attributes.get(name), was.attributes.get(name)
        if ours is not theirs and not np.array_equal(np.asarray(ours, object), np.asarray(theirs, object)):
            yield "edited", f"has {name} {value_text(ours) or 'unset':.60}, and had {value_text(theirs) or 'none':.60}"
    before = [names.get(name, name) for name in was.reads]
    if [names.get(name, name) for name in was.inputs] != list(node.inputs) or before != list(node.reads):
        now = [name for name in node.reads if name not in before]
        lost = [name for name in before if name not in node.reads]
        what = f"{_listed(now)} in place of {_listed(lost)}" if now or lost else "its inputs in another order"
        yield "rewired", f"reads {what}"
    for old, new in zip(was.outputs, node.outputs, strict=False):
        if old != new:
            yield "renamed", f"gives '{new}', which was '{old}'"


def _ends(old: Graph, new: Graph, names: Mapping[str, str]) -> Iterator[GraphChange]:
    for name in old.inputs:
        if (now := names.get(name, name)) not in new.inputs:
            yield GraphChange("input", name, "dropped", "was dropped")
        elif new.types.get(now) != old.types.get(name):
            yield GraphChange("input", now, "resized", f"is {new.types.get(now)}, and was {old.types.get(name)}")
        elif now != name:
            yield GraphChange("input", now, "renamed", f"was called '{name}'")
    fed, were = ({names.get(name, name): name for name in ends} for ends in (old.inputs, old.outputs))
    yield from (GraphChange("input", name, "added", "was added") for name in new.inputs if name not in fed)
    for name, value in new.outputs.items():
        if name not in were:
            yield GraphChange("output", name, "added", "was added")
        elif names.get(before := old.outputs[were[name]], before) != value:
            yield GraphChange("output", name, "rewired", f"is '{value}', and was '{before}'")
        elif were[name] != name:
            yield GraphChange("output", name, "renamed", f"was called '{were[name]}'")
    yield from (
        GraphChange("output", was, "dropped", "was dropped") for name, was in were.items() if name not in new.outputs
    )


def _listed(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "nothing"
