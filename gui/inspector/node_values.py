"""The inspector's choice among the selected node's outputs and inner values."""

from PySide6.QtWidgets import QComboBox

from netloupe.engine import Node
from netloupe.engine.operators.registry import traits_of
from netloupe.gui.state.workspace import Workspace


def inner_title(node: Node, name: str) -> str:
    return name.removeprefix(f"{node.name}/")


class NodeValues(QComboBox):
    """Hidden for a node that has no inner values."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._node: Node | None = None
        self.setAccessibleName("Which of the node's values to show")
        self.setToolTip("The node's result, or a value that it computes on the way")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(14)
        self.setMaxVisibleItems(20)
        self.setPlaceholderText("Inner values")
        self.activated.connect(lambda place: workspace.select_value(self.itemData(place), self._node))
        workspace.selection.changed.connect(self._refresh)
        self.hide()

    def go_inside(self) -> None:
        """To probabilities, such as an attention's weights, or else to the last value before the result."""
        if (node := self._node) and node.inner_values:
            likely = {name for each in node.lowering if traits_of(each).activation for name in each.outputs}
            self._workspace.select_value(
                next(filter(likely.__contains__, node.inner_values), node.inner_values[-1]), node
            )
            self.setFocus()

    def _refresh(self) -> None:
        selection = self._workspace.selection
        node = selection.node if selection.node and not selection.group and selection.node.inner_values else None
        if node is not self._node:
            self._node = node
            self.clear()
            if node:
                self._fill(node)
        self.setCurrentIndex(self.findData(selection.key.name) if selection.key else -1)
        self.setVisible(node is not None)

    def _fill(self, node: Node) -> None:
        for name in node.inner_values:
            self.addItem(inner_title(node, name), name)
        self.insertSeparator(self.count())
        outputs = list(filter(None, node.outputs))
        for name in outputs:
            self.addItem("output" if name == outputs[0] else f"output {node.outputs.index(name)}", name)
