"""The Scan menu: segmenting whole scans, and finding where that went wrong."""

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.dialogs import ALL_FILES, file_dialog


def menu(context: Context) -> Menu:
    workspace, segmenting, selection = context.workspace, context.workspace.segmenting, context.workspace.selection

    files = context.files

    def is_fresh() -> bool:
        return bool(segmenting.current and segmenting.current.is_of(segmenting.revision))

    def can_point() -> bool:
        return selection.shows_scan and segmenting.shown is not None

    def step(count: int) -> None:
        context.workbench.scan.cases.step(count)

    def find_largest_error() -> None:
        appearance = context.workbench.inspector.appearance
        appearance.set_overlay("errors")
        segmenting.find_largest_error(hidden=appearance.hidden)

    def debug_voxel() -> None:
        segmenting.debug(context.workbench.inspector.focus.position)

    def compare() -> None:
        title = "Segment with this checkpoint too"
        file_dialog(context.window(), title, files.folder, [ALL_FILES], segmenting.compare_with).open()

    def has_several() -> bool:
        return len(segmenting.cases) > 1

    entries = [
        Command(
            "segment",
            "Segment scans…",
            context.choose_scans,
            "Ctrl+Shift+G",
            "brain",
            lambda: workspace.document.graph,
            tip="Segment a whole scan, or a folder of them",
        ),
        Command("stop-segmenting", "Stop segmenting", segmenting.stop, enabled=lambda: segmenting.busy),
        Command(
            "segment-rest",
            "Segment the rest",
            segmenting.resume,
            enabled=lambda: segmenting.has_rest,
            tip="The cases that are not segmented yet, or not since an edit",
        ),
        None,
        Command("show-scan", "Show the scan", selection.show_scan, "Ctrl+5", enabled=lambda: segmenting.current),
        Command("show-graph", "Show the graph", workspace.leave_scan, "Ctrl+6", enabled=lambda: selection.shows_scan),
        Command("next-case", "Next case", lambda: step(1), "Ctrl+PgDown", enabled=has_several),
        Command("previous-case", "Previous case", lambda: step(-1), "Ctrl+PgUp", enabled=has_several),
        Command(
            "largest-error",
            "Go to the largest error",
            find_largest_error,
            "Ctrl+Shift+J",
            enabled=lambda: can_point() and is_fresh() and segmenting.current and segmenting.current.case.target,
            tip="Go to the largest connected error in the classes that show",
        ),
        Command(
            "debug-voxel",
            "Debug this voxel",
            debug_voxel,
            "Ctrl+Return",
            enabled=can_point,
            tip="Run the patch that weighs most at the crosshair, to step through it",
        ),
        None,
        Command("compare-scans", "Compare with another checkpoint…", compare, enabled=lambda: segmenting.cases),
        Command(
            "end-scan-comparison",
            "Compare with the model as it is now",
            segmenting.end_comparison,
            enabled=lambda: any(each.earlier for each in segmenting.cases) or segmenting.other_title,
            tip="Forget the other checkpoint and the earlier labels. The next edit is held against these",
        ),
        None,
        Command(
            "save-labels", "Save this case's labels…", lambda: files.scans.save_labels(files.folder), enabled=is_fresh
        ),
        Command(
            "save-all-labels",
            "Save every case's labels…",
            lambda: files.scans.save_all_labels(files.folder),
            enabled=lambda: segmenting.fresh,
        ),
        Command(
            "export-scores",
            "Export the scores as CSV…",
            lambda: files.scans.export_scores(files.folder),
            enabled=lambda: segmenting.scores,
        ),
        Command(
            "keep-scores",
            "Keep the scores in the project",
            lambda: files.scans.keep_scores(files.save_saved_items),
            enabled=lambda: segmenting.scores,
        ),
        None,
        Command(
            "close-scans",
            "Close the scans",
            lambda: files.scans.unless_unsaved(workspace.close_scans),
            enabled=lambda: segmenting.cases,
        ),
    ]
    return Menu("&Scan", entries)
