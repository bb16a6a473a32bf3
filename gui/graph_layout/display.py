"""What is displayed of a graph: boxes, frames and links. A box may stand for several nodes. No Qt, and no positions."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from netloupe.engine import Graph, Node
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.outline import Group, Outline
from netloupe.engine.model.repeats import Repeats, Stack
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.surgery.calls import value_text
from netloupe.engine.surgery.rewiring import is_typed
from netloupe.engine.wording import counted
from netloupe.gui.graph_layout.kinds import KINDS, key_attributes, kind_of
from netloupe.gui.widgets.wording import joined

MOST_ROWS = 6
REARRANGING = {"Transpose": " (transposed)", **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze"), " (reshaped)")}
FAN_OUT, FAR, TOO_FAR = 4, 6, 1000
"""A link is a stub if its value has more than FAN_OUT readers that are FAR boxes on, or if it is TOO_FAR."""


class Box(NamedTuple):
    role: Literal["input", "node", "group", "output"]
    title: str
    value: str = ""
    """The value that an input or output is."""
    node: Node | None = None
    kind: str = "other"
    subtitle: str = ""
    rows: tuple[str, ...] = ()
    """The weights that it reads, and the values of the nodes that are tucked into it."""
    labels: tuple[str, ...] = ()
    """What the rows say."""
    more_rows: int = 0
    group: Group | None = None
    """The folded group that it is."""
    frame: Group | None = None
    """The open group that it lies in."""
    problems: int = 0
    """How many of its nodes cannot run."""

    @property
    def nodes(self) -> Sequence[Node]:
        return self.group.nodes if self.group else [self.node] if self.node else []

    @property
    def blocks(self) -> Sequence[Group]:
        """Of a stack."""
        return self.group.blocks if isinstance(self.group, Stack) else ()

    @property
    def identity(self) -> tuple[str, object]:
        """What it is known by from one edit of the graph to the next."""
        return self.role, self.node.name if self.node else self.group.path if self.group else self.title


class Link(NamedTuple):
    source: int
    target: int
    value: str


@dataclass(frozen=True)
class Detail:
    """How much of a graph to show."""

    folded: Collection[Group] = frozenset()
    constants: bool = False
    shape_arithmetic: bool = False
    stacked: bool = False
    """Whether identical blocks that are folded share a box."""


@dataclass
class Display:
    """Boxes are known by their number, and every link leads to a higher one."""

    boxes: list[Box] = field(default_factory=list)
    frames: list[Group] = field(default_factory=list)
    """The open groups, each before those inside it."""
    links: list[Link] = field(default_factory=list)
    """In the order of their targets."""
    box_of_node: dict[str, int] = field(default_factory=dict)
    """For every node, its own box, its folded group's, or the one that it is tucked into."""
    box_of_input: dict[str, int] = field(default_factory=dict)
    box_of_output: dict[str, int] = field(default_factory=dict)
    block_of_node: dict[str, Group] = field(default_factory=dict)
    """For a node in a stack, its block, or else the block after it."""
    identical: dict[Group, tuple[int, int]] = field(default_factory=dict)
    """For a block that has identical ones, which of how many it is."""

    def add(
        self, outline: Outline, repeats: Repeats, detail: Detail, sources: dict[str, int], describe: "Describer"
    ) -> None:
        """`sources` gives the box of each value that travels by links, and gains the new ones."""
        holders: dict[Group | None, Group | None] = {None: None}
        for group in outline.groups:
            holders[group] = holders[group.parent] or (group if group in detail.folded else None)
        self.frames += [group for group in outline.groups if not holders[group]]
        self.identical |= repeats.places
        stacks = (
            [stack for stack in repeats.stacks(detail.folded) if not holders[stack.parent]] if detail.stacked else []
        )
        stacked, tucked = {node: stack for stack in stacks for node in stack.nodes}, []
        for block in (block for stack in stacks for block in stack.blocks):
            self.block_of_node |= {
                node.name: block for node in (*repeats.between.get(block, ()), *block.nodes) if node in stacked
            }
        for node in cancellable(outline.nodes):
            shown = detail.constants if node.name in outline.constants else detail.shape_arithmetic
            if node.name in outline.hosts and not shown:
                tucked.append(node.name)
                continue
            frame = outline.group_of.get(node.name)
            if not (holder := stacked.get(node) or holders[frame]):
                self.boxes.append(describe(node, [name for name in node.reads if name not in sources], frame))
            elif not self.boxes or self.boxes[-1].group is not holder:
                self.boxes.append(_group_box(holder, outline))
            self.box_of_node[node.name] = number = len(self.boxes) - 1
            for name in node.reads:
                if (source := sources.get(name, number)) < number:
                    self.links.append(Link(source, number, name))
            for name in node.outputs:
                sources[name] = number
        self.box_of_node |= {name: self.box_of_node[outline.hosts[name].name] for name in tucked}

    def edges_and_stubs(self) -> tuple[list[Link], list[Link]]:
        """One edge for each pair of boxes. What fans out far, such as an attention mask, would only be a tangle."""
        links, readers = list(dict.fromkeys(self.links)), defaultdict[str, list[int]](list)
        counts = Counter(link.value for link in links)
        for _, target, value in links:
            if counts[value] > FAN_OUT:
                readers[value].append(target)
        fanning = {value for value, boxes in readers.items() if sum(box - boxes[0] > FAR for box in boxes) > FAN_OUT}
        edges, stubs = dict[tuple[int, int], Link](), []
        for link in links:
            source, target, value = link
            if target - source > TOO_FAR or (value in fanning and target > readers[value][0]):
                stubs.append(link)
            else:
                edges.setdefault((source, target), link)
        return list(edges.values()), stubs


