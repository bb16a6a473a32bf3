"""The Compare panel: the verdict, and every pair with its errors."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine import Comparison, Key
from netloupe.engine.comparing.account import account, top1_text
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.comparing.pairs import Pair
from netloupe.gui.graph_layout.colourings import COLOURINGS
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import (
    Hint,
    Paragraph,
    Segments,
    button,
    column,
    command_button,
    frame,
    menu_button,
    row,
    stack,
)
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.gui.widgets.wording import number_text, tooltip
from netloupe.gui.widgets.wrapping import WrappingRow

PURPOSE = "Hold this model against another file of any format, or against an .npz of values dumped on a device."
BY_ERROR = next(each for each in COLOURINGS if each.id == "error")
B_COLUMN, OWN_COLUMN, TOP1_COLUMN = 1, 4, 7
SAME_NAME = "same name"
INKS = {"same": "muted", "rounding": "text", "rewritten": "text", "differs": "error"}
ROLES = {"agree": "", "differ": "error", "incomplete": "attention"}
KINDS = {
    "outputs": "Outputs",
    "nodes": "Nodes",
    "samples": "Samples",
    "values": "Values",
    "tensors": "Tensors",
    "unpaired": "No partner",
}
MORE = (
    "cut-divergence",
    "own-errors",
    "repair",
    "criteria",
    "compare-samples",
    "compare-present",
    "report",
    "copy-comparison",
    None,
    "end-comparison",
)
LONGEST_ACCOUNT = 330
OWN_TIP = "The relative error when the node is fed B's values. It is no measure of what the node costs the outputs"
LARGEST_TIP = "The largest error; ∞ if only one has NaN or Inf"
RELATIVE_TIP = "That over the largest ordinary magnitude"


@dataclass(frozen=True)
class PairRow:
    a: str
    b: str
    pair: Pair | None = None
    title: str = ""
    """In place of its node's name."""
    top1: tuple[int, int] | None = None
    ink: str = ""


