"""What is displayed of a graph: boxes and links. A box may stand for several nodes. No Qt, and no positions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from netloupe.engine import Graph, Node
from netloupe.gui.graph.kinds import key_attributes, kind_of

MOST_ROWS = 6


@dataclass(frozen=True)
class Box:
    role: Literal["input", "node", "output"]
    title: str
    value: str = ""
    """The value that an input or output is."""
    node: Node | None = None
    kind: str = "other"
    attributes: str = ""
    rows: tuple[str, ...] = ()
    """The weights that it reads, and the values that are computed from weights alone."""
    more_rows: int = 0
    labels: tuple[str, ...] = ()
    """What the rows say, if not their names."""


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    value: str


@dataclass(frozen=True)
class Display:
    """Boxes are known by their number, and every link leads to a higher one."""

    boxes: tuple[Box, ...]
    links: tuple[Link, ...]
    box_of_node: Mapping[str, int]
    """For every node, its own box or the one that it is tucked into."""
    box_of_input: Mapping[str, int]
    box_of_output: Mapping[str, int]


def display_of(graph: Graph, *, expand: bool = False) -> Display:
    """Unless `expand` is set, nodes that do not depend on an input are tucked into the nodes that they feed."""
    tucked = {} if expand else {node.name: node for node in _constant_nodes(graph)}
    boxes = [Box("input", name, name) for name in graph.inputs]
    box_of_input = {name: number for number, name in enumerate(graph.inputs)}
    sources, box_of_node, box_of_output, links = dict(box_of_input), {}, {}, []

    for node in graph.nodes:
        if node.name not in tucked:
            box_of_node[node.name] = number = len(boxes)
            rows = tuple(name for name in node.reads if name not in sources)
            links += [Link(sources[name], number, name) for name in node.reads if name in sources]
            sources |= dict.fromkeys(node.outputs, number)
            hidden = max(0, len(rows) - MOST_ROWS)
            boxes.append(Box("node", node.op, "", node, kind_of(node), key_attributes(node), rows[:MOST_ROWS], hidden))
    for node in reversed(tucked.values()):
        readers = (reader for name in node.outputs for reader in graph.consumers.get(name, ()))
        box_of_node[node.name] = min(box_of_node[reader.name] for reader in readers)
    for title, value in graph.outputs.items():
        box_of_output[value] = len(boxes)
        if value in sources:
            links.append(Link(sources[value], len(boxes), value))
        boxes.append(Box("output", title, value))
    return Display(tuple(boxes), tuple(links), box_of_node, box_of_input, box_of_output)


def _constant_nodes(graph: Graph) -> Iterator[Node]:
    constants, outputs = set(graph.weights) - {*graph.inputs, *graph.producers}, set(graph.outputs.values())
    for node in graph.nodes:
        feeds_a_node = any(name in graph.consumers for name in node.outputs)
        if feeds_a_node and not node.problem and constants.issuperset(node.reads) and outputs.isdisjoint(node.outputs):
            constants.update(node.outputs)
            yield node
