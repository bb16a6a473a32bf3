"""The File menu."""

from functools import partial

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.commands.jobs import JOBS


def menu(context: Context) -> Menu:
    document, files = context.workspace.document, context.files

    def recent() -> list[Command]:
        return [Command("", each.title, partial(files.reopen, each), icon="history") for each in files.recent.openings]

    jobs = [Command(f"job-{each.id}", each.title, partial(context.start_job, each), icon=each.icon) for each in JOBS]
    entries: list[Command | Menu | None] = [
        Command("open", "Open…", files.choose_model, "Ctrl+O", "folder-open-outline"),
        Command(
            "open-folder",
            "Open a model's folder…",
            files.choose_folder,
            "Ctrl+Alt+O",
            "folder-outline",
            tip="A Hugging Face or nnU-Net folder, or a MONAI bundle",
        ),
        Menu("Open recent", [None, Command("forget-recent", "Clear the recent files", files.recent.clear)], recent),
        Menu("Start a job", jobs),
        Command("example", "Open the example", files.open_example, icon="cube-outline"),
        Command("example-scans", "Open the example, and segment its scans", files.open_example_scans, icon="brain"),
        None,
        Command("bind-weights", "Bind weights…", files.choose_weights, "", "link-variant", lambda: document.graph),
        Command(
            "bind-graph",
            "Open a graph for these weights…",
            files.choose_graph,
            icon="graph-outline",
            enabled=lambda: document.model and not document.graph,
        ),
        Command(
            "variant",
            "Choose a variant…",
            files.choose_variant,
            icon="swap-horizontal",
            enabled=lambda: document.variants[1:],
            tip="Another ONNX file of this Hugging Face folder, or its PyTorch weights",
        ),
        Command("pick-key", "Pick a key…", files.choose_key, icon="key-outline", enabled=lambda: document.keys),
        None,
        Command("save", "Save", files.save, "Ctrl+S", "content-save-outline", lambda: document.model),
        Command("save-as", "Save as…", files.saving.save_as, "Ctrl+Shift+S", enabled=lambda: document.model),
        Command(
            "export-tensors",
            "Export the selected tensors…",
            lambda: files.saving.export(context.workbench.tensors.selected_names),
            icon="export",
            enabled=lambda: document.model and context.workbench.tensors.has_selection,
            tip="Write them, as they are now, to a file of their own",
        ),
        Command(
            "recover",
            "Recover unsaved edits…",
            context.recovery.offer_again,
            icon="backup-restore",
            tip="Look for edits that a crash left behind",
        ),
        None,
        Command("close", "Close", files.close, "Ctrl+W", "close", lambda: document.model),
        Command("quit", "Quit", context.close, "Ctrl+Q"),
    ]
    return Menu("&File", entries)
