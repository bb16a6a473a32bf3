"""How long an edit of a large graph takes to show in the window. Run it to print rows of a Markdown table."""

import sys
import tempfile
from itertools import accumulate
from pathlib import Path
from statistics import median

from large_graph import transformer, unets
from window import watched_window

from netloupe.engine.editing import (
    AddOutput,
    DropOutput,
    DropUnused,
    InsertNode,
    Reconnect,
    RemoveNode,
    RenameValue,
    ReplaceOperator,
    SetAttribute,
    SetDim,
)
from netloupe.gui.state.requests import operate


def edits_of(graph):
    """One of each kind, in the middle of the graph."""
    first, second = [node for node in graph.nodes[len(graph.nodes) // 2 :] if node.op == "Relu"][:2]
    maker = graph.producers[first.inputs[0]]
    yield InsertNode(first.outputs[0], "Clip(min=0, max=6)")
    yield ReplaceOperator(first.name, "LeakyRelu")
    yield SetAttribute(first.name, "alpha", 0.1)
    yield RemoveNode(second.name)
    yield RenameValue(maker.outputs[0], "renamed")
    yield AddOutput("renamed")
    yield DropOutput("renamed")
    yield Reconnect(f"{first.name}_Clip", 0, "renamed")
    yield DropUnused()
    yield SetDim("x", 0, "batch")
    yield SetDim("x", 0, 2)


def in_the_window(path, title):
    with watched_window() as watched:
        workspace = watched.workspace
        watched.seconds_until(lambda: workspace.open(path))
        canvas, model = watched.window.workbench.graph.canvas, workspace.document.model

        def timed(act):
            """Until it is drawn; until the shapes and the steps have caught up; and until all work has ended."""
            graph, inferred, diagram = workspace.document.graph, workspace.diagram.inferred, workspace.diagram
            stages = [
                (act, lambda: diagram.graph is not graph and not diagram.is_behind and canvas.scene is diagram.scene),
                (lambda: None, lambda: diagram.inferred is not inferred and not workspace.debugger.is_catching_up),
                (lambda: None, None),
            ]
            return list(accumulate(watched.seconds_until(*stage)[0] for stage in stages))

        watched.seconds_until(lambda: workspace.select_node(model.graph.nodes[len(model.graph.nodes) // 2]))
        for view in ("folded", "fully expanded"):
            times = {
                f"{type(edit).__name__} {getattr(edit, 'size', '')}".strip(): timed(
                    lambda edit=edit: operate(workspace, [edit])
                )[0]
                for edit in edits_of(model.graph)
            }
            times["undo"] = timed(workspace.document.undo)[0]
            slowest = max(times, key=times.get)
            print(f"| {title}, {view}: the median edit shows | {median(times.values()):.2f} s | under 1 s |")
            print(f"| {title}, {view}: the slowest edit shows ({slowest}) | {times[slowest]:.2f} s | under 1 s |")
            watched.seconds_until(lambda: workspace.document.go_to(model.opened))
            watched.seconds_until(workspace.diagram.unfold_all)

        ran, _ = watched.seconds_until(workspace.debugger.resume)
        shown, current, idle = timed(lambda: operate(workspace, [next(edits_of(model.graph))]))
        print(f"| {title}, fully expanded: a forward run | {ran:.1f} s | |")
        print(f"| {title}, after that run: an edit shows | {shown:.2f} s | under 1 s |")
        print(f"| shapes and steps are up to date; all work has ended | {current:.1f} s; {idle:.1f} s | |")


def report(folder, nodes=20_000):
    for kind, build in (("U-Net-like", unets), ("transformer-like", transformer)):
        in_the_window(build(Path(folder, f"{build.__name__}.onnx"), nodes), f"{nodes:,} nodes, {kind}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        report(temporary, *map(int, sys.argv[1:]))
