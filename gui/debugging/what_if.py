"""The list of what the run does otherwise than the file says, each with a way to take it back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine.running.alterations import FULL
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import button, column, connect_all, row
from netloupe.gui.widgets.sheet import Column, Sheet

NONE_YET = "Select a value and set cells of it at the foot of the inspector, or choose Debug › Precision."


@dataclass(frozen=True)
class WhatIf:
    text: str
    value: str | None
    take_back: Callable[[], object] = field(compare=False)


class WhatIfs(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._debugger = workspace, workspace.debugger
        self.sheet = Sheet("What if", [Column("", lambda each: each.text, ink=lambda _: "attention")], headed=False)
        self.outputs = button("Output before and after", actions["before-and-after"].trigger, "link")
        self.remove = button("Take back", lambda: self._take_back(self.sheet.current), "link")
        ways = row(self.outputs, self.remove, None, margins=(8, 0, 8, 4))
        self.setLayout(column(self.sheet, ways, margins=(8, 4, 0, 0), spacing=2))
        self.sheet.chosen.connect(lambda each: workspace.select_value(each.value) if each.value else None)
        self.sheet.deleted.connect(self._take_back)
        connect_all(self._refresh, self._debugger.altered, self._debugger.feeder.fed)

    def _refresh(self) -> None:
        self.sheet.fill(list(self._all()), NONE_YET)
        self.remove.setVisible(bool(self.sheet.rows))

    def _take_back(self, chosen: WhatIf | None) -> None:
        """By default the latest."""
        (chosen or self.sheet.rows[-1]).take_back()

    def _all(self) -> Iterator[WhatIf]:
        debugger, precision = self._debugger, self._debugger.alterations.precision
        if not (session := debugger.session):
            return
        if precision.default != FULL:
            yield WhatIf(f"all nodes in {precision.default}", None, partial(debugger.set_precision, FULL))
        for node, kind in precision.nodes.items():
            output = next(iter(session.graph.all_nodes[node].outputs), None)
            yield WhatIf(f"{node} in {kind}", output, partial(debugger.set_precision_of, [node], precision.default))
        for name in session.supplied:
            yield WhatIf(f"{name} from a file", name, partial(debugger.withdraw, name))
        for each in debugger.alterations.overrides:
            yield WhatIf(str(each), each.value, partial(debugger.drop_override, each))
