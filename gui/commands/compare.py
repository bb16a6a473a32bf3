"""The Compare menu, with the saved runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from netloupe.engine import SavedRun
from netloupe.engine.running.alterations import PRECISIONS
from netloupe.gui.commands import repair
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.dialogs import ALL_FILES, export_dialog, file_dialog
from netloupe.gui.state import gate
from netloupe.gui.state.comparing import AS_SAVED
from netloupe.io.comparing.references import Reference

FOR_CHECKPOINTS = (
    *("compare-file", "compare-folder", "compare-files", "compare-saved"),
    *("show-difference", "report", "copy-comparison", "end-comparison"),
)


def menu(context: Context) -> Menu:
    workspace, comparing, document = context.workspace, context.workspace.comparing, context.workspace.document

    def with_saved() -> None:
        if model := document.model:
            comparing.start(Reference.of_saved_model(AS_SAVED, model))

    def with_two_files() -> None:
        def choose(title: str, then: Callable[[Path], object]) -> None:
            file_dialog(context.window(), title, context.files.folder, [ALL_FILES], then).open()

        def graph_chosen(graph: Path) -> None:
            def start(weights: Path) -> None:
                comparing.start(Reference.of_file(graph, weights), [graph, "--weights-b", weights])

            choose(f"The weights of {graph.name}", start)

        choose("Compare with this graph", graph_chosen)

    def with_precision(name: str) -> Command:
        start = partial(comparing.start, Reference.of_precision(name))
        return Command(
            f"compare-{name}",
            f"Compare with itself in {name}",
            start,
            enabled=lambda: workspace.debugger.run and str(workspace.debugger.alterations.precision) != name,
        )

    def kept() -> list[Command]:
        runs = document.model.runs if document.model and document.graph else {}
        ways: dict[str, Callable[[SavedRun], object]] = {
            "Open": lambda run: context.workbench.runs.open_run(run),
            "Delete": context.files.delete_run,
            "Compare with": lambda run: comparing.start(Reference.of_saved_run(run)),
        }
        return [
            Command("", f"{verb} the run {name}", partial(ways[verb], runs[name])) for verb in ways for name in runs
        ]

    def snapshots() -> list[Command]:
        kept = document.model.snapshots if document.model else {}
        references = [Reference.of_snapshot(each) for each in kept.values()]
        return [Command("", f"Compare with {each.title}", partial(comparing.start, each)) for each in references]

    def choose_criteria() -> None:
        from netloupe.gui.debugging.criteria import CriteriaDialog

        CriteriaDialog(context.window(), comparing).open()

    def choose_samples() -> None:
        window = context.window()
        file_dialog(window, "Compare on the samples in", context.files.folder, [], comparing.set_folder).open()

    def export_report() -> None:
        def write(path: Path) -> None:
            comparing.write_report(path, workspace.files_read, lambda: workspace.news.emit(f"Saved {path.name}"))

        kinds = {"Web page (*.html)": ".html", "Markdown (*.md)": ".md"}
        export_dialog(context.window(), "Export the report", context.files.folder / "comparison.html", kinds, write)

    def save_run() -> None:
        from netloupe.gui.debugging.runs import SaveRunDialog

        context.workbench.show_panel("Runs")
        SaveRunDialog(context.window(), workspace, context.files.save_saved_items).open()

    def is_running() -> bool:
        return bool(comparing.result and comparing.result.outputs)

    saving = Command("save-run", "Save this run…", save_run, "Ctrl+R", enabled=lambda: workspace.debugger.cursor)
    repairs = repair.commands(context)
    entries: list[Command | Menu | None] = [
        Command(
            "compare-file",
            "Compare with a file…",
            context.files.choose_reference,
            "Ctrl+Shift+O",
            "compare-horizontal",
            lambda: document.model,
        ),
        Command(
            "compare-folder",
            "Compare with a model's folder…",
            partial(context.files.choose_reference, folder=True),
            enabled=lambda: document.model,
        ),
        Command(
            "compare-files", "Compare with a graph and its weights…", with_two_files, enabled=lambda: document.model
        ),
        Command("compare-saved", "Compare with the saved model", with_saved, enabled=lambda: document.model),
        Command(
            "compare-onnxruntime",
            "Compare with ONNX Runtime",
            lambda: comparing.start(Reference.of_onnxruntime(), ["--against", "onnxruntime"]),
            enabled=lambda: document.graph,
        ),
        *map(with_precision, PRECISIONS),
        Menu("Saved runs", [None, saving], kept),
        None,
        Command(
            "show-difference",
            "Show A, B and A − B",
            lambda: workspace.selection.show_difference(not workspace.selection.shows_difference),
            "Ctrl+D",
            enabled=lambda: workspace.selection.key,
            checked=lambda: workspace.selection.shows_difference,
        ),
        Command(
            "first-divergence",
            "Go to the first divergence",
            lambda: context.workbench.compare.go_to_first_divergence(),
            "F12",
            enabled=lambda: comparing.result and comparing.result.first_divergence,
        ),
        Command(
            "own-errors",
            "Find each node's own error",
            comparing.find_own_errors,
            enabled=lambda: comparing.result and comparing.result.has_inner_values,
            tip="Feed each node the reference's values, to tell the error that it makes from the one that it inherits. "
            "That does not say which layers hurt the outputs",
        ),
        Command("criteria", "Criteria for agreeing…", choose_criteria, enabled=is_running),
        Command("compare-samples", "Compare on a folder of samples…", choose_samples, enabled=is_running),
        Command(
            "compare-present",
            "Compare on the present inputs",
            lambda: comparing.set_folder(None),
            enabled=lambda: comparing.folder,
        ),
        Command("report", "Export the report…", export_report, icon="export", enabled=lambda: comparing.result),
        Command(
            "copy-comparison",
            "Copy the comparison as a command",
            partial(gate.copy_command, workspace),
            enabled=partial(gate.is_of_files, workspace),
            tip="A shell command with these files, inputs and criteria, whose exit status is 0 only if they agree",
        ),
        Command("end-comparison", "End the comparison", comparing.end, enabled=lambda: comparing.reference),
        None,
        *repairs[:2],
        Menu("This repair", repairs[2:]),
    ]
    for place, each in enumerate(entries):
        if each and not (isinstance(each, Command) and each.id in FOR_CHECKPOINTS):
            entries[place] = replace(each, shown=lambda: document.graph)
    return Menu("&Compare", entries, snapshots)
