"""The list in which tensors are ticked to be left alone by updates."""

from collections.abc import Collection

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from netloupe.engine import Model
from netloupe.engine.arrays import is_float
from netloupe.engine.running.program import graph_of
from netloupe.gui.widgets.controls import Label, button, column, field, row
from netloupe.gui.widgets.shortening import NameShortener

Check = Qt.CheckState


class FrozenList(QWidget):
    def __init__(self, model: Model, frozen: Collection[str]) -> None:
        super().__init__()
        self.filter, self.view, self._count = field("Filter tensors", "Filter"), QListWidget(), Label(role="muted")
        self.view.setAccessibleName("Frozen tensors")
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.view.setItemDelegate(NameShortener(self.view))
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.setSpacing(2)
        self.view.setUniformItemSizes(True)
        graph, tensors = graph_of(model), model.tensors
        names = [name for name in graph.weights if name in tensors and name not in graph.fixed]
        self._items = [QListWidgetItem(name, self.view) for name in names if is_float(tensors[name].dtype)]
        for item in self._items:
            item.setCheckState(Check.Checked if item.text() in frozen else Check.Unchecked)
        self.freeze = button("Freeze listed", lambda: self._tick_listed(Check.Checked), "small")
        self.thaw = button("Unfreeze listed", lambda: self._tick_listed(Check.Unchecked), "small")
        self.setLayout(column(self.filter, self.view, row(self.freeze, self.thaw, None, self._count), grow=1))
        self.filter.textChanged.connect(self._narrow)
        self.view.itemChanged.connect(self._recount)
        self._recount()

    @property
    def frozen(self) -> frozenset[str]:
        return frozenset(item.text() for item in self._items if item.checkState() is Check.Checked)

    def _narrow(self, text: str) -> None:
        for item in self._items:
            item.setHidden(text.lower() not in item.text().lower())

    def _tick_listed(self, state: Check) -> None:
        with QSignalBlocker(self.view):
            for item in self._items:
                if not item.isHidden():
                    item.setCheckState(state)
        self._recount()

    def _recount(self) -> None:
        self._count.setText(f"{len(self.frozen)} of {len(self._items)}")
