"""The Window menu: going to a panel, and which docks show."""

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.docking.places import DOCKS, PANELS, PanelPlace


def menu(context: Context) -> Menu:
    document = context.workspace.document

    def panel(place: PanelPlace) -> Command:
        return Command(
            f"panel-{place.title.lower().replace(' ', '-')}",
            f"Go to {place.title}",
            lambda: context.workbench.show_panel(place.title),
            enabled=lambda: document.model,
            shown=lambda: document.graph or not place.needs_graph,
        )

    def dock(number: int, name: str) -> Command:
        return Command(
            f"dock-{name.lower()}",
            DOCKS[name][1],
            lambda: context.workbench.toggle_dock(name),
            f"Ctrl+{number}",
            enabled=lambda: document.model,
            checked=lambda: document.model is not None and context.workbench.shows(name),
        )

    reset = Command(
        "reset-layout", "Reset the layout", lambda: context.workbench.reset_layout(), enabled=lambda: document.model
    )
    docks = [dock(number, name) for number, name in enumerate(DOCKS, 1)]
    return Menu("&Window", [*map(panel, PANELS), None, *docks, None, reset])
