"""The one selection that all panels share."""

from PySide6.QtCore import QObject, Signal

from netloupe.engine import Graph, Key, Node, Phase, Step


class Selection(QObject):
    """An array, and the node that it is seen from. Either may be absent."""

    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.key: Key | None = None
        self.node: Node | None = None

    @property
    def shows_gradient(self) -> bool:
        return self.key is not None and self.key.kind in ("gradient", "partial")

    def set(self, key: Key | None, node: Node | None) -> None:
        if (key, node) != (self.key, self.node):
            self.key, self.node = key, node
            self.changed.emit()

    def select_node(self, node: Node) -> None:
        self.set(next((self._key(name) for name in node.outputs if name), None), node)

    def select_value(self, name: str, graph: Graph | None, node: Node | None = None) -> None:
        """By default a value is seen from the node that makes it, and a weight from the first that reads it."""
        node = node or (graph.producers.get(name) if graph else None)
        if graph and node is None and name not in graph.inputs:
            node = next(iter(graph.consumers.get(name, ())), None)
        self.set(self._key(name), node)

    def select_step(self, step: Step, graph: Graph) -> None:
        """Show the most telling of what a step computed. For the loss, that is its gradient."""
        key = step.results[-1 if step.phase is Phase.LOSS else 0] if step.results else None
        self.set(key, node_of(step, graph))

    def show_gradient(self, gradient: bool) -> None:
        if self.key:
            self.set(Key(self.key.name, "gradient" if gradient else "value"), self.node)

    def show_saved(self, part: str) -> None:
        """One of the minimizer's tensors for the selected weight."""
        if self.key:
            self.set(Key(self.key.name, "saved", part), self.node)

    def _key(self, name: str) -> Key:
        return Key(name, "gradient" if self.shows_gradient else "value")


def node_of(step: Step, graph: Graph) -> Node | None:
    """Where in the graph a step happens: an update at the node that reads its weight, the loss at no node."""
    if step.phase is Phase.UPDATE:
        return next(iter(graph.consumers.get(step.name, ())), None)
    return step.node