class ComparePanel(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._comparing = workspace, workspace.comparing
        self.verdict, self.sheet = Paragraph(least_width=100), Sheet("Pairs", self._columns())
        self.kind = Segments(KINDS)
        self.first = button("First divergence", actions["first-divergence"].trigger, "small-primary")
        self.more = menu_button("More", actions, MORE, "small-menu")
        self.repair = command_button("Repair…", actions["repair"], "small")
        self.repair.hide()
        ways = WrappingRow(row(self.kind, None), row(self.repair, self.first, self.more, None, spacing=4))
        self.choose = button("Compare with a file…", actions["compare-file"].trigger, "small-primary")
        offers = [button("With the saved model", actions["compare-saved"].trigger, "small")]
        offers.append(runtime := button("With ONNX Runtime", actions["compare-onnxruntime"].trigger, "small"))
        actions["compare-onnxruntime"].enabledChanged.connect(runtime.setVisible)
        offers.append(half := button("With float16", actions["compare-float16"].trigger, "small"))
        actions["compare-float16"].enabledChanged.connect(half.setVisible)
        self._hint = Hint(PURPOSE)
        start = column(None, self._hint, row(None, self.choose, None), row(None, *offers, None), None, spacing=6)
        found = column(self.verdict, ways, self.sheet, margins=(12, 6, 8, 0), spacing=5, grow=2)
        self._stack = stack(frame("", start), frame("", found))
        self.setLayout(self._stack)
        self.sheet.chosen.connect(self._go)
        self.kind.changed.connect(self._list)
        self.kind.changed.connect(self._find_selection)
        self._comparing.changed.connect(self._refresh)
        self._comparing.finished.connect(self._show_first)

    def go_to_first_divergence(self) -> None:
        if (result := self._comparing.result) and (pair := result.first_divergence):
            self.kind.choose("values" if result.has_inner_values else "outputs")
            self._go_to(pair)

    def _show_first(self) -> None:
        if result := self._comparing.result:
            if (inputs := self._workspace.feeder.inputs) and result.values.pairs and inputs.caveat:
                self._workspace.news.emit(inputs.caveat)
            changed = next((pair for pair in _worst_first(result.tensors.pairs) if pair.differs), None)
            self.kind.choose("outputs" if result.outputs and (result.first_divergence or not changed) else "tensors")
            if result.first_divergence:
                self._workspace.diagram.colour_by(BY_ERROR)
            if pair := result.first_divergence or changed:
                self._go_to(pair)
            if result.nodes and result.a.graph and result.b.graph and result.a.graph.source is result.b.graph.source:
                self.kind.choose("nodes")

    def _go_to(self, pair: Pair) -> None:
        self.sheet.select(lambda entry: entry.pair is pair)
        self._go(PairRow(pair.a, pair.b, pair))

    def _refresh(self) -> None:
        result, reference, diagram = self._comparing.result, self._comparing.reference, self._workspace.diagram
        if not reference and diagram.colouring is BY_ERROR:
            diagram.colour_by(None)
        self._hint.setText(f"Comparing with {reference.title}…" if reference else PURPOSE)
        self._stack.setCurrentIndex(result is not None)
        if result:
            notes = [*result.notes, f"B is {result.b.title}."]
            if result.first_divergence and _outputs_agree(result):
                notes.insert(0, "The outputs still agree.")
            text = " ".join([account(result, self._comparing.own_errors), *notes])
            self.verdict.setText(_brief(text))
            self.verdict.setToolTip(tooltip(text))
            self.verdict.set_role(ROLES[result.verdict])
            self.repair.setVisible(self._comparing.narrow_pair is not None)
            self.first.setVisible(result.first_divergence is not None)
            for kind, each in self.kind.buttons.items():
                each.setVisible(bool(_entries(result, kind)))
            if self.kind.buttons[self.kind.value].isHidden():
                self.kind.choose(next((kind for kind in KINDS if _entries(result, kind)), "tensors"))
        self._list()

    def _list(self) -> None:
        kind, result = self.kind.value, self._comparing.result
        entries = _entries(result, kind) if result else []
        hidden = {
            B_COLUMN: all(_partner(entry) == SAME_NAME for entry in entries),
            OWN_COLUMN: not (kind == "values" and self._comparing.own_errors),
            TOP1_COLUMN: not any(entry.top1 for entry in entries),
        }
        self.sheet.show_columns(
            lambda number: number <= B_COLUMN if kind in ("unpaired", "nodes") else not hidden.get(number)
        )
        self.sheet.fill(entries, f"No {kind} were compared.")

    def _find_selection(self) -> None:
        if key := self._workspace.selection.key:
            self.sheet.select(lambda entry: entry.a == key.name)

    def _go(self, entry: PairRow) -> None:
        # Only the worst sample's values are at hand. It comes first, but the sheet may be sorted otherwise.
        samples = result.samples if (result := self._comparing.result) and self._comparing.folder else ()
        is_other_sample = self.kind.value == "samples" and samples and entry.pair is not samples[0].worst
        if (graph := self._workspace.document.graph) and self.kind.value == "nodes":
            if entry.title in graph.by_name:
                self._workspace.select_node(graph.by_name[entry.title])
        elif entry.a and not is_other_sample:
            self._workspace.selection.show_difference(entry.pair is not None)
            self._workspace.point_at(
                Key(entry.a), entry.pair.difference.element if entry.pair and entry.pair.difference else None
            )

    def _columns(self) -> list[Column[PairRow]]:
        def ink(entry: PairRow) -> str:
            return entry.ink or (INKS[entry.pair.verdict] if entry.pair else "text")

        def measure(
            title: str, width: int, figure: Callable[[Difference], float], digits: int, tip: str, own: bool = False
        ) -> Column[PairRow]:
            def number(entry: PairRow) -> float | None:
                found = self._comparing.own_errors.get(entry.a) if own else entry.pair and entry.pair.difference
                return figure(found) if found else None

            def text(entry: PairRow) -> str:
                return "" if (value := number(entry)) is None else number_text(value, digits).replace("inf", "∞")

            return Column(title, text, width, number, (lambda _: "text") if own else ink, tip)

        relative = attrgetter("relative")
        return [
            Column("A", lambda entry: entry.title or (entry.pair and entry.pair.node) or entry.a, ink=ink),
            Column("B", _partner, ink=lambda _: "muted"),
            measure("LARGEST", 66, lambda each: math.inf if each.faults else each.largest, 3, LARGEST_TIP),
            measure("RELATIVE", 64, relative, 2, RELATIVE_TIP),
            measure("OWN", 58, relative, 2, OWN_TIP, own=True),
            measure("COSINE", 74, lambda each: round(each.cosine, 6), 6, "Of the angle between the two"),
            measure("SNR dB", 54, lambda each: each.snr, 3, "B's power over that of the error"),
            Column(
                "TOP-1",
                lambda entry: top1_text(entry.top1),
                84,
                lambda entry: entry.top1[0] / entry.top1[1] if entry.top1 else None,
                ink,
                "Where both put the same class first",
            ),
        ]


def _outputs_agree(result: Comparison) -> bool:
    return bool(result.outputs) and all(each.pair and not each.differs for each in result.outputs)


def _brief(text: str) -> str:
    """If it is long, names keep only their ends, and then the figures go. The tooltip holds all of it."""
    if len(text) > LONGEST_ACCOUNT:
        text = re.sub(r"(?<= ')[^' ]{4,}([^' ]{28}')", r"…\1", text)
    if len(text) > LONGEST_ACCOUNT:
        text = re.sub(r"The (error reaches|output '[^']*' is not (within|at)) .*?\. ", "", text)
    return text if len(text) <= LONGEST_ACCOUNT else f"{text[:LONGEST_ACCOUNT].rpartition(' ')[0]} …"


def _entries(result: Comparison, kind: str) -> list[PairRow]:
    match kind:
        case "outputs":
            return [
                PairRow(each.pair.a, each.pair.b, each.pair, each.name, each.top1, "error" * each.differs)
                if each.pair
                else PairRow("", each.problem, title=each.name, ink="attention")
                for each in result.outputs
            ]
        case "samples":
            return [
                PairRow(each.worst.a if each.worst else "", "", each.worst, each.name, each.top1, ROLES[each.verdict])
                for each in result.samples
            ]
        case "nodes":
            return [PairRow("", each.what, title=each.node, ink="attention") for each in result.nodes]
        case "unpaired":
            pairings = result.values, result.tensors
            ours = [PairRow(name, "") for each in pairings for name in each.only_a]
            return ours + [PairRow("", name) for each in pairings for name in each.only_b]
    pairs = _worst_first(result.tensors.pairs) if kind == "tensors" else result.values.pairs * result.has_inner_values
    return [PairRow(pair.a, pair.b, pair) for pair in pairs]


def _partner(entry: PairRow) -> str:
    if (pair := entry.pair) is None:
        return entry.b
    notes = [*["other shape"] * (not pair.difference), *["transposed"] * bool(pair.axes)]
    notes += ["rewritten"] * (pair.verdict == "rewritten")
    return ", ".join([SAME_NAME if pair.b in (pair.a, entry.title) else f"{pair.b}, by {pair.how}", *notes])


def _worst_first(pairs: Iterable[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: (not pair.differs, -pair.error))
