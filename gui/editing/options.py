"""A form for the options of an operation, made from its fields."""

import re
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from netloupe.engine import EditError
from netloupe.engine.editing import Operation
from netloupe.engine.editing.statements import with_point
from netloupe.gui.dialogs import ALL_FILES, file_dialog
from netloupe.gui.widgets.controls import add_row, button, checkbox, choice, field, form, row


class Options(QWidget):
    changed = Signal()

    def __init__(self, kind: type[Operation], folder: Path) -> None:
        super().__init__()
        self.kind, self._folder, self.controls = kind, folder, dict[str, QWidget]()
        self._readers: dict[str, Callable[[], Any]] = {}
        self.setLayout(layout := form({}))
        for each in fields(kind):
            control, self._readers[each.name] = self._control(each)
            control.setAccessibleName(each.name)
            control.setToolTip(each.metadata["tip"])
            self.controls[each.name] = control
            if each.type is Path:
                add_row(layout, each.name, row(control, button("Choose…", self._choose_file, "small")))
            else:
                add_row(layout, each.name, control)

    @property
    def operation(self) -> Operation:
        return self.kind(**{name: read() for name, read in self._readers.items()})

    def _control(self, each: Field[Any]) -> tuple[QWidget, Callable[[], Any]]:
        if choices := each.metadata["choices"]:
            chooser = choice(each.name, {value: str(value) for value in choices}, each.default)
            chooser.currentIndexChanged.connect(self.changed)
            return chooser, chooser.currentData
        if each.type is bool:
            switch = checkbox("", bool(each.default))
            switch.toggled.connect(self.changed)
            return switch, switch.isChecked
        line = field(each.name, each.metadata["tip"], mono=each.type is not Path)
        line.setText(", ".join(map(str, each.default)) if isinstance(each.default, tuple) else str(each.default))
        line.textChanged.connect(self.changed)
        return line, lambda: _parsed(each, line.text())

    def _choose_file(self) -> None:
        line = self.controls["file"]
        assert isinstance(line, QLineEdit)
        file_dialog(self, self.kind.title, self._folder, [ALL_FILES], lambda path: line.setText(str(path))).open()


def _parsed(each: Field[Any], text: str) -> Any:
    if each.type in (str, Path):
        return with_point(text) if each.name == "expression" else text
    try:
        if each.type not in (int, float):
            return tuple(map(int, re.findall(r"[^\s,x×\[\]()]+", text)))
        number = with_point(text.strip())
        return int(number) if number.lstrip("+-").isdecimal() else float(number)
    except ValueError:
        raise EditError(f"{each.name}: '{text}' is not a number. {each.metadata['tip']}.") from None
