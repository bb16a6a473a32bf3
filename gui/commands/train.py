"""The Train menu."""

from collections.abc import Callable

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context


def menu(context: Context) -> Menu:
    training, files = context.workspace.training, context.files

    def trainable() -> bool:
        return context.workspace.debugger.session is not None

    def at_rest() -> bool:
        return training.can_start

    def command(id: str, title: str, run: Callable[[], object], enabled: Callable[[], bool], keys: str = "") -> Command:
        def in_view() -> None:
            context.workbench.show_panel("Training")
            run()

        return Command(id, title, in_view, keys, enabled=enabled)

    entries = [
        command("train", "Start or pause training", training.start_or_pause, trainable, "F8"),
        command("train-step", "Train one step", training.one_step, at_rest, "Ctrl+F8"),
        command("train-stop", "Stop training", training.stop, lambda: training.under_way, "Shift+F8"),
        None,
        command("data-present", "Train on the present input and target", lambda: training.choose(path=None), at_rest),
        command("data-file", "Train on an .npz file…", lambda: files.choose_data(folder=False), at_rest),
        command("data-folder", "Train on a folder…", lambda: files.choose_data(folder=True), at_rest),
        None,
        command(
            "train-settings", "Hyperparameters, batches and frozen tensors…", context.choose_training_settings, at_rest
        ),
    ]
    return Menu("&Train", entries)
