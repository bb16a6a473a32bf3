"""What the lists share: a filter box over rows that follow the selection."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, Signal
from PySide6.QtWidgets import QWidget

from netloupe.gui.widgets.controls import Hint, column, field, row
from netloupe.gui.widgets.rows import MARKED, Cell, Rows, rows_view
from netloupe.gui.widgets.wording import tooltip

__all__ = ["MARKED", "FilteredList", "matcher"]

FILTER_TIP = "Every word must be found. * stands for any text, 3x3 finds a shape, and -word leaves out."
Select = QItemSelectionModel.SelectionFlag


def matcher(query: str) -> Callable[[str], bool]:
    """A test of lower-case text. It takes linear time, which a regular expression full of stars would not."""
    words = query.lower().replace("×", "x").split()
    wanted = [word.split("*") for word in words if word == "-" or word[0] != "-"]
    unwanted = [word[1:].split("*") for word in words if word != "-" and word[0] == "-"]

    def holds(text: str, pieces: list[str]) -> bool:
        start = 0
        for piece in pieces:
            if (start := text.find(piece, start)) < 0:
                return False
            start += len(piece)
        return True

    return lambda text: all(holds(text, each) for each in wanted) and not any(holds(text, each) for each in unwanted)


class FilteredList(QWidget):
    """Each row has a key. That of a row which can be chosen is its name."""

    chosen = Signal(str)

    def __init__(self, title: str, headings: Sequence[str]) -> None:
        super().__init__()
        self.keys: Sequence[Hashable] = ()
        self.picked: set[Hashable] = set()
        """The keys of the selected rows, also of those that are out of sight."""
        self.filter, self._hint = field(f"Filter the {title}", "Filter"), Hint()
        self.filter.setClearButtonEnabled(True)
        self.filter.setToolTip(tooltip(FILTER_TIP))
        self._title, self._quiet = title, False
        self._current: Hashable = None
        self._places: dict[Hashable, int] = {}
        self.rows = Rows(self.cell, self.tip)
        self.rows.setParent(self)
        self.rows.headings = headings

        self.view = view = rows_view(self.rows, self.painted)
        view.setAccessibleName(title)
        self.bar = row(self.filter, margins=(4, 0, 4, 0), spacing=4, grow=0)
        self.body = column(self.bar, self._hint, view, margins=(6, 8, 6, 0), grow=2)
        self.setLayout(self.body)
        self._hint.hide()
        view.selectionModel().currentRowChanged.connect(self._choose)
        view.selectionModel().selectionChanged.connect(self._note_picks)
        view.clicked.connect(self._choose)

    def cell(self, row: int, column: int) -> Cell:
        raise NotImplementedError

    def tip(self, row: int) -> str:
        raise NotImplementedError

    def painted(self, row: int) -> None:
        """The row is on screen."""

    def show_rows(self, keys: Sequence[Hashable]) -> None:
        """What was selected stays so, and the view stays where it is scrolled to."""
        if keys != self.keys:
            with self._quietly():
                self.rows.beginResetModel()
                self.keys, self.rows.count = keys, len(keys)
                self._places = dict(zip(keys, range(len(keys)), strict=True))
                self.rows.endResetModel()
            self.pick(self.picked)
        self.repaint_rows()
        self._hint.setText("Nothing matches." if self.filter.text() else f"This file has no {self._title}.")
        self._hint.setVisible(not keys)

    def repaint_rows(self) -> None:
        self.view.viewport().update()

    def index_of(self, name: Hashable) -> QModelIndex:
        return self.rows.index(self._places.get(name, -1), 0)

    def pick(self, keys: Iterable[Hashable]) -> None:
        self.picked, selection = set(keys), QItemSelection()
        places = sorted(self._places[key] for key in self.picked if key in self._places)
        for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
            rows = [place for _, place in run]
            selection.select(self.rows.index(rows[0], 0), self.rows.index(rows[-1], len(self.rows.headings) - 1))
        with self._quietly():
            current = self.rows.index(self._places.get(self._current, -1), 0)
            self.view.selectionModel().setCurrentIndex(current, Select.NoUpdate)
            self.view.selectionModel().select(selection, Select.ClearAndSelect)

    def follow(self, name: str | None, *, reveal: bool = True) -> None:
        """Unless the choice was made here, in which case several rows may be selected."""
        if not self._quiet:
            index = self.index_of(name) if reveal else QModelIndex()
            same, self._current = name == self._current and name in self.picked, name
            self.pick(self.picked if same else [] if name is None else [name])
            self.view.scrollTo(index)

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        before, self._quiet = self._quiet, True
        self.view.setAutoScroll(False)
        try:
            yield
        finally:
            self._quiet = before
            self.view.setAutoScroll(not before)

    def _choose(self, index: QModelIndex) -> None:
        if not self._quiet and index.isValid():
            self._current = key = self.keys[index.row()]
            if isinstance(key, str):
                with self._quietly():
                    self.chosen.emit(key)

    def _note_picks(self) -> None:
        if not self._quiet:
            selection = self.view.selectionModel().selection()
            spans = (selection.at(place) for place in range(selection.count()))
            self.picked = {key for span in spans for key in self.keys[span.top() : span.bottom() + 1]}
