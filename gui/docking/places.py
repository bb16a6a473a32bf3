"""The docks, and the panels in each. The workbench and the Window menu are both made from this table."""

from typing import NamedTuple

from PySide6.QtCore import Qt

Area = Qt.DockWidgetArea


class PanelPlace(NamedTuple):
    title: str
    attribute: str
    """Of the workbench."""
    dock: str
    needs_graph: bool = True
    on_demand: bool = False
    """It has a tab only once it has been asked for."""


DOCKS = {
    "Lists": (Area.LeftDockWidgetArea, "Show the lists"),
    "Edits": (Area.LeftDockWidgetArea, "Show the history"),
    "Run": (Area.BottomDockWidgetArea, "Show the run"),
    "Inspector": (Area.RightDockWidgetArea, "Show the inspector"),
}
"""The side of each, and the title of its command."""
PANELS = (
    PanelPlace("Tensors", "tensors", "Lists", needs_graph=False),
    PanelPlace("Nodes", "nodes", "Lists"),
    PanelPlace("Runs", "runs", "Lists"),
    PanelPlace("History", "history", "Edits", needs_graph=False),
    PanelPlace("Breakpoints", "breakpoints", "Edits"),
    PanelPlace("What if", "what_ifs", "Edits"),
    PanelPlace("Inspector", "inspector", "Inspector", needs_graph=False),
    PanelPlace("Timeline", "timeline", "Run"),
    PanelPlace("Call stack", "call_stack", "Run"),
    PanelPlace("Training", "training", "Run"),
    PanelPlace("Profile", "profile", "Run"),
    PanelPlace("Compare", "compare", "Run", needs_graph=False),
    PanelPlace("Repair", "repair", "Run", on_demand=True),
    PanelPlace("Metadata", "metadata", "Run", needs_graph=False, on_demand=True),
    PanelPlace("Problems", "problems", "Run", needs_graph=False),
)


def panels_in(dock: str) -> list[PanelPlace]:
    return [each for each in PANELS if each.dock == dock]
