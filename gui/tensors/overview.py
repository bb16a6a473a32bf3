"""What takes the graph's place when the file is a bare checkpoint, or on request."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QFrame, QSplitter, QWidget

from netloupe.engine.memory import size_text
from netloupe.engine.wording import counted
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.tensors.catalogue import Item
from netloupe.gui.tensors.running import HowToRun
from netloupe.gui.tensors.shares import Shares
from netloupe.gui.tensors.table import TensorTable
from netloupe.gui.tensors.treemap import Treemap
from netloupe.gui.widgets.controls import Label, Line, button, button_text, column, command_button, frame, refill, row
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.gui.widgets.wording import joined
from netloupe.io.formats.hugging_face.layout import title_of
from netloupe.io.loading.state_dicts import detail_rows

MARGINS = (10, 8, 10, 8)
MOST_CRUMBS, LONGEST_CRUMB = 4, 110
LOWEST, LOWEST_WITH_MAP, LOWEST_WITH_SHARES = 150, 320, 440


class Overview(QFrame):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "page")
        self.table = TensorTable(workspace)
        self.treemap = Treemap(self.table)
        self.title, self.totals, self.health = Line(role="title"), Line(role="muted"), Label(role="muted")
        self.types, self.encodings, self.keys = Shares("type"), Shares("encoding", compression=True), Shares("key")
        self._divisions = {self.types: "dtype", self.encodings: "encoding", self.keys: "model_key"}
        self.trail: Sequence[Item] = ()
        """The groups that lead to the one on show, from the whole file on."""
        self._workspace, self._crumbs, self._scope = workspace, row(spacing=0), button("", self._list_all, "small")
        self._ranks: dict[str, int] = {}
        self._is_encoded = False
        self._scope.setToolTip("List the whole file again")
        self._scope.setAccessibleName(self._scope.toolTip())
        self.table.bar.addWidget(self._scope)
        self.table.bar.addSpacing(6)
        self.table.bar.addWidget(self.health)
        self.troubled = button("List", self._list_troubled, "link")
        self.troubled.setToolTip("List only the tensors that hold NaN or Inf, or cannot be read")
        self.table.bar.addWidget(self.troubled)

        self.offer = button("Open a graph for these weights…", actions["bind-graph"].trigger, "small")
        self.offer.setToolTip("Run these tensors on a graph whose weights have the same names")
        self.how = button("How to run it", lambda: HowToRun(self, actions["bind-graph"]).open(), "link")
        self.how.setToolTip("Running needs a graph. This tells how to get one")
        self.back = button("Show the graph", actions["overview"].trigger, "small")
        self.problems = command_button("", actions["panel-problems"], "link")
        self.problems.hide()
        totals = row(self.totals, self.problems, grow=0)
        heading = column(row(self.title, self.how, self.offer, self.back, spacing=12, grow=0), totals, spacing=2)
        self._shares = frame("sheet", row(self.types, self.encodings, self.keys, margins=MARGINS, spacing=18))
        caption = row(Label("BY LAYER", "caption"), self._crumbs, None)
        parts = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=8)
        columns = Column[tuple[str, str]]("Name", itemgetter(0)), Column[tuple[str, str]]("Value", itemgetter(1), 96)
        self.details = Sheet("The checkpoint's other values", columns, headed=False)
        self._beside = frame("sheet", column(Label("ALSO IN THE FILE", "caption"), self.details, margins=(10, 9, 2, 8)))
        self._upper = upper = QSplitter(childrenCollapsible=False, handleWidth=8)
        upper.addWidget(frame("sheet", column(caption, self.treemap, margins=(10, 5, 9, 8), spacing=3, grow=1)))
        upper.addWidget(self._beside)
        upper.setSizes([5000, 4500])
        parts.addWidget(upper)
        parts.addWidget(frame("sheet", column(self.table, margins=(1, 1, 1, 5))))
        parts.setSizes([4000, 5000])
        self.setLayout(column(heading, self._shares, parts, margins=(12, 10, 12, 10), spacing=8, grow=2))

        self.table.catalogued.connect(self._refresh)
        self.table.survey.changed.connect(self._show_health)
        self.treemap.entered.connect(lambda trail: self._go([*self.trail, *trail]))
        self.treemap.left.connect(lambda: self._go(self.trail[:-1] or self.trail))
        workspace.opened.connect(self._opened)
        workspace.document.saved.connect(self._show_name)
        workspace.problems.changed.connect(self._count_problems)
        for widget, by in self._divisions.items():
            widget.chosen.connect(partial(self._list_share, by))

    def minimumSizeHint(self) -> QSize:
        return QSize(super().minimumSizeHint().width(), LOWEST)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        """Where a panel takes the height, the charts give way to the table."""
        is_divided = any(each.shares[1:] for each in self._divisions) or self._is_encoded
        self._shares.setVisible(is_divided and self.height() >= LOWEST_WITH_SHARES)
        self._upper.setVisible(self.height() >= LOWEST_WITH_MAP)

    def _opened(self) -> None:
        self.treemap.show_group(self.table.catalogue.root, {})
        model = self._workspace.document.model
        for each in (self.how, self.offer, self.back):
            each.setVisible((each is self.back) == bool(model and model.graph))
        self._show_name()
        self.totals.clear()
        self.details.fill(detail_rows(model) if model else [])
        self._beside.setVisible(bool(self.details.rows))

    def _show_name(self) -> None:
        """Hugging Face checkpoints differ only in their folders' names."""
        path = self._workspace.document.path or Path()
        self.title.setText(title_of(path))

    def _refresh(self, another_file: bool) -> None:
        catalogue, document = self.table.catalogue, self._workspace.document
        entries, stored = catalogue.entries.values(), catalogue.root.stored
        decoded = sum(entry.decoded for entry in entries)
        counts = counted(len(entries), "tensor"), counted(sum(entry.values for entry in entries), "value")
        sizes = size_text(stored), f"{size_text(decoded)} decoded" if decoded > stored > 0 else None
        shares = {widget: catalogue.shares(attrgetter(by)) for widget, by in self._divisions.items()}
        only_type = shares[self.types][0].label if len(shares[self.types]) == 1 else None
        self.totals.setText(joined(document.model.format if document.model else None, *counts, only_type, *sizes))
        self._is_encoded = any(share.label != "plain" for share in shares[self.encodings])
        legend = self.encodings if self._is_encoded else self.types
        self._ranks = {share.label: rank for rank, share in enumerate(shares[legend])}
        for widget, each in shares.items():
            widget.show_shares(each, self._ranks if widget is legend else {})
        self._fit()
        trail = [catalogue.root]
        for before in () if another_file else self.trail[1:]:
            trail += [item for item in trail[-1].children if item.key == before.key]
        if another_file or len(trail) != len(self.trail):
            self._go(trail)
        else:
            self.trail = trail
            self.treemap.show_group(trail[-1], self._ranks)
        self._show_health()

    def _go(self, trail: Sequence[Item]) -> None:
        self.trail = trail
        self.treemap.show_group(trail[-1], self._ranks)
        self._limit(trail[-1].label, frozenset(trail[-1].names) if len(trail) > 1 else None)
        crumbs: list[QWidget] = []
        for depth, item in enumerate(trail):
            if not depth or depth > len(trail) - MOST_CRUMBS:
                text = button_text(self, item.label, LONGEST_CRUMB)
                crumb = button(text, partial(self._go, trail[: depth + 1]), "crumb")
                crumb.setEnabled(depth < len(trail) - 1)
                crumbs += [Label("›", "muted"), crumb] if depth else [crumb]
        refill(self._crumbs, crumbs)

    def _list_all(self) -> None:
        self._go(self.trail[:1])

    def _list_share(self, by: str, label: str) -> None:
        self._list_all()
        entries = self.table.catalogue.entries
        self._limit(label, frozenset(name for name in entries if getattr(entries[name], by) == label))

    def _list_troubled(self) -> None:
        self._list_all()
        self._limit("Faulty", frozenset({*self.table.survey.not_finite, *self.table.survey.unreadable}))

    def _limit(self, label: str, names: frozenset[str] | None) -> None:
        self._scope.setText(f"{button_text(self, label, LONGEST_CRUMB)}  ×")
        self._scope.setVisible(names is not None)
        if names != self.table.within:
            self.table.within = names
            self.table.rearrange()

    def _count_problems(self) -> None:
        self.problems.setText(counted(count := self._workspace.problems.count, "problem"))
        self.problems.setVisible(count > 0)

    def _show_health(self) -> None:
        survey = self.table.survey
        troubles = joined(
            f"{len(survey.not_finite):,} with NaN or Inf" if survey.not_finite else None,
            f"{len(survey.unreadable):,} unreadable" if survey.unreadable else None,
        )
        progress = None if survey.complete else f"{int(survey.fraction * 100)}% read"
        self.health.setText(joined(troubles, progress) or "No NaN or Inf")
        self.health.set_role("error" if troubles else "muted")
        self.troubled.setVisible(bool(troubles))
