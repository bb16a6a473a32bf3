"""The Run menu."""

from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.io.inputs.text import takes_text

SUPPLY = "Supply output from a file…"


def menu(context: Context) -> Menu:
    workspace, debugger = context.workspace, context.workspace.debugger

    def runnable() -> bool:
        return debugger.session is not None

    def run_to() -> None:
        if node := workspace.selected_node:
            debugger.run_to(node.name)

    def started() -> bool:
        return debugger.cursor > 0 or debugger.is_inside

    entries = [
        Command("inputs", "Inputs and targets…", context.choose_inputs, "Ctrl+I", "import", runnable),
        Command(
            "text",
            "Type a text",
            context.type_text,
            "Ctrl+Shift+I",
            "format-text",
            lambda: (model := workspace.document.model) and takes_text(model),
        ),
        Command(
            "declare-input",
            "Declare an input…",
            context.declare_input,
            enabled=lambda: (graph := workspace.document.graph) and graph.for_inputs and graph.inputs,
            tip="Set an input's type and rank, or add an optional one, if the file does not state them",
        ),
        None,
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
        Command(
            "step-over",
            "Step over the folded group",
            lambda: debugger.step_over(workspace.diagram.folded_with()),
            "F11",
            enabled=lambda: debugger.can_step,
        ),
        Command(
            "step-into",
            "Step into",
            debugger.step_into,
            "Ctrl+F11",
            "debug-step-into",
            lambda: debugger.can_step,
            tip="Enter the body of the next node, if it is an If, a Loop or a Scan",
        ),
        Command(
            "step-out",
            "Step out",
            debugger.step_out,
            "Shift+F11",
            "debug-step-out",
            lambda: debugger.is_inside,
            tip="Take the remaining turns, and go on after their node",
        ),
        Command("run-to", "Run to the selected node", run_to, "Ctrl+F10", enabled=lambda: workspace.selected_node),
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
            "backward-here",
            "Backward from here",
            lambda: debugger.backward(context.probe),
            "Shift+F6",
            enabled=lambda: context.probe,
            tip="Compute the gradients of the element under the crosshair, or of the sum of the selected cells",
        ),
        None,
        Command(
            "minimize",
            "Minimize",
            debugger.minimize,
            "F7",
            "trending-down",
            runnable,
            tip="Update the weights by one step of the minimizer chosen under Training. It can be undone",
        ),
        Command("rate", "Set the learning rate", context.choose_rate, enabled=lambda: workspace.training.can_start),
        None,
        Command(
            "supply",
            SUPPLY,
            lambda: context.files.choose_output(workspace.selected_node),
            enabled=lambda: workspace.model_node,
        ),
        None,
        Command("stop", "Stop", debugger.stop, "Shift+F5", "stop", lambda: debugger.busy or workspace.training.running),
        Command("restart", "Restart", debugger.restart, "Ctrl+Shift+F5", "restart", started),
    ]
    return Menu("&Run", entries)
