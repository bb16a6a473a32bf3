"""The backward and update graph, as a second graph beside the forward one. No Qt.

What a gradient node reads from the forward pass is a row of it: as edges, those would tie every layer to every other.
"""

from dataclasses import replace

from netloupe.engine import ExtendedGraph, Key
from netloupe.gui.graph.display import MOST_ROWS, Box, Display, Link


def with_backward(forward: Display, extended: ExtendedGraph) -> Display:
    boxes, links, box_of_node = list(forward.boxes), list(forward.links), dict(forward.box_of_node)
    sources: dict[str, int] = {}
    for node in extended.graph.nodes:
        if node.name in forward.box_of_node:
            continue
        box_of_node[node.name] = number = len(boxes)
        links += [Link(sources[name], number, name) for name in node.reads if name in sources]
        rows = tuple(name for name in node.reads if name not in sources and extended.keys[name].kind != "count")
        sources |= dict.fromkeys(node.outputs, number)
        if any(extended.keys[name].kind == "updated" for name in node.outputs):
            rows = (*(name for name in rows if extended.keys[name].kind != "gradient"), *node.outputs)
            labels = tuple(_role(extended.keys[name]) for name in rows)
            boxes.append(Box("node", node.op, "", node, "update", rows=rows, labels=labels))
        else:
            hidden = max(0, len(rows) - MOST_ROWS)
            boxes.append(Box("node", node.op, "", node, "gradient", rows=rows[:MOST_ROWS], more_rows=hidden))
    return replace(forward, boxes=tuple(boxes), links=tuple(links), box_of_node=box_of_node)


def _role(key: Key) -> str:
    return f"{'source' if key.kind in ('value', 'saved') else 'destination'} {key.part or 'weight'}"
