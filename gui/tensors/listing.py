"""What the tree and the table share: tensors that a worker filters and sorts, with their statistics and marks."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal

from netloupe.engine import Control, Model
from netloupe.engine.memory import size_text
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.wording import counted
from netloupe.gui.state.survey import WeightSurvey
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.tensors.arrangement import Order, as_ranking, as_tree, matching
from netloupe.gui.tensors.catalogue import Catalogue, Item
from netloupe.gui.tensors.measures import MEASURES, description
from netloupe.gui.widgets.lists import FilteredList, matcher
from netloupe.gui.widgets.rows import Cell
from netloupe.gui.widgets.wording import joined

NOTHING = Catalogue.of({})


class TensorList(FilteredList):
    catalogued = Signal(bool)
    """There is another catalogue; whether it is that of another file."""

    def __init__(self, workspace: Workspace, headings: Sequence[str]) -> None:
        super().__init__("tensors", headings)
        self.survey, self.catalogue, self.order = workspace.survey, NOTHING, Order()
        self.items: Sequence[Item] = ()
        """One for each row."""
        self.edited: set[str] = set()
        self.within: frozenset[str] | None = None
        """If set, only these are listed."""
        self.workspace, self._queue = workspace, workspace.workers.queue("list")
        self._rewinding = False
        self.chosen.connect(workspace.select_value)
        self.filter.textChanged.connect(self.rearrange)
        self.survey.changed.connect(self._surveyed)
        workspace.opened.connect(self._opened)
        workspace.document.changed.connect(self._changed)
        workspace.selection.changed.connect(lambda: self._follow_selection())

    @property
    def model(self) -> Model | None:
        return self.workspace.document.model

    @property
    def grouped(self) -> bool:
        return False

    @property
    def arranging(self) -> bool:
        return self._queue.busy

    def sort_by(self, order: Order) -> None:
        self.order = order
        self.rearrange()
        self.workspace.adjusted.emit()

    def rearrange(self) -> None:
        """Start again from the top."""
        self._rewinding = True
        self._arrange()

    def show_items(self, items: Sequence[Item]) -> None:
        self.items, self.rows.labels = items, [item.label for item in items]
        self.show_rows([item.key for item in items])

    def show_headings(self, headings: Sequence[str], sorted_column: int | None) -> None:
        arrow = "↓" if self.order.descending else "↑"
        self.rows.headings = [f"{text} {arrow}" if at == sorted_column else text for at, text in enumerate(headings)]
        self.rows.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, len(headings) - 1)

    def label(self, item: Item, detail: str = "", depth: int | None = None, unfolded: bool | None = None) -> Cell:
        marked = not self.edited.isdisjoint(item.names)
        found = self.survey.findings.get(item.key) if isinstance(item.key, str) else None
        if isinstance(found, str):
            return Cell(item.label, "", "", depth, unfolded, marked, "!", found)
        return Cell(item.label, detail, "", depth, unfolded, marked, badge_of(item, self.survey))

    def figure(self, name: str, measure: str) -> Cell:
        text = MEASURES[measure].text(self.catalogue.entries[name], self.survey.findings.get(name))
        return Cell(text, ink="error" if measure == "nans" and name in self.survey.not_finite else "")

    def tip(self, row: int) -> str:
        return self.describe(self.items[row])

    def describe(self, item: Item) -> str:
        if isinstance(item.key, str):
            return description(self.catalogue.entries[item.key], self.survey.findings.get(item.key))
        values = counted(sum(self.catalogue.entries[name].values for name in item.names), "value")
        marks = {"with NaN or Inf": self.survey.not_finite, "unreadable": self.survey.unreadable, "edited": self.edited}
        counts = (f"{count:,} {word}" for word in marks if (count := len(marks[word].intersection(item.names))))
        totals = joined(counted(len(item.names), "tensor"), values, size_text(item.stored))
        return "\n".join([item.label, totals, *counts])

    def painted(self, row: int) -> None:
        if isinstance(name := self.items[row].key, str):
            self.survey.hasten(name)

    def _opened(self) -> None:
        self.catalogue, self.edited, self.within = NOTHING, set(), None
        self.show_items([])
        self.filter.clear()
        self.rearrange()

    def _changed(self) -> None:
        if model := self.model:
            self.edited = set(model.edited)
            self.repaint_rows()
            if model.tensors is not self.catalogue.tensors:
                self._arrange()

    def _surveyed(self) -> None:
        self.repaint_rows()
        if self.order.surveyed and (self.survey.complete or self.survey.paused or not self.arranging):
            self._arrange()

    def _arrange(self) -> None:
        if not (model := self.model):
            self._queue.stop()
            return
        tensors, known, order, grouped, within = model.tensors, self.catalogue, self.order, self.grouped, self.within
        matches, findings = matcher(self.filter.text()), dict(self.survey.findings)

        def arrange(control: Control) -> tuple[Catalogue, list[Item]]:
            catalogue = known if known.tensors is tensors else Catalogue.of(tensors, model.graph)
            control.check()
            names = matching(catalogue, matches, within)
            items = as_tree(catalogue, names, order) if grouped else as_ranking(catalogue, names, order, findings)
            return catalogue, items

        self._queue.replace(arrange, lambda answer: self._adopt(*answer))

    def _adopt(self, catalogue: Catalogue, items: list[Item]) -> None:
        before, self.catalogue = self.catalogue, catalogue
        self.show_items(items)
        if self._rewinding:
            self._rewinding = False
            self.view.scrollToTop()
        if catalogue is not before:
            self.catalogued.emit(before is NOTHING)
        if before is NOTHING:
            self._follow_selection(reveal=False)
        self.workspace.adjusted.emit()

    def _follow_selection(self, *, reveal: bool = True) -> None:
        key = self.workspace.selection.key
        self.follow(key.name if key else None, reveal=reveal)


def badge_of(item: Item, survey: WeightSurvey) -> str:
    found = [survey.findings[name] for name in survey.not_finite.intersection(item.names)]
    if found:
        return "NaN" if any(isinstance(each, Statistics) and each.nans for each in found) else "Inf"
    return "" if survey.unreadable.isdisjoint(item.names) else "!"
