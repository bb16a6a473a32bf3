"""The dialog that says what an input is, for a model whose file does not."""

from PySide6.QtWidgets import QWidget

from netloupe.engine import Graph, ValueType
from netloupe.engine.editing import DeclareInput
from netloupe.engine.model.graph import MAX_RANK
from netloupe.engine.model.graph_edits import INPUT_DTYPES
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.state.document import Document
from netloupe.gui.widgets.controls import Paragraph, choice, column, form, row, spin_box

ABOUT = (
    "This file does not say what its inputs are, so Netloupe has found types that fit. "
    "Declare another, or add an optional input, and the graph follows."
)


class DeclareDialog(FormDialog):
    def __init__(self, parent: QWidget, document: Document, graph: Graph) -> None:
        super().__init__(parent, "Declare an input", "Declare")
        self._document, self._graph = document, graph
        names = {name: name for name in graph.inputs} | {name: f"{name} (optional)" for name in graph.optional_inputs}
        self.input, self.dtype = choice("Input", names), choice("Type", {each: each for each in INPUT_DTYPES})
        self.rank = spin_box("Axes", 0, MAX_RANK, 0)
        fields = form({"Input": self.input, "Type": self.dtype, "Axes": self.rank})
        parts = Paragraph(ABOUT, role="muted"), fields, self.problem, row(None, *self.buttons)
        self.setLayout(column(*parts, margins=(20, 16, 20, 14), spacing=12))
        self.setMinimumWidth(420)
        self.input.currentIndexChanged.connect(self._show_input)
        self._show_input()

    def _show_input(self) -> None:
        """An optional input starts out like the first."""
        types = self._graph.types
        like = next((types[name] for name in (self.input.currentData(), *self._graph.inputs) if name in types), None)
        like = like or ValueType()
        self.dtype.setCurrentIndex(max(0, self.dtype.findData(str(like.dtype))))
        self.rank.setValue(len(like.shape or ()))

    def _apply(self) -> None:
        edit = DeclareInput(self.input.currentData(), self.dtype.currentData(), self.rank.value())
        self._document.change(edit.apply, "Following the code")
        self.accept()
