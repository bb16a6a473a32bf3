"""The stored tensors, grouped by name."""

from PySide6.QtGui import QStandardItem

from netloupe.engine import Model
from netloupe.engine.arrays import shape_text
from netloupe.gui.look.wording import size_text
from netloupe.gui.panels.lists import MARKED, FilteredList
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.tensors.grouping import Branch, grouped

MOST_UNFOLDED = 200


class TensorTree(FilteredList):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("tensors", ("NAME AND SHAPE", "SIZE"))
        self._workspace = workspace
        self._marked: set[str] = set()
        self.view.setColumnWidth(1, 50)
        self.chosen.connect(workspace.select_value)
        workspace.opened.connect(self._rebuild)
        workspace.document.changed.connect(self._mark_edits)
        workspace.selection.changed.connect(self._follow_selection)

    def _rebuild(self) -> None:
        self.items, self._marked = {}, set()
        if model := self._workspace.document.model:
            self.fill([self._row_of(branch, model) for branch in grouped(model.tensors)])
            if len(model.tensors) <= MOST_UNFOLDED:
                self.view.expandAll()

    def _row_of(self, branch: Branch, model: Model) -> list[QStandardItem]:
        size = size_text(sum(model.tensors[name].stored_bytes for name in branch.names))
        if not branch.children:
            [name] = branch.names
            tensor = model.tensors[name]
            # The inspector has room for the rest of "int8 per channel"; here it would crowd out the name.
            encoding = "" if tensor.encoding == "plain" else f"{tensor.encoding.partition(' per ')[0]}  "
            return self.row(branch.label, f"{encoding}{shape_text(tensor.shape)}", size, name=name)
        cells = self.row(branch.label, "", size)
        for child in branch.children:
            cells[0].appendRow(self._row_of(child, model))
        return cells

    def _mark_edits(self) -> None:
        model = self._workspace.document.model
        edited = set(model.edited if model else ())
        for name in (edited ^ self._marked) & self.items.keys():
            self.items[name].setData(name in edited, MARKED)
        self._marked = edited

    def _follow_selection(self) -> None:
        key = self._workspace.selection.key
        self.follow(key.name if key else None)
