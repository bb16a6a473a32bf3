"""A slider for each axis that the main slice and the table do not run along, and one for the overlay's opacity."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.widgets.controls import RIGHT, Label, connect_all

MOST_ROWS = 32
Row = tuple[Label, QSlider, Label]


class Sliders(QWidget):
    def __init__(self, focus: Focus, appearance: Appearance) -> None:
        super().__init__()
        self._focus, self._appearance = focus, appearance
        self.rows: list[Row] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(14, 0, 14, 6)
        self._grid.setVerticalSpacing(2)
        self.opacity = self._add_row(MOST_ROWS)
        self.opacity[0].setText("Opacity")
        self.opacity[1].setAccessibleName("Opacity of the overlay")
        self.opacity[1].setRange(0, 100)
        self.opacity[1].valueChanged.connect(lambda percent: appearance.set_opacity(percent / 100))
        connect_all(self._refresh, appearance.changed, focus.changed, focus.moved)

    def _refresh(self) -> None:
        reading, position = self._focus.reading, self._focus.position
        axes = reading.axes.sliders if reading else ()
        while len(self.rows) < len(axes):
            self.rows.append(added := self._add_row(number := len(self.rows)))
            added[1].valueChanged.connect(partial(self._slid, number))
        for widget in self.opacity:
            widget.setVisible(reading is not None and self._appearance.overlay_of(reading) != "none")
        self.opacity[2].setText(f"{self._appearance.opacity:.0%}")
        with QSignalBlocker(self.opacity[1]):
            self.opacity[1].setValue(round(100 * self._appearance.opacity))
        for number, (name, slider, figure) in enumerate(self.rows):
            for widget in (name, slider, figure):
                widget.setVisible(number < len(axes))
            if reading and number < len(axes):
                axis, size = axes[number], reading.axes.shape[axes[number]]
                plane = reading.axes.plane_name(reading.axes.planes[0]) if axis in reading.axes.shown else ""
                name.setText(plane or reading.axes.names[axis])
                figure.setText(f"{position[axis]} / {size}")
                with QSignalBlocker(slider):
                    slider.setAccessibleName(f"Axis {name.text()}")
                    slider.setRange(0, size - 1)
                    slider.setPageStep(max(1, size // 8))
                    slider.setValue(position[axis])

    def _add_row(self, number: int) -> Row:
        name, slider, figure = Label(role="muted"), QSlider(Qt.Orientation.Horizontal), Label()
        name.setMinimumWidth(18)
        figure.setMinimumWidth(58)
        figure.setAlignment(RIGHT)
        for place, widget in enumerate((name, slider, figure)):
            self._grid.addWidget(widget, number, place)
        return name, slider, figure

    def _slid(self, number: int, index: int) -> None:
        if reading := self._focus.reading:
            axis, appearance = reading.axes.sliders[number], self._appearance
            self._focus.move({axis: index})
            # Labels are the same for every channel, so whoever picks one wants to see it.
            shows_labels = appearance.overlay != "labels" and appearance.shows_labels(reading)
            if axis == reading.axes.channel and shows_labels:
                appearance.set_overlay("values")