Describer = Callable[[Node, list[str], Group | None], Box]
"""Makes the box of a node, given what it reads by other ways than links, and its frame."""


def display_of(
    graph: Graph, outline: Outline, detail: Detail, before: Display | None = None, repeats: Repeats | None = None
) -> Display:
    """The nodes that an edit has left alone keep the boxes that they had `before`."""
    known = {box.node: box for box in before.boxes if box.node} if before else {}

    def describe(node: Node, rows: list[str], frame: Group | None) -> Box:
        box = known.get(node)
        if box and list(box.rows) == rows and (box.frame and box.frame.path) == (frame and frame.path):
            return box._replace(frame=frame)
        return node_box(graph, node, rows, frame)

    display = Display([Box("input", name, name) for name in graph.inputs])
    display.box_of_input = {name: number for number, name in enumerate(graph.inputs)}
    display.add(outline, repeats or Repeats(), detail, sources := dict(display.box_of_input), describe)
    for title, value in graph.outputs.items():
        display.box_of_output[value] = len(display.boxes)
        if value in sources:
            display.links.append(Link(sources[value], len(display.boxes), value))
        display.boxes.append(Box("output", title, value))
    return display


def node_box(graph: Graph, node: Node, rows: list[str], frame: Group | None) -> Box:
    if node.subgraphs:  # It reads every constant of its bodies, and those would crowd out the weights.
        rows = sorted(rows, key=lambda name: name not in graph.weights or name in graph.fixed)
    shown, subtitle = tuple(rows[:MOST_ROWS]), joined(_name_within(node, frame), key_attributes(node))
    labels, more = tuple(node.roles.get(name) or _row_label(graph, name) for name in shown), len(rows) - len(shown)
    labels = tuple(name if labels.count(label) > 1 else label for name, label in zip(shown, labels, strict=True))
    return Box(
        "node", node.op, "", node, kind_of(node), subtitle, shown, labels, more, None, frame, bool(obstacle(node))
    )


def short_name(value: str) -> str:
    """The end of a long name, which is what tells it from its neighbours."""
    return ".".join(value.rpartition("/")[2].removesuffix("_output_0").split(".")[-2:]) or value


def _row_label(graph: Graph, value: str) -> str:
    """A weight that is only transposed or the like on its way is still known by its own name."""
    maker = graph.producers.get(value)
    if maker and is_typed(graph, value) and np.size(number := maker.attributes.get("value", ())) == 1:
        return f"{short_name(value)} = {value_text(np.asarray(number).item())}"
    if maker and maker.reads and maker.op in REARRANGING and (source := maker.reads[0]) not in graph.producers:
        return short_name(source) + REARRANGING[maker.op]
    return short_name(value)


def _name_within(node: Node, frame: Group | None) -> str:
    """Without what the frames around it say already."""
    if not (frame and node.scope[: len(frame.path)] == frame.path):
        return node.name
    inner, leaf = node.scope[len(frame.path) :], re.split("[/.]", node.name)[-1]
    generated = leaf == node.op or (inner and leaf.startswith((node.op, "node_")))
    return ".".join(inner if generated else (*inner, leaf))


def _group_box(group: Group, outline: Outline) -> Box:
    """It takes the colour of its weightiest kind, and names the operators of that kind."""
    samples = {node.op: node for node in group.nodes if node.name not in outline.hosts}
    kinds = {op: kind_of(node) for op, node in samples.items()}
    kind = next((kind for kind in KINDS if kind in kinds.values()), "other")
    subtitle = joined(counted(len(group.nodes), "node"), ", ".join(op for op in kinds if kinds[op] == kind))
    problems = sum(bool(obstacle(node)) for node in group.nodes)
    return Box("group", group.title, "", None, kind, subtitle, group=group, frame=group.parent, problems=problems)
