"""The strip beside the canvas, with the minimap and the zoom buttons. There they can cover no node."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QGridLayout, QToolButton

from netloupe.gui.graph_view.canvas import Canvas
from netloupe.gui.graph_view.minimap import Minimap
from netloupe.gui.widgets.controls import column

WIDTH = 58
TOOLS = ("fold-all", "unfold-all", "zoom-out", "zoom-in", "find", "fit")
"""Two to a row."""


class Rail(QFrame):
    def __init__(self, canvas: Canvas, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.minimap, grid = Minimap(canvas), QGridLayout()
        self.setLayout(column(self.minimap, grid, margins=(2, 4, 2, 4), spacing=2, grow=0))
        self.setFixedWidth(WIDTH)
        for number, action in enumerate(map(actions.__getitem__, TOOLS)):
            grid.addWidget(tool := QToolButton(), *divmod(number, 2))
            tool.setDefaultAction(action)
            tool.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            tool.setProperty("role", "tool")
            tool.setVisible(action.isEnabled())
            action.enabledChanged.connect(tool.setVisible)
