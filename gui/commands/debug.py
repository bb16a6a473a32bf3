"""The Debug menu: breakpoints, precision, what-ifs and explanations."""

from functools import partial

from netloupe.engine import Breakpoint, Key
from netloupe.engine.memory import GB, default_budget, size_text
from netloupe.engine.running.alterations import PRECISIONS
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.dialogs import ask_for_number
from netloupe.gui.graph_layout.colourings import BY_GRADIENT
from netloupe.gui.state.breakpoints import ON_NAN


def menu(context: Context) -> Menu:
    workspace, debugger = context.workspace, context.workspace.debugger
    breakpoints = debugger.breakpoints

    def runnable() -> bool:
        return debugger.session is not None

    def nodes() -> list[str]:
        return [each.name for each in workspace.selection.nodes] if workspace.selected_node else []

    def toggle_here() -> None:
        graph = workspace.diagram.graph
        assert graph
        names = [name for name in nodes() if name in breakpoints.nodes]
        computing = (name for name in nodes() if not graph.data.isdisjoint(graph.by_name[name].outputs))
        for name in names or [next(computing, nodes()[0])]:
            breakpoints.toggle_at(name)

    def toggle_operator() -> None:
        if node := workspace.selected_node:
            breakpoints.toggle(Breakpoint(op=node.op))

    def new_breakpoint() -> None:
        from netloupe.gui.debugging.breakpoints import BreakpointDialog

        context.workbench.show_panel("Breakpoints")
        BreakpointDialog(context.window(), workspace).open()

    def everywhere(name: str) -> Command:
        return Command(
            f"precision-{name}",
            f"Run in {name}",
            partial(debugger.set_precision, name),
            enabled=runnable,
            checked=lambda: debugger.alterations.precision.default == name,
        )

    def here(name: str) -> Command:
        return Command(
            f"node-{name}",
            f"Run the selection in {name}",
            lambda: debugger.set_precision_of(nodes(), name),
            enabled=lambda: any(debugger.alterations.precision.of(each) != name for each in nodes()),
        )

    def paused_at(id: str, title: str, place: str) -> Command:
        def go() -> None:
            context.workbench.pause.go(source=place == "source")

        return Command(id, title, go, enabled=lambda: getattr(debugger.paused, place, None))

    def before_and_after() -> None:
        if graph := workspace.document.graph:
            if reference := workspace.comparing.reference:
                workspace.comparing.end()
                workspace.news.emit(f"The comparison with {reference.title} has ended: B is now the model as saved")
            workspace.selection.show_difference(True)
            workspace.point_at(Key(next(iter(graph.outputs.values()))))
            context.workbench.show_panel("Inspector")

    def why() -> None:
        context.workbench.show_panel("Inspector")
        context.workbench.inspector.explain()

    def can_explain() -> bool:
        """Over a whole scan, the last question would pass for one about the voxel under the crosshair."""
        may_repeat = runnable() and not workspace.selection.shows_scan
        return bool(context.probe or (may_repeat and context.workbench.inspector.why.last))

    def find_vanishing() -> None:
        (bar := context.workbench.inspector.why).finish()
        workspace.diagram.colour_by(BY_GRADIENT)
        context.workbench.show_panel("Problems")
        workspace.vanishing.start(bar.last.probe if bar.last else None)

    def choose_budget() -> None:
        def chosen(gigabytes: float) -> None:
            context.set_budget(round(gigabytes * GB) or None)

        text = "The most gigabytes of values to keep. Others are computed again when needed.\n"
        text += f"0 is half of the memory: {size_text(default_budget())}."
        ask_for_number(context.window(), "Memory budget", text, (debugger.budget or 0) / GB, chosen)

    entries: list[Command | Menu | None] = [
        Command("breakpoint", "Set or remove a breakpoint here", toggle_here, "F9", "circle-medium", nodes),
        Command("operator-breakpoint", "Break at every node of this operator", toggle_operator, enabled=nodes),
        Command(
            "break-on-nan",
            "Break on NaN or Inf",
            partial(breakpoints.toggle, ON_NAN),
            "Ctrl+Shift+N",
            enabled=runnable,
            checked=lambda: breakpoints.on_nan,
            tip="Pause at the first value or gradient that holds NaN or Inf",
        ),
        Command("first-nan", "Run to the first NaN or Inf", debugger.find_nan, enabled=runnable),
        Command("new-breakpoint", "Break on a condition…", new_breakpoint, "Shift+F9", enabled=runnable),
        Command(
            "clear-breakpoints",
            "Remove all breakpoints",
            breakpoints.clear,
            "Ctrl+Shift+F9",
            enabled=lambda: breakpoints.all,
        ),
        paused_at("offender", "Go to the offending element", "spot"),
        paused_at("fault-source", "Go to where the fault came from", "source"),
        None,
        Menu("Precision", [*map(everywhere, PRECISIONS), None, *map(here, PRECISIONS)]),
        Command(
            "before-and-after",
            "Show the output before and after",
            before_and_after,
            "Ctrl+Shift+D",
            enabled=lambda: workspace.document.graph and workspace.document.graph.outputs,
            tip="The output with the edits and what-ifs, beside that of the saved model",
        ),
        Command(
            "why",
            "Why this prediction?",
            why,
            "F4",
            "help-circle-outline",
            can_explain,
            tip="Lay a map of what counts for the element or selection over the input",
        ),
        Command(
            "vanishing",
            "Where does the gradient die?",
            find_vanishing,
            enabled=runnable,
            tip="Go backward from the loss or, without a target, from the prediction, and find where it vanishes",
        ),
        None,
        Command("budget", "Memory budget…", choose_budget, icon="memory"),
    ]
    return Menu("&Debug", entries)
