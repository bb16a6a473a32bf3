"""The dialogs that edit the graph. Each stays open, with the reason, if its edit is refused."""

from collections.abc import Mapping, Sequence

from PySide6.QtWidgets import QLayout, QWidget

from netloupe.engine import EditError, Graph, NetloupeError, Node
from netloupe.engine.arrays import shape_text
from netloupe.engine.editing import InsertNode, Reconnect, RenameValue, ReplaceOperator, SetAttribute, SetDim
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.surgery.applying import Surgery
from netloupe.engine.surgery.attributes import attributes_on_offer
from netloupe.engine.surgery.calls import parse_value, value_text
from netloupe.engine.surgery.making import operators_on_offer, signature
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.editing.names import name_field, values_of
from netloupe.gui.state.requests import operate
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, Paragraph, choice, column, field, form, row

WIDTH = 560
EXAMPLES = 'Such as Relu, LeakyRelu(alpha=0.1), Mul(0.5), Clip(min=0, max=6) or Add("another value").'


class SurgeryDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, title: str, verb: str) -> None:
        super().__init__(parent, title, verb)
        self._workspace, self.hint = workspace, Paragraph(role="muted")
        self._is_open = True
        self.finished.connect(self._close)

    def edits(self) -> Sequence[Surgery]:
        raise NotImplementedError

    def _arrange(self, fields: Mapping[str, QWidget | QLayout], focus: QWidget, hint: str) -> None:
        self.hint.setText(hint)
        parts = form(fields), self.hint, self.problem, None, row(None, *self.buttons)
        self.setLayout(column(*parts, margins=(20, 16, 20, 14), spacing=10))
        self.setMinimumWidth(WIDTH)
        focus.setFocus()

    def _apply(self) -> None:
        if not (edits := self.edits()):
            self.accept()
            return
        self.use.setEnabled(False)
        operate(self._workspace, edits, lambda: self.accept() if self._is_open else None, self._failed)

    def _failed(self, error: BaseException) -> None:
        if self._is_open and isinstance(error, NetloupeError):
            self._refuse(error)
            self.adjustSize()
        else:
            self._workspace.workers.failed.emit(error)
        if self._is_open:
            self.use.setEnabled(True)

    def _close(self) -> None:
        self._is_open = False


class OperatorDialog(SurgeryDialog):
    """Its hint follows the operator that is typed."""

    def __init__(self, parent: QWidget, workspace: Workspace, graph: Graph, title: str, verb: str) -> None:
        super().__init__(parent, workspace, title, verb)
        self.operator = name_field("Operator", operators_on_offer(graph))
        self.operator.textChanged.connect(
            lambda text: self.hint.setText(signature(graph, text.partition("(")[0].strip()) or EXAMPLES)
        )


class InsertDialog(OperatorDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, graph: Graph, value: str, node: Node | None) -> None:
        super().__init__(parent, workspace, graph, "Insert a node", "Insert")
        edges = {(value, ""): f"after {node.name if node and node.outputs[:1] == (value,) else value}"}
        readers = graph.consumers.get(value, ())
        if len(readers) + (value in graph.outputs.values()) > 1:
            edges |= {(value, each.name): f"only on the way to {each.name}" for each in readers}
        edges |= {(name, node.name): f"before it, on {name}" for name in node.inputs if name} if node else {}
        self._edges, self.edge = list(edges), choice("Where", dict(enumerate(edges.values())))
        self._arrange({"Where": self.edge, "Operator": self.operator}, self.operator, EXAMPLES)

    def edits(self) -> Sequence[Surgery]:
        value, reader = self._edges[self.edge.currentIndex()]
        return [InsertNode(value, self.operator.text().strip(), reader)]


class ReplaceDialog(OperatorDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, graph: Graph, node: Node) -> None:
        super().__init__(parent, workspace, graph, "Replace the operator", "Replace")
        self._node = node
        self._arrange({"Node": Line(f"{node.name} ({node.op})"), "Operator": self.operator}, self.operator, EXAMPLES)

    def edits(self) -> Sequence[Surgery]:
        return [ReplaceOperator(self._node.name, self.operator.text().strip())]


class AttributesDialog(SurgeryDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, graph: Graph, node: Node, first: str = "") -> None:
        super().__init__(parent, workspace, "Change the attributes", "Change")
        self._node, self._texts = (
            node,
            {name: value_text(each) for name, each in attributes_on_offer(graph, node).items()},
        )
        self.fields = {name: field(name, "its default", text=text, mono=True) for name, text in self._texts.items()}
        focus = self.fields.get(first) or next(iter(self.fields.values()), None)
        hint = (
            "A list is written [2, 2]. An empty field stands for the default."
            if focus
            else "It has none that can be changed."
        )
        self._arrange({"Node": Line(f"{node.name} ({node.op})"), **self.fields}, focus or self.use, hint)
        if focus:
            focus.selectAll()

    def edits(self) -> Sequence[Surgery]:
        typed = {name: each.text() for name, each in self.fields.items() if each.text().strip() != self._texts[name]}
        return [SetAttribute(self._node.name, name, parse_value(text)) for name, text in typed.items()]


class ReconnectDialog(SurgeryDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, graph: Graph, node: Node) -> None:
        super().__init__(parent, workspace, "Reconnect the inputs", "Reconnect")
        self._node, values = node, [*values_of(graph)]
        self.fields = [name_field(f"Input {place}", values, name, "nothing") for place, name in enumerate(node.inputs)]
        rows = {"Node": Line(f"{node.name} ({node.op})"), **{each.accessibleName(): each for each in self.fields}}
        self._arrange(rows, self.fields[0], "Type any part of a value's name, and choose it from the list.")
        self.fields[0].selectAll()

    def edits(self) -> Sequence[Surgery]:
        typed = enumerate(each.text() for each in self.fields)
        return [Reconnect(self._node.name, place, name) for place, name in typed if name != self._node.inputs[place]]


class RenameDialog(SurgeryDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, value: str) -> None:
        super().__init__(parent, workspace, "Rename the value", "Rename")
        self._value, self.name = value, field("New name", text=value, mono=True)
        self._arrange({"Value": Line(value), "New name": self.name}, self.name, "")
        self.name.selectAll()

    def edits(self) -> Sequence[Surgery]:
        return [RenameValue(self._value, self.name.text())] if self.name.text() != self._value else []


class SizesDialog(SurgeryDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, graph: Graph) -> None:
        super().__init__(parent, workspace, "Free or fix the sizes", "Set")
        shapes = {name: graph.types.get(name, UNKNOWN).shape for name in graph.inputs}
        self._sizes = {
            name: ["?" if size is None else str(size) for size in shape] for name, shape in shapes.items() if shape
        }
        self.fields = {name: field(name, text=", ".join(sizes), mono=True) for name, sizes in self._sizes.items()}
        hint = "A number fixes a size, and a name such as batch frees it."
        self._arrange(self.fields, next(iter(self.fields.values()), self.use), hint)

    def edits(self) -> Sequence[Surgery]:
        edits = []
        for name, old in self._sizes.items():
            if len(new := self.fields[name].text().replace(",", " ").split()) != len(old):
                raise EditError(f"'{name}' needs {len(old)} sizes, as in {shape_text(tuple(old))}.")
            changed = [(axis, size) for axis, size in enumerate(new) if size != old[axis]]
            edits += [
                SetDim(name, axis, int(size) if size.isdecimal() and len(size) < 19 else size) for axis, size in changed
            ]
        return edits
