"""The View menu: themes, the overview, and how the tensors are listed."""

from netloupe.gui.commands import tree
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context


def menu(context: Context) -> Menu:
    def theme(name: str, title: str) -> Command:
        return Command(
            f"theme-{name}", title, lambda: context.set_theme(name), checked=lambda: context.theme_choice == name
        )

    themes = theme("system", "Theme of the system"), theme("dark", "Dark theme"), theme("light", "Light theme")
    document = context.workspace.document
    overview = Command(
        "overview",
        "Overview of the tensors",
        lambda: context.workbench.toggle_overview(),
        enabled=lambda: document.graph,
        shown=lambda: document.graph,
        checked=lambda: document.graph is not None and context.workbench.shows_overview,
        tip="Show the tensors' sizes and statistics in place of the graph",
    )
    return Menu("&View", [overview, tree.menu(context), None, *themes])
