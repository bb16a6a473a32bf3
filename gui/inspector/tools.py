"""The row of small buttons beside the readout. Each opens some commands of the Tensor menu that apply."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QToolButton

from netloupe.gui.inspector.choices import ACTIVATIONS, COLOUR_MAPS, CT_WINDOWS, LANDMARKS, OVERLAYS
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Themed, offer, row

GESTURES = "Wheel scrubs, double click enlarges. Ctrl+wheel zooms, Ctrl+drag pans, Shift+drag selects"
TOOLS = {
    "crosshairs-gps": (
        f"Go to an extreme, or zoom.\n{GESTURES}",
        [*(f"go-to-{name}" for name in LANDMARKS), "", "slice-zoom-in", "slice-zoom-out", "slice-fit", "enlarge-slice"],
    ),
    "palette-outline": (
        "Colours",
        [
            *(f"colours-{name}" for name in COLOUR_MAPS),
            *("", "rgb", "hold-window", "reset-window", ""),
            *(f"window-{name}" for name in CT_WINDOWS),
        ],
    ),
    "layers-outline": (
        "Lay it over the input",
        [
            *(f"overlay-{name}" for name in OVERLAYS),
            *("", "outlines", "hide-class", "only-class", "show-classes", ""),
            *(f"activation-{name or 'auto'}" for name in ACTIVATIONS),
        ],
    ),
    "axis-arrow": ("Assign axes", ["assign-axes"]),
    "pin-outline": ("Pin this tensor beside the next ones", ["pin-tensor"]),
    "tray-arrow-up": ("Copy or export", ["copy-values", "export-tensor", "export-labels", "export-figure"]),
}


class ToolButtons(Themed):
    def __init__(self, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._actions = actions
        self.by_icon = {icon: QToolButton() for icon in TOOLS}
        for button, (tip, ids) in zip(self.by_icon.values(), TOOLS.values(), strict=True):
            button.setProperty("role", "tool")
            button.setIconSize(QSize(16, 16))
            button.setToolTip(tip)
            button.setAccessibleName(tip.splitlines()[0])
            if len(ids) == 1:
                action = actions[ids[0]]
                button.setCheckable(action.isCheckable())
                button.clicked.connect(action.trigger)
                action.toggled.connect(button.setChecked)
            else:
                button.clicked.connect(partial(self._offer, button, ids))
            for id in filter(None, ids):
                actions[id].enabledChanged.connect(self._show_those_of_use)
        self.setLayout(row(*self.by_icon.values(), spacing=0))
        self.recolour()
        self._show_those_of_use()

    def recolour(self) -> None:
        for icon, button in self.by_icon.items():
            button.setIcon(theme.icon(icon, theme.current().muted))

    def _offer(self, button: QToolButton, ids: Sequence[str]) -> None:
        offer(self, self._actions, ids, button.mapToGlobal(button.rect().bottomLeft()))

    def _show_those_of_use(self) -> None:
        for button, (_, ids) in zip(self.by_icon.values(), TOOLS.values(), strict=True):
            button.setVisible(any(self._actions[id].isEnabled() for id in ids if id and id != "overlay-none"))
