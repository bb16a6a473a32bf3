"""The Compare panel: the verdict, and every pair with its errors."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QStackedLayout, QWidget

from netloupe.engine import Comparison, Difference, Key, Pair
from netloupe.gui.graph.colourings import COLOURINGS
from netloupe.gui.look.sheet import Column, Sheet
from netloupe.gui.look.widgets import Hint, Label, Segments, button, column, frame, row
from netloupe.gui.look.wording import number_text
from netloupe.gui.state.workspace import Workspace

PURPOSE = "Hold this model against another file of any format, or against an .npz of values dumped on a device."
BY_ERROR = next(each for each in COLOURINGS if each.id == "error")
B_COLUMN, OWN_COLUMN = 1, 4
SAME_NAME = "same name"
INKS = {"same": "muted", "rounding": "text", "differs": "error"}


@dataclass(frozen=True)
class Entry:
    a: str
    b: str
    pair: Pair | None = None


class ComparePanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._comparing = workspace, workspace.comparing
        self.verdict, self.sheet = Label(), Sheet("Pairs", self._columns())
        self.verdict.setWordWrap(True)
        self.verdict.setMinimumWidth(100)
        self.kind = Segments({"values": "Values", "tensors": "Tensors", "unpaired": "No partner"})
        self.first = button("First divergence", actions["first-divergence"].trigger, "small-primary")
        self.own = button("Own errors", actions["own-errors"].trigger, "small")
        self.own.setToolTip(actions["own-errors"].toolTip())
        ways = row(
            self.kind, None, self.first, self.own, button("End", actions["end-comparison"].trigger, "small"), spacing=4
        )
        self.choose = button("Compare with a file…", actions["compare-file"].trigger, "small-primary")
        offers = [button("With the saved weights", actions["compare-saved"].trigger, "small")]
        offers.append(half := button("With float16", actions["compare-float16"].trigger, "small"))
        actions["compare-float16"].enabledChanged.connect(half.setVisible)
        self._hint, self._stack = Hint(PURPOSE), QStackedLayout(self)
        self._stack.addWidget(
            frame("", column(None, self._hint, row(None, self.choose, *offers, None), None, spacing=0))
        )
        self._stack.addWidget(
            frame("", column(self.verdict, ways, self.sheet, margins=(12, 6, 8, 0), spacing=3, grow=2))
        )
        self.sheet.chosen.connect(self._go)
        self.kind.changed.connect(self._list)
        self._comparing.changed.connect(self._refresh)
        self._comparing.finished.connect(self._show_first)

    def go_to_first_divergence(self) -> None:
        if (result := self._comparing.result) and (pair := result.first_divergence):
            self.kind.choose("values")
            self._go_to(pair)

    def _show_first(self) -> None:
        if result := self._comparing.result:
            if (driver := self._workspace.debugger.driver) and result.values.pairs and driver.caveat:
                self._workspace.news.emit(driver.caveat)
            changed = next((pair for pair in _worst_first(result.tensors.pairs) if pair.differs), None)
            self.kind.choose(
                "values" if result.first_divergence or (result.values.pairs and not changed) else "tensors"
            )
            if result.first_divergence:
                self._workspace.diagram.colour_by(BY_ERROR)
            if pair := result.first_divergence or changed:
                self._go_to(pair)

    def _go_to(self, pair: Pair) -> None:
        self.sheet.select(lambda entry: entry.pair is pair)
        self._go(Entry(pair.a, pair.b, pair))

    def _refresh(self) -> None:
        result, reference, diagram = self._comparing.result, self._comparing.reference, self._workspace.diagram
        if not reference and diagram.colouring is BY_ERROR:
            diagram.colour_by(None)
        self._hint.setText(f"Comparing with {reference.title}…" if reference else PURPOSE)
        self._stack.setCurrentIndex(result is not None)
        if result:
            self.verdict.setText(self._verdict(result))
            self.verdict.set_role("attention" if result.differs else "")
            self.first.setVisible(result.first_divergence is not None)
            self.own.setVisible(bool(result.values.pairs))
        self._list()

    def _verdict(self, result: Comparison) -> str:
        if first := result.first_divergence:
            verdict = result.account(first, self._comparing.own_errors.get(first.a))
        else:
            verdict = f"No divergence: values are within {result.tolerance:g} of their magnitude." * bool(
                result.values.pairs
            )
            verdict += f" Tensors: {result.tensors}." * (result.b.tensors is not None)
        return " ".join([f"B is {result.b.title}.", verdict.strip(), *result.notes[:2]])

    def _list(self) -> None:
        entries, kind = [], self.kind.value
        if (result := self._comparing.result) and kind == "unpaired":
            for pairing in (result.values, result.tensors):
                entries += [
                    *(Entry(name, "") for name in pairing.only_a),
                    *(Entry("", name) for name in pairing.only_b),
                ]
        elif result:
            pairs = result.values.pairs if kind == "values" else _worst_first(result.tensors.pairs)
            entries = [Entry(pair.a, pair.b, pair) for pair in pairs]
        has_own = kind == "values" and bool(self._comparing.own_errors)
        hidden = {OWN_COLUMN: not has_own, B_COLUMN: all(_partner(entry) == SAME_NAME for entry in entries)}
        self.sheet.show_columns(lambda number: number <= B_COLUMN if kind == "unpaired" else not hidden.get(number))
        self.sheet.fill(entries, "Everything has a partner." if kind == "unpaired" else f"No {kind} were compared.")

    def _go(self, entry: Entry) -> None:
        if entry.a:
            self._workspace.selection.show_difference(entry.pair is not None)
            self._workspace.point_at(
                Key(entry.a), entry.pair.difference.element if entry.pair and entry.pair.difference else None
            )

    def _columns(self) -> list[Column[Entry]]:
        def ink(entry: Entry) -> str:
            return INKS[entry.pair.verdict] if entry.pair else "text"

        def measure(
            title: str, width: int, figure: Callable[[Difference], float], digits: int, tip: str, own: bool = False
        ) -> Column[Entry]:
            def number(entry: Entry) -> float | None:
                found = self._comparing.own_errors.get(entry.a) if own else entry.pair and entry.pair.difference
                return figure(found) if found else None

            def text(entry: Entry) -> str:
                return "" if (value := number(entry)) is None else number_text(value, digits).replace("inf", "∞")

            return Column(title, text, width, number, (lambda _: "text") if own else ink, tip)

        return [
            Column("A", lambda entry: (entry.pair and entry.pair.node) or entry.a, ink=ink),
            Column("B", _partner, ink=lambda _: "muted"),
            measure("LARGEST", 66, lambda each: each.largest, 3, "The largest error among the finite elements"),
            measure(
                "RELATIVE",
                64,
                lambda each: each.relative,
                2,
                "That over the largest magnitude; ∞ if only one has NaN or Inf",
            ),
            measure(
                "OWN", 58, lambda each: each.relative, 2, "The relative error when the node is fed B's values", own=True
            ),
            measure("COSINE", 74, lambda each: round(each.cosine, 6), 6, "Of the angle between the two"),
            measure("SNR dB", 54, lambda each: each.snr, 3, "B's power over that of the error"),
        ]


def _partner(entry: Entry) -> str:
    if (pair := entry.pair) is None:
        return entry.b
    notes = [*["other size"] * (not pair.difference), *["transposed"] * bool(pair.axes)]
    return ", ".join([SAME_NAME if pair.a == pair.b else f"{pair.b}, by {pair.how}", *notes])


def _worst_first(pairs: Iterable[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: (not pair.differs, -pair.error))
