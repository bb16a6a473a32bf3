"""The docks, the panels in each, and when each appears. The workbench and the Window menu are made from this table."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import Qt

from netloupe.engine import Phase
from netloupe.gui.state.breakpoints import ON_NAN
from netloupe.gui.state.workspace import Workspace

Area = Qt.DockWidgetArea


class PanelPlace(NamedTuple):
    title: str
    attribute: str
    """Of the workbench."""
    dock: str
    appears: Callable[[Workspace], object] | None = None
    """Whether it has something to say, if it has not always. Any panel can also be asked for."""
    needs_graph: bool = True
    stays: bool = True
    """Once it has appeared, until it is closed or another model opens. So stepping back and forth moves nothing."""
    comes_forward: bool = False
    """On appearing, since it answers what the user has just done."""
    height: float = 0
    """The share of the workbench that it needs, if the usual height is too little. It then runs under the lists."""


def _has_run(workspace: Workspace) -> object:
    debugger, run = workspace.debugger, workspace.debugger.run
    return debugger.paused or debugger.interruption or (run and 0 < run.end_of(Phase.FORWARD) <= run.cursor)


def _has_problems(workspace: Workspace) -> object:
    """A checkpoint's overview counts them, and needs the room."""
    return workspace.document.graph and (workspace.problems.count or _has_run(workspace))


def _has_saved_runs(workspace: Workspace) -> object:
    return (model := workspace.document.model) and model.runs


def _has_history(workspace: Workspace) -> object:
    return (model := workspace.document.model) and (model.can_undo or model.can_redo or model.snapshots)


def _has_breakpoints(workspace: Workspace) -> object:
    """The toolbar shows the one on NaN."""
    return set(workspace.debugger.breakpoints.all) - {ON_NAN}


def _has_what_ifs(workspace: Workspace) -> object:
    """The toolbar shows a precision that all nodes share."""
    session, alterations = workspace.debugger.session, workspace.debugger.alterations
    return session and (session.supplied or alterations.overrides or alterations.precision.nodes)


def _has_bodies(workspace: Workspace) -> object:
    return (graph := workspace.document.graph) and graph.bodies


def _has_training(workspace: Workspace) -> object:
    return workspace.training.under_way or workspace.training.data.path


def _has_metadata(workspace: Workspace) -> object:
    """A checkpoint's overview has it already."""
    return (model := workspace.document.model) and model.graph and model.details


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
    PanelPlace("Runs", "runs", "Lists", _has_saved_runs, needs_graph=False),
    PanelPlace("History", "history", "Edits", _has_history, needs_graph=False, comes_forward=True),
    PanelPlace("Breakpoints", "breakpoints", "Edits", _has_breakpoints, comes_forward=True),
    PanelPlace("What if", "what_ifs", "Edits", _has_what_ifs, comes_forward=True),
    PanelPlace("Inspector", "inspector", "Inspector", needs_graph=False),
    PanelPlace("Timeline", "timeline", "Run"),
    PanelPlace("Call stack", "call_stack", "Run", _has_bodies),
    PanelPlace("Metadata", "metadata", "Run", _has_metadata, needs_graph=False, height=0.35),
    PanelPlace("Problems", "problems", "Run", _has_problems, needs_graph=False, height=0.35),
    PanelPlace("Profile", "profile", "Run", _has_run, height=0.5),
    PanelPlace("Training", "training", "Run", _has_training, height=0.5),
    PanelPlace(
        "Compare", "compare", "Run", lambda each: each.comparing.reference, needs_graph=False, stays=False, height=0.62
    ),
    PanelPlace("Repair", "repair", "Run", lambda each: each.repairing.other, stays=False, height=0.62),
)
BY_TITLE = {each.title: each for each in PANELS}


def panels_in(dock: str) -> list[PanelPlace]:
    return [each for each in PANELS if each.dock == dock]
