"""The commands of the Compare menu that find and restore the layers which quantising hurt."""

from functools import cache, partial
from pathlib import Path

from netloupe.gui.commands.command import Command
from netloupe.gui.commands.context import Context
from netloupe.gui.dialogs import export_dialog, file_dialog
from netloupe.gui.state.repairing import has_halves
from netloupe.io import load


def commands(context: Context) -> list[Command]:
    workspace, repairing, document = context.workspace, context.workspace.repairing, context.workspace.document

    def start() -> None:
        """The file of a comparison needs no choosing again."""
        if (other := workspace.comparing.narrow_pair) and not repairing.other:
            repairing.start(other)
        else:
            context.files.choose("The model that this one was quantised from, or its quantised form", start_with)

    def start_with(path: Path) -> None:
        repairing.start(cache(partial(load, path)))

    def choose_samples() -> None:
        file_dialog(
            context.window(), "Measure on the samples in", context.files.folder, [], repairing.set_folder
        ).open()

    def save() -> None:
        def write(path: Path) -> None:
            repairing.save(path, workspace.files_read, lambda: workspace.news.emit(f"Saved {path.name}"))

        suggested = context.files.folder / f"{document.path.stem if document.path else 'model'}-mixed.onnx"
        export_dialog(context.window(), "Save the mixed model", suggested, {"ONNX model (*.onnx)": ".onnx"}, write)

    def start_in_float16() -> None:
        """A model that is narrow already takes its float32 layers from the original."""
        if document.model and has_halves(document.model):
            context.files.choose("Open the float32 model that this one was made from", start_with)
        else:
            repairing.start(lambda: "float16")

    def can_start() -> bool:
        return bool(document.graph and document.model and not document.model.missing_weights)

    def is_ranked() -> bool:
        return repairing.repair is not None

    return [
        Command(
            "repair",
            "Which layers did quantising hurt?…",
            start,
            enabled=can_start,
            tip="Measure each layer of a quantised or float16 model at the outputs, and restore the worst",
        ),
        Command(
            "repair-float16",
            "Which nodes must stay in float32?",
            start_in_float16,
            enabled=can_start,
            tip="Make a float16 model from this one, and keep in float32 what hurts the outputs",
        ),
        Command("repair-samples", "Measure the layers on a folder of samples…", choose_samples, enabled=is_ranked),
        Command(
            "repair-present",
            "Measure the layers on the present inputs",
            lambda: repairing.set_folder(None),
            enabled=lambda: repairing.folder,
        ),
        Command(
            "repair-best",
            "Restore the worst layers",
            lambda: context.workbench.repair.best.click(),
            enabled=is_ranked,
        ),
        Command("repair-untick", "Restore no layer", lambda: repairing.tick(()), enabled=lambda: repairing.ticked),
        Command("repair-save", "Save the mixed model…", save, icon="export", enabled=lambda: repairing.mixed),
        Command("end-repair", "End the repair", repairing.end, enabled=lambda: repairing.other),
    ]
