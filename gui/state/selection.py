"""The one selection that all panels share."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Graph, Key, Node, Phase
from netloupe.engine.model.outline import Group
from netloupe.engine.model.search import related
from netloupe.engine.running.steps import Step


class Selection(QObject):
    """An array, and the node that it is seen from. Either may be absent."""

    changed = Signal()
    pointed = Signal(object, object)
    """The selected key, and an element of it or the name of a landmark."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.key: Key | None = None
        self.node: Node | None = None
        self.group: Group | None = None
        """If a whole group is selected, `node` is its last."""
        self.others: tuple[Node, ...] = ()
        """If several nodes are selected, all of them."""
        self.shows_difference = False
        self.shows_scan = False
        """Whether the whole scan that is being segmented shows, in place of any array of the model."""
        self.in_passing = False
        """Whether the node came with a step or a group, and so is no reason to unfold the groups that hide it."""

    @property
    def shows_gradient(self) -> bool:
        return self.key is not None and self.key.kind in ("gradient", "partial")

    @property
    def nodes(self) -> Sequence[Node]:
        """The selected nodes, or those of the selected group."""
        return self.others or (self.group.nodes if self.group else [self.node] if self.node else [])

    def set(self, key: Key | None, node: Node | None, *, in_passing: bool = False, group: Group | None = None) -> None:
        changed = (key, node, group) != (self.key, self.node, self.group) or self.in_passing > in_passing
        changed, self.others = changed or bool(self.others), ()
        changed, self.shows_scan = changed or self.shows_scan, False
        self.key, self.node, self.group, self.in_passing = key, node, group, in_passing
        self.shows_difference &= key is not None and key == Key(key.name)
        if changed:
            self.changed.emit()

    def extend(self, graph: Graph, nodes: Sequence[Node], *, all_the_way: bool) -> None:
        """Add these, or take them out if they are in. Or else add all on the paths between them and the others."""
        chosen, new = {*self.nodes} & {*graph.nodes}, {*nodes}
        chosen = chosen - new if new < chosen and not all_the_way else chosen | new
        if all_the_way:
            after, before = (related(graph, list(chosen), downstream=way) for way in (True, False))
            chosen.update(graph.by_name[name] for name in {*after} & {*before})
        if ordered := tuple(node for node in graph.nodes if node in chosen):
            self.node, self.group, self.in_passing = nodes[-1] if nodes[-1] in chosen else ordered[-1], None, True
            self.key = next((self._key(name) for name in self.node.outputs if name), None)
            self.others = ordered if len(ordered) > 1 else ()
            self.changed.emit()

    def follow_graph(self, old: Graph, graph: Graph) -> None:
        """After an edit: a node that is new, or else the same as before, or else what has taken its place."""
        names, was = graph.names_from(old), self.node
        name = names.get(self.key.name, self.key.name) if self.key else ""
        node = graph.all_nodes.get(was.name) if was else None
        if new := graph.by_name.keys() - old.by_name.keys():
            node = next(each for each in reversed(graph.nodes) if each.name in new)
            name = next(filter(None, node.outputs), name)
        elif not graph.home_of(name) or (was and not node):
            near = (*(node.outputs if node else ()), *(was.inputs if was else ()), name, *graph.inputs)
            name = next((each for each in near if each in graph.values), "")
            node = node or seen_from(name, graph)
        self.set(self._key(name) if name else None, node, in_passing=True)

    def show_scan(self) -> None:
        if not self.shows_scan:
            self.key, self.node, self.group, self.shows_difference, self.shows_scan = None, None, None, False, True
            self.others = ()
            self.changed.emit()

    def widen_to(self, group: Group) -> None:
        self.set(self.key, self.node, in_passing=True, group=group)

    def select_node(self, node: Node) -> None:
        self.set(next((self._key(name) for name in node.outputs if name), None), node)

    def select_value(self, name: str, graph: Graph | None, node: Node | None = None) -> None:
        node = node or seen_from(name, graph)
        same = self.key is not None and (name, node) == (self.key.name, self.node)
        self.set(self._key(name), node, in_passing=same and self.in_passing, group=self.group if same else None)

    def select_step(self, step: Step, graph: Graph) -> None:
        """Show the most telling of what a step computed. For the loss, that is its gradient."""
        key = step.results[-1 if step.phase is Phase.LOSS else 0] if step.results else None
        self.set(key, node_of(step, graph), in_passing=True)

    def show_gradient(self, gradient: bool) -> None:
        if self.key:
            key = Key(self.key.name, "gradient" if gradient else "value")
            self.set(key, self.node, in_passing=True, group=self.group)

    def show_difference(self, shown: bool) -> None:
        """Of values and weights only, so it takes the place of the gradient."""
        if shown != self.shows_difference:
            self.shows_difference = shown
            self.key = Key(self.key.name) if self.key and shown else self.key
            self.changed.emit()

    def point_at(self, key: Key, node: Node | None, element: tuple[int, ...] | str | None = None) -> None:
        self.set(key, node)
        if element is not None:
            self.pointed.emit(key, element)

    def show_saved(self, part: str) -> None:
        """One of the minimizer's tensors for the selected weight."""
        if self.key:
            self.set(Key(self.key.name, "saved", part), self.node)

    def _key(self, name: str) -> Key:
        return Key(name, "gradient" if self.shows_gradient else "value")


def seen_from(name: str, graph: Graph | None) -> Node | None:
    """A value is seen from the node that makes it, and a weight from the first that reads it."""
    if graph is None or name in graph.inputs:
        return None
    if name not in graph.values:
        return graph.owners.get(name)
    return graph.producers.get(name) or next(iter(graph.consumers.get(name, ())), None)


def node_of(step: Step, graph: Graph) -> Node | None:
    """Where in the graph a step happens: an update at the node that reads its weight, the loss at no node."""
    if step.phase is Phase.UPDATE:
        return next(iter(graph.consumers.get(step.name, ())), None)
    return step.node
