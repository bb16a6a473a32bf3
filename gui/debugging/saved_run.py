"""A saved run, opened: what it was, its steps, and its arrays, which show in the inspector."""

import math
from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from netloupe.engine import Key, SavedRun
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.wording import counted
from netloupe.gui.dialogs import Dialog
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.training.plots import LossPlot
from netloupe.gui.widgets.controls import Label, Line, button, column, row
from netloupe.gui.widgets.sheet import FIT, Column, Sheet
from netloupe.gui.widgets.wording import joined, number_text, time_text


@dataclass(frozen=True)
class ArrayRow:
    key: Key
    op: str
    seconds: float | None = None
    summary: Statistics | None = None


class SavedRunWindow(Dialog):
    def __init__(self, parent: QWidget, workspace: Workspace, run: SavedRun) -> None:
        super().__init__(parent, "Saved run")
        self._workspace, self._run, self.sheet = workspace, run, Sheet("Steps of the run", _columns(run))
        steps = [
            ArrayRow(key, step.op, step.record.seconds, each)
            for step in run.steps
            for key, each in step.record.statistics.items()
        ]
        made = {entry.key for entry in steps}
        self.sheet.fill([*(ArrayRow(key, "input") for key in run.arrays if key not in made), *steps])
        facts = joined(
            f"{run.created.astimezone():%Y-%m-%d %H:%M}",
            *(str(run.settings.get(topic, "")) for topic in ("inputs", "precision")),
            f"{counted(len(run.steps), 'step')} in {time_text(run.seconds)}",
            None if run.loss is None else f"loss {run.loss:.5g}",
        )
        parts: list[QWidget] = [Line(run.name, "title"), Line(facts, "muted")]
        if losses := [(number, loss) for number, loss in enumerate(run.losses, 1) if math.isfinite(loss)]:
            parts.append(curve := LossPlot())
            curve.show_losses(*map(list, zip(*losses, strict=True)))
            curve.setFixedHeight(120)
        self.again = button("Run again on its inputs", self._replay)
        self.again.setEnabled(workspace.document.graph is not None)
        hint = Label("Click a row with a dot to see its array in the inspector.", "caption")
        ways = row(hint, None, self.again, button("Close", self.close))
        self.setLayout(column(*parts, self.sheet, ways, margins=(16, 14, 16, 12), grow=len(parts)))
        self.resize(680, 460)
        self.sheet.chosen.connect(self._show)
        workspace.opened.connect(self.close)

    def _show(self, entry: ArrayRow) -> None:
        if tensor := self._run.arrays.get(entry.key):
            self._workspace.exhibit(entry.key._replace(part=self._run.name), tensor)

    def _replay(self) -> None:
        self._workspace.debugger.replay(self._run)
        self.close()


def _columns(run: SavedRun) -> list[Column[ArrayRow]]:
    def figure(title: str, name: str) -> Column[ArrayRow]:
        def number(entry: ArrayRow) -> float | None:
            value = getattr(entry.summary, name, math.nan)
            return None if math.isnan(value) else value

        return Column(title, lambda entry: "" if (value := number(entry)) is None else number_text(value), 62, number)

    def ink(entry: ArrayRow) -> str:
        faulty = entry.summary and entry.summary.has_faults
        return "error" if faulty else "text" if entry.key in run.arrays else "muted"

    return [
        Column("", lambda entry: "●" * (entry.key in run.arrays), 20, ink=lambda _: "accent"),
        Column("RESULT", lambda entry: str(entry.key), ink=ink),
        Column("OPERATOR", lambda entry: entry.op, FIT, ink=lambda _: "muted"),
        Column(
            "TIME", lambda entry: time_text(entry.seconds) if entry.seconds else "", 62, lambda entry: entry.seconds
        ),
        *(figure(*each) for each in (("MIN", "minimum"), ("MAX", "maximum"), ("MEAN", "mean"), ("NAN", "nans"))),
    ]
