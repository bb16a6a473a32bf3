"""A slider for each axis that the main slice and the table do not run along."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from netloupe.gui.inspector.focus import Focus
from netloupe.gui.look.widgets import RIGHT, Label


class Sliders(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus = focus
        self.rows: list[tuple[Label, QSlider, Label]] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(14, 6, 14, 8)
        self._grid.setVerticalSpacing(4)
        focus.changed.connect(self._refresh)
        focus.moved.connect(self._refresh)

    def _refresh(self) -> None:
        reading, position = self._focus.reading, self._focus.position
        axes = reading.axes.sliders if reading else ()
        while len(self.rows) < len(axes):
            self._add_row()
        for number, (name, slider, figure) in enumerate(self.rows):
            for widget in (name, slider, figure):
                widget.setVisible(number < len(axes))
            if reading and number < len(axes):
                axis, size = axes[number], reading.axes.shape[axes[number]]
                name.setText(reading.axes.names[axis])
                figure.setText(f"{position[axis]} / {size}")
                with QSignalBlocker(slider):
                    slider.setAccessibleName(f"Axis {name.text()}")
                    slider.setRange(0, size - 1)
                    slider.setPageStep(max(1, size // 8))
                    slider.setValue(position[axis])

    def _add_row(self) -> None:
        number = len(self.rows)
        name, slider, figure = Label(role="muted"), QSlider(Qt.Orientation.Horizontal), Label()
        name.setMinimumWidth(18)
        figure.setMinimumWidth(58)
        figure.setAlignment(RIGHT)
        slider.valueChanged.connect(partial(self._slid, number))
        self.rows.append((name, slider, figure))
        for place, widget in enumerate(self.rows[-1]):
            self._grid.addWidget(widget, number, place)

    def _slid(self, number: int, index: int) -> None:
        if reading := self._focus.reading:
            self._focus.move({reading.axes.sliders[number]: index})
