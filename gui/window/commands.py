"""Every command, as data. The menus, the toolbar and the palette are built from this list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from netloupe.gui.state.driver import Probe
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.window.files import Files


@dataclass(frozen=True)
class Command:
    id: str
    title: str
    run: Callable[[], object]
    shortcut: str = ""
    """Several are parted by semicolons."""
    icon: str = ""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None
    tip: str = ""


class Frame(Protocol):
    """What the commands need of the window."""

    def close(self) -> bool: ...
    def choose_inputs(self) -> None: ...
    def choose_rate(self) -> None: ...
    def choose_training_settings(self) -> None: ...
    def show_training(self) -> None: ...
    def show_palette(self) -> None: ...
    def show_about(self) -> None: ...
    def zoom_graph(self, factor: float) -> None: ...
    def fit_graph(self) -> None: ...
    def set_theme(self, name: str) -> None: ...

    @property
    def probe(self) -> Probe | None: ...

    theme_choice: str


SUPPLY = "Supply output from a file…"
SEPARATOR = "|"
MENUS = {
    "&File": "open example | bind-weights bind-graph pick-key | save save-as | quit",
    "&Edit": "undo redo | palette",
    "&View": "zoom-in zoom-out fit | constants backward-graph | enter leave | theme-system theme-dark theme-light",
    "&Run": "inputs | continue step step-back backward backward-here | minimize rate | supply | stop restart",
    "&Train": "train train-step train-stop | data-present data-file data-folder | train-settings",
    "&Help": "about",
}
TOOLBAR = "open save | inputs | continue step step-back backward minimize rate stop restart"


def commands(frame: Frame, workspace: Workspace, files: Files) -> list[Command]:
    return [
        *_file(frame, workspace, files),
        *_view(frame, workspace),
        *_run(frame, workspace, files),
        *_train(frame, workspace, files),
    ]


def _file(frame: Frame, workspace: Workspace, files: Files) -> list[Command]:
    document = workspace.document
    return [
        Command("open", "Open…", files.choose_model, "Ctrl+O", "folder-open-outline"),
        Command("example", "Open the example", files.open_example, icon="cube-outline"),
        Command("bind-weights", "Bind weights…", files.choose_weights, "", "link-variant", lambda: document.graph),
        Command(
            "bind-graph",
            "Open a graph for these weights…",
            files.choose_graph,
            icon="graph-outline",
            enabled=lambda: document.model and not document.graph,
        ),
        Command("pick-key", "Pick a key…", files.choose_key, icon="key-outline", enabled=lambda: document.keys),
        Command("save", "Save", files.save, "Ctrl+S", "content-save-outline", lambda: document.model),
        Command("save-as", "Save as…", files.save_as, "Ctrl+Shift+S", enabled=lambda: document.model),
        Command("quit", "Quit", frame.close, "Ctrl+Q"),
        Command("undo", "Undo", document.undo, "Ctrl+Z", "undo", lambda: document.model and document.model.can_undo),
        Command(
            "redo",
            "Redo",
            document.redo,
            "Ctrl+Shift+Z; Ctrl+Y",
            "redo",
            lambda: document.model and document.model.can_redo,
        ),
        Command("palette", "Find node, tensor or command…", frame.show_palette, "Ctrl+K", "magnify"),
        Command("about", "About Netloupe", frame.show_about, icon="information-outline"),
    ]


def _view(frame: Frame, workspace: Workspace) -> list[Command]:
    diagram = workspace.diagram

    def drawn() -> bool:
        return diagram.scene is not None

    def theme(name: str, title: str) -> Command:
        return Command(
            f"theme-{name}", title, lambda: frame.set_theme(name), checked=lambda: frame.theme_choice == name
        )

    return [
        Command("zoom-in", "Zoom in", lambda: frame.zoom_graph(1.25), "Ctrl++; Ctrl+=", "plus", drawn),
        Command("zoom-out", "Zoom out", lambda: frame.zoom_graph(0.8), "Ctrl+-", "minus", drawn),
        Command("fit", "Fit the graph", frame.fit_graph, "Ctrl+0", "fit-to-screen-outline", drawn),
        Command("constants", "Show constant nodes", diagram.toggle_constants, "", "", drawn, lambda: diagram.expanded),
        Command(
            "backward-graph",
            "Show the backward and update graph",
            diagram.toggle_backward,
            "Ctrl+B",
            enabled=lambda: drawn() and not diagram.trail,
            checked=lambda: diagram.shows_backward,
        ),
        Command(
            "enter",
            "Open the node's subgraph",
            workspace.open_subgraph,
            "Alt+Down",
            enabled=lambda: workspace.selected_node and workspace.selected_node.subgraphs,
        ),
        Command("leave", "Back out of the subgraph", workspace.leave_subgraph, "Alt+Up", enabled=lambda: diagram.trail),
        theme("system", "Theme of the system"),
        theme("dark", "Dark theme"),
        theme("light", "Light theme"),
    ]


def _run(frame: Frame, workspace: Workspace, files: Files) -> list[Command]:
    debugger = workspace.debugger

    def runnable() -> bool:
        return debugger.driver is not None

    def started() -> bool:
        return debugger.cursor > 0

    return [
        Command("inputs", "Inputs and targets…", frame.choose_inputs, "Ctrl+I", "import", runnable),
        Command(
            "continue",
            "Continue",
            debugger.resume,
            "F5",
            "play",
            lambda: debugger.can_continue,
            tip="Run to the end of the forward pass, or of the backward pass",
        ),
        Command("step", "Step", debugger.step, "F10", "debug-step-over", lambda: debugger.can_step),
        Command("step-back", "Step back", debugger.step_back, "Shift+F10", "step-backward", started),
        Command(
            "backward",
            "Backward",
            debugger.backward,
            "F6",
            "arrow-u-left-top",
            runnable,
            tip="Compute the loss and every gradient",
        ),
        Command(
            "minimize",
            "Minimize",
            debugger.minimize,
            "F7",
            "trending-down",
            runnable,
            tip="Update the weights by one step of the minimizer chosen under Training. It can be undone",
        ),
        Command(
            "backward-here",
            "Backward from here",
            lambda: debugger.backward(frame.probe),
            "Shift+F6",
            enabled=lambda: frame.probe,
            tip="Compute the gradients of the element under the crosshair, or of the sum of the selected cells",
        ),
        Command(
            "supply",
            SUPPLY,
            lambda: files.choose_output(workspace.selected_node),
            enabled=lambda: workspace.selected_node and not workspace.diagram.trail,
        ),
        Command(
            "rate",
            "Set the learning rate",
            frame.choose_rate,
            enabled=lambda: runnable() and not workspace.training.running,
        ),
        Command("stop", "Stop", debugger.stop, "Shift+F5", "stop", lambda: debugger.busy or workspace.training.running),
        Command("restart", "Restart", debugger.restart, "Ctrl+Shift+F5", "restart", started),
    ]


def _train(frame: Frame, workspace: Workspace, files: Files) -> list[Command]:
    training = workspace.training

    def trainable() -> bool:
        return workspace.debugger.driver is not None

    def at_rest() -> bool:
        return trainable() and not training.running

    def command(id: str, title: str, run: Callable[[], object], enabled: Callable[[], bool], keys: str = "") -> Command:
        def in_view() -> None:
            frame.show_training()
            run()

        return Command(id, title, in_view, keys, enabled=enabled)

    return [
        command("train", "Start or pause training", training.start_or_pause, trainable, "F8"),
        command("train-step", "Train one step", training.one_step, at_rest, "Ctrl+F8"),
        command("train-stop", "Stop training", training.stop, lambda: training.under_way, "Shift+F8"),
        command("data-present", "Train on the present input and target", lambda: training.choose(data=None), at_rest),
        command("data-file", "Train on an .npz file…", lambda: files.choose_data(folder=False), at_rest),
        command("data-folder", "Train on a folder…", lambda: files.choose_data(folder=True), at_rest),
        command(
            "train-settings", "Hyperparameters, batches and frozen tensors…", frame.choose_training_settings, at_rest
        ),
    ]
