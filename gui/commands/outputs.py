"""The Output menu: predictions, attention and sound."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from netloupe.engine import Key
from netloupe.engine.viewing.attention import attention_layers
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.dialogs import ALL_FILES, file_dialog, file_filter
from netloupe.gui.state.labels import name_classes

if TYPE_CHECKING:
    from netloupe.gui.inspector.outputs.scores import ScoresPage
    from netloupe.gui.inspector.outputs.sound import SoundPage


def menu(context: Context) -> Menu:
    workspace, document, debugger = context.workspace, context.workspace.document, context.workspace.debugger

    def scores() -> "ScoresPage | None":
        return context.workbench.inspector.meaning.scores if document.model else None

    def sound() -> "SoundPage | None":
        page = context.workbench.inspector.meaning.sound if document.model else None
        return page if page and page.rate else None

    def show(value: str) -> None:
        context.workbench.show_panel("Inspector")
        workspace.selection.show_difference(False)
        context.workbench.inspector.meaning.open_for(Key(value))
        workspace.point_at(Key(value))
        debugger.complete_forward()

    def show_output() -> None:
        """The first, or the one after that which is selected."""
        values = list(dict.fromkeys(document.graph.outputs.values())) if document.graph else []
        key = workspace.selection.key
        is_shown = key and key in [*map(Key, values)] and debugger.run and debugger.run.reached(key)
        show(values[(values.index(key.name) + 1) % len(values) if key and is_shown else 0])

    def show_attention() -> None:
        """That of the selected node, or the next after it."""
        if not ((graph := workspace.diagram.graph) and (layers := attention_layers(graph))):
            inside = " Step into its If or Loop (Ctrl+F11) to look there." if graph and graph.bodies else ""
            workspace.news.emit(f"This graph has no attention.{inside}")
            return
        node = workspace.selected_node
        later = set(graph.nodes[graph.nodes.index(node) :] if node else ())
        show(next((each for each in layers if each.node in later), layers[0]).value)

    def take_back() -> None:
        if text := workspace.feeder.feeds.text:
            workspace.feed_text(replace(text, appended=text.appended[:-1]))

    def choose_labels() -> None:
        filters = file_filter("Labels", (".txt", ".json", ".labels", ".names")), ALL_FILES
        file_dialog(context.window(), "Choose a labels file", context.files.folder, filters, use_labels).open()

    def use_labels(path: Path) -> None:
        name_classes(workspace, path, context.workbench.inspector.focus.read_again)

    def play() -> None:
        if page := sound():
            context.workbench.inspector.meaning.open()
            page.toggle_playing()

    def export() -> None:
        if page := sound():
            page.choose_file(context.files.folder / "sound.wav")

    entries = [
        Command(
            "show-output",
            "Run and show the output",
            show_output,
            "Ctrl+F5",
            enabled=lambda: document.graph and document.graph.outputs,
            tip="Run forward if need be, and show the first output. Again shows the next",
        ),
        Command("show-attention", "Show the attention", show_attention, "Ctrl+Shift+A", enabled=lambda: document.graph),
        None,
        Command(
            "choose-labels",
            "Choose a labels file…",
            choose_labels,
            enabled=lambda: document.graph,
            tip="Name the classes from a file with a name on each line, or from JSON",
        ),
        None,
        Command(
            "append-token",
            "Append the token and run",
            lambda: page.append_token() if (page := scores()) else None,
            "Ctrl+Shift+Right",
            enabled=lambda: (page := scores()) and page.can_append,
            tip="Put the chosen token after the position on show, and run again",
        ),
        Command(
            "take-back-token",
            "Take back the last token",
            take_back,
            "Ctrl+Shift+Left",
            enabled=lambda: (text := workspace.feeder.feeds.text) and text.appended,
        ),
        None,
        Command("play-sound", "Play or stop the sound", play, "Ctrl+Space", enabled=sound),
        Command("export-sound", "Export as WAV…", export, enabled=sound),
    ]
    return Menu("&Output", entries)
