"""Which panels have a tab: those that have something to say, and those that the user has asked for."""

from netloupe.gui.docking.places import PANELS, PanelPlace
from netloupe.gui.state.workspace import Workspace


class Presence:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._shown: set[PanelPlace] = set()
        self._speaking: set[PanelPlace] = set()

    def __contains__(self, panel: PanelPlace) -> bool:
        return self.is_possible(panel) and (not panel.appears or panel in self._shown)

    def is_possible(self, panel: PanelPlace) -> bool:
        return self._workspace.document.graph is not None or not panel.needs_graph

    def add(self, panel: PanelPlace) -> None:
        self._shown.add(panel)

    def remove(self, panel: PanelPlace) -> None:
        """Until it has something new to say."""
        self._shown.discard(panel)

    def clear(self) -> None:
        self._shown, self._speaking = set(), set()

    def update(self) -> list[PanelPlace]:
        """Those that have appeared."""
        speaking = {each for each in PANELS if each.appears and each.appears(self._workspace)}
        new = [each for each in PANELS if each in speaking - self._speaking - self._shown]
        self._shown -= {each for each in self._speaking - speaking if not each.stays}
        self._shown.update(new)
        self._speaking = speaking
        return new
