"""The row of small buttons beside the readout. Each opens some commands of the Tensor menu."""

from collections.abc import Mapping

from PySide6.QtCore import QSize
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QToolButton

from netloupe.gui.inspector.choices import ACTIVATIONS, COLOUR_MAPS, CT_WINDOWS, LANDMARKS, OVERLAYS
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Themed, menu_of, row

GESTURES = "Wheel scrubs, double click enlarges. Ctrl+wheel zooms, Ctrl+drag pans, Shift+drag selects"
TOOLS = {
    "crosshairs-gps": (
        f"Go to an extreme, or zoom.\n{GESTURES}",
        [*(f"go-to-{name}" for name in LANDMARKS), "", "slice-zoom-in", "slice-zoom-out", "slice-fit"],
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
                action.enabledChanged.connect(button.setEnabled)
                button.setEnabled(action.isEnabled())
                continue
            button.setMenu(menu_of(button, actions, ids))
            button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.setLayout(row(*self.by_icon.values(), spacing=0))
        self.recolour()

    def recolour(self) -> None:
        for icon, button in self.by_icon.items():
            button.setIcon(theme.icon(icon, theme.current().muted))
