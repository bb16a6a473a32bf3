"""The stored tensors, grouped by name or ranked by a figure."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QEvent, QModelIndex, QObject, Qt
from PySide6.QtGui import QAction, QGuiApplication, QKeyEvent, QKeySequence, QMouseEvent
from PySide6.QtWidgets import QAbstractItemView

from netloupe.engine.editing import matching
from netloupe.engine.memory import size_text
from netloupe.engine.wording import counted
from netloupe.gui.dialogs import ask_for_text
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.tensors.arrangement import FILE_ORDER, SORTINGS, Order
from netloupe.gui.tensors.catalogue import Item
from netloupe.gui.tensors.listing import TensorList
from netloupe.gui.tensors.measures import MEASURES
from netloupe.gui.tensors.progress import SurveyProgress
from netloupe.gui.widgets.controls import IconButton, offer
from netloupe.gui.widgets.rows import MARGIN, Cell, indent

MOST_UNFOLDED, NEARLY_ALL = 200, 0.9
LABELS = "NAME AND SHAPE"
CUBE = re.compile(r"(×\d+)\1\1$")
SORT_MENU = (*(f"sort-{by}" for by in SORTINGS), None, "sort-reverse")
EDITS = "formula", "replace-nan", "prune", "revert", "cast", "rename", "delete", "create"
CONTEXT_MENU = (
    "copy-tensor-names",
    "select-listed",
    "select-pattern",
    "export-tensors",
    None,
    *(f"edit-{word}" for word in EDITS),
    None,
    "unfold-tensors",
    "fold-tensors",
)
"""Ids of commands. None is a separator."""


class TensorTree(TensorList):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__(workspace, (LABELS, "SIZE"))
        self._roots: Sequence[Item] = ()
        self._listed: dict[Hashable, Item] = {}
        """By key, also those in folded groups."""
        self._depths: list[int] = []
        self._figure, self._nested = "size", False
        self._folds: dict[Hashable, bool] = {}
        """The groups that the user has unfolded or folded."""
        self._filtered_folds: dict[Hashable, bool] = {}
        self.sorter = IconButton("sort-variant", "Sort the tensors", self._offer_sortings)
        self.progress = SurveyProgress(self.survey)
        self.bar.addWidget(self.sorter)
        self.body.addWidget(self.progress)
        view = self.view
        view.setColumnWidth(1, 56)
        view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self._offer = partial(offer, self, actions)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(lambda at: self._offer(CONTEXT_MENU, view.viewport().mapToGlobal(at)))
        view.horizontalHeader().sectionClicked.connect(self._heading_clicked)
        view.doubleClicked.connect(lambda index: self._fold(index.row()))
        view.installEventFilter(self)
        view.viewport().installEventFilter(self)
        self.filter.textChanged.connect(lambda: self._filtered_folds.clear())
        workspace.opened.connect(lambda: self._folds.clear())

    @property
    def grouped(self) -> bool:
        return self.order.keeps_groups

    @property
    def selected_names(self) -> list[str]:
        """As listed. A group stands for its tensors, and what the filter hides is left out."""
        return list(self._selected_under(self._roots))

    @property
    def has_selection(self) -> bool:
        return not self._listed.keys().isdisjoint(self.picked)

    def select_listed(self) -> None:
        self.pick(self._listed)
        self.workspace.adjusted.emit()

    def select_by_pattern(self) -> None:
        def select(pattern: str) -> None:
            self.filter.clear()
            self.pick(names := matching(pattern.strip(), self.catalogue.entries))
            self.workspace.news.emit(f"{counted(len(names), 'tensor')} selected by {pattern}")
            self.workspace.adjusted.emit()

        question = "The whole name, where * is any text and ? any character:"
        ask_for_text(self, "Select tensors by pattern", question, "*weight", select)

    def copy_names(self) -> None:
        QGuiApplication.clipboard().setText("\n".join(names := self.selected_names))
        self.workspace.news.emit(f"Copied {counted(len(names), 'name')}")

    def unfold_all(self, unfolded: bool) -> None:
        self._chosen_folds.update({key: unfolded for key, item in self._listed.items() if item.children})
        self._flatten()

    def index_of(self, name: Hashable) -> QModelIndex:
        """Unfolds the groups that hide it."""
        if isinstance(name, str) and name in self.catalogue.entries and not super().index_of(name).isValid():
            items = self._roots
            while group := next((item for item in items if item.children and name in item.names), None):
                self._chosen_folds[group.key], items = True, group.children
            self._flatten()
        return super().index_of(name)

    def show_items(self, items: Sequence[Item]) -> None:
        before, self._listed = self._listed, {item.key: item for item in _all_of(items)}
        self._roots, self._figure = items, "size" if self.grouped else self.order.by
        self._keep_picks(before)
        self.show_headings(
            (LABELS, MEASURES[self._figure].heading), None if self.order == Order() else 1 - self.grouped
        )
        self._flatten()
        self.pick(self.picked)

    def cell(self, row: int, column: int) -> Cell:
        item, depth = self.items[row], self._depths[row]
        if not isinstance(item.key, str):
            if column:
                return Cell(size_text(item.stored))
            return self.label(item, counted(len(item.names), "tensor"), depth, self._is_unfolded(item))
        if column:
            return self.figure(item.key, self._figure)
        entry = self.catalogue.entries[item.key]
        # The inspector has room for the rest of "int8 per channel"; here it would crowd out the name.
        encoding = "" if entry.encoding == "plain" else f"{entry.encoding.partition(' per ')[0]}  "
        cell = self.label(item, encoding + entry.shape, depth if self._nested else None)
        return replace(cell, brief=CUBE.sub(r"\1³", entry.shape)) if self._nested and cell.detail else cell

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            return self._key_pressed(event)
        presses = QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick
        if isinstance(event, QMouseEvent) and event.type() in presses:
            point = event.position().toPoint()
            row = self.view.rowAt(point.y()) if watched is self.view.viewport() else -1
            if row >= 0 and self.items[row].children and point.x() < MARGIN + indent(self._depths[row]):
                self._fold(row)
                return True
        return False

    @property
    def _chosen_folds(self) -> dict[Hashable, bool]:
        return self._filtered_folds if self.filter.text() else self._folds

    def _keep_picks(self, before: Mapping[Hashable, Item]) -> None:
        """Another filter or an edit can give a group's key to other tensors. Those that were selected stay so."""
        for key in before.keys() & self.picked:
            names, now = before[key].names, self._listed.get(key)
            if before[key].children and not (now and now.names == names):
                self.picked.update(names)
                if not (now and self.picked.issuperset(now.names)):
                    self.picked.discard(key)

    def _selected_under(self, items: Sequence[Item]) -> Iterator[str]:
        for item in items:
            if item.key in self.picked:
                yield from item.names
            elif item.children:
                yield from self._selected_under(item.children)

    def _is_unfolded(self, item: Item) -> bool:
        is_most = len(item.names) >= NEARLY_ALL * len(self.catalogue.entries)
        usual = is_most or bool(self.filter.text()) or len(self.catalogue.entries) <= MOST_UNFOLDED
        return self._chosen_folds.get(item.key, usual)

    def _flatten(self) -> None:
        items, depths = [], []

        def add(members: Sequence[Item], depth: int) -> None:
            for item in members:
                items.append(item)
                depths.append(depth)
                if item.children and self._is_unfolded(item):
                    add(item.children, depth + 1)

        add(self._roots, 0)
        self._depths, self._nested = depths, any(item.children for item in self._roots)
        super().show_items(items)

    def _fold(self, row: int) -> None:
        if (item := self.items[row]).children:
            self._chosen_folds[item.key] = not self._is_unfolded(item)
            self._flatten()

    def _key_pressed(self, event: QKeyEvent) -> bool:
        row, key = self.view.currentIndex().row(), event.key()
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_names()
        elif row < 0 or key not in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            return False
        elif self.items[row].children and self._is_unfolded(self.items[row]) == (key == Qt.Key.Key_Left):
            self._fold(row)
        elif key == Qt.Key.Key_Left and self._depths[row]:
            parent = next(above for above in range(row, -1, -1) if self._depths[above] < self._depths[row])
            self.view.setCurrentIndex(self.rows.index(parent, 0))
        return True

    def _note_picks(self) -> None:
        super()._note_picks()
        self.workspace.adjusted.emit()

    def _heading_clicked(self, column: int) -> None:
        by = self._figure if column else FILE_ORDER if self.order.by == "name" else "name"
        self.sort_by(Order(by, by == self.order.by and not self.order.reversed))

    def _offer_sortings(self) -> None:
        self._offer(SORT_MENU, self.sorter.mapToGlobal(self.sorter.rect().bottomLeft()))


def _all_of(items: Sequence[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if item.children:
            yield from _all_of(item.children)
