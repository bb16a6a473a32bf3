"""Large graphs: laying out, rendering, panning and zooming. Run it to print rows of a Markdown table."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PySide6.QtCore import QPointF
from window import watched_window

FRAMES = 20


class Builder:
    """Names nodes as PyTorch's exporter does."""

    def __init__(self):
        self.nodes, self.weights = [], []

    def add(self, scope, op, *inputs, weight=None, **attributes):
        name = f"/{scope}/{op}_{len(self.nodes)}"
        if weight:
            self.weights.append(numpy_helper.from_array(np.full(weight, 0.01, np.float32), f"{name}.weight"))
            inputs = (*inputs, self.weights[-1].name)
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_output_0"], name, **attributes))
        return self.nodes[-1].output[0]

    def save(self, path, inputs, output):
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, path.stem, inputs, outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
        return path


def unets(path, nodes):
    """A cascade of U-Nets of residual blocks, of several depths."""
    builder, x, stage = Builder(), "x", 0

    def block(scope, x):
        y = x
        for unit in range(2 + len(builder.nodes) % 3):
            y = builder.add(f"{scope}/unit{unit}", "Conv", y, weight=(2, 2, 3, 3), pads=[1] * 4)
            y = builder.add(f"{scope}/unit{unit}", "Mul", y, weight=(2, 1, 1))
            y = builder.add(f"{scope}/unit{unit}", "Relu", y)
        return builder.add(scope, "Add", x, y)

    while len(builder.nodes) < nodes:
        skips, stage = [], stage + 1
        for level in range(3 + stage % 4):
            skips.append(x := block(f"stage.{stage}/encoder.{level}", x))
        for level, skip in reversed(list(enumerate(skips[:-1]))):
            scope = f"stage.{stage}/decoder.{level}"
            x = block(
                scope, builder.add(scope, "Conv", builder.add(scope, "Concat", x, skip, axis=1), weight=(2, 4, 1, 1))
            )
    return builder.save(path, {"x": (1, 2, 8, 8)}, x)


def transformer(path, nodes):
    """Every layer reads the same mask."""
    builder, x, layer = Builder(), "x", 0
    while len(builder.nodes) < nodes:
        block, attention, mlp = (f"layers.{layer}{part}" for part in ("", "/attention", "/mlp"))
        normal = builder.add(f"{block}/norm1", "LayerNormalization", x, weight=(4,))
        q, k, v = (builder.add(f"{attention}/{part}", "MatMul", normal, weight=(4, 4)) for part in "qkv")
        scores = builder.add(attention, "MatMul", q, builder.add(attention, "Transpose", k, perm=[0, 2, 1]))
        scores = builder.add(attention, "Softmax", builder.add(attention, "Add", scores, "mask"))
        mixed = builder.add(f"{attention}/out", "MatMul", builder.add(attention, "MatMul", scores, v), weight=(4, 4))
        x = builder.add(block, "Add", x, mixed)
        y = builder.add(f"{block}/norm2", "LayerNormalization", x, weight=(4,))
        y = builder.add(mlp, "Relu", builder.add(f"{mlp}/up", "MatMul", y, weight=(4, 8)))
        x, layer = builder.add(block, "Add", x, builder.add(f"{mlp}/down", "MatMul", y, weight=(8, 4))), layer + 1
    return builder.save(path, {"x": (1, 6, 4), "mask": (6, 6)}, x)


def seconds_to_render(path):
    command = [Path(sys.executable).with_name("netloupe"), "render", path, path.with_suffix(".svg"), "--expand"]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def in_the_window(path, title):
    with watched_window() as watched:
        seconds, opening = watched.seconds_until(lambda: watched.workspace.open(path))
        print(f"| {title}: opened folded, with all shapes and statistics | {seconds:.1f} s | |")
        canvas, diagram = watched.window.workbench.graph.canvas, watched.workspace.diagram
        seconds, unfolding = watched.seconds_until(diagram.unfold_all)
        print(f"| {title}, fully expanded: laid out | {seconds:.1f} s | under 3 s |")

        def frames(act):
            return watched.frames_a_second(act, FRAMES, lambda: True)

        rates = []
        for zoom in np.geomspace(2, canvas.fitting_zoom(), 16):
            canvas.fit()
            canvas.zoom_by(zoom / canvas.zoom)
            rates.append(frames(lambda _: canvas.pan(QPointF(0, 7 / canvas.zoom))))
            rates.append(frames(lambda number: canvas.zoom_by(1.03 if number % 2 else 0.96)))
        slowest, moving = min(rate for rate, _ in rates), max(stall for _, stall in rates)
        print(f"| {title}: panning and zooming, at the slowest zoom | {slowest:.0f} frames a second | 30 |")
        stalls = ", ".join(f"{stall * 1000:.0f} ms" for stall in (opening, unfolding, moving))
        print(f"| {title}: longest stall: opening, unfolding, panning and zooming | {stalls} | 100 ms |")


def report(folder, nodes=20_000):
    for kind, build in (("U-Net-like", unets), ("transformer-like", transformer)):
        title = f"{nodes:,} nodes, {kind}"
        small, large = (build(Path(folder, f"{build.__name__}{count}.onnx"), count) for count in (nodes // 10, nodes))
        in_the_window(large, title)
        tenth, whole = seconds_to_render(small), seconds_to_render(large)
        print(f"| {title}: `render --expand` to SVG | {whole:.1f} s | under 15 s |")
        print(f"| {title}: the same, against {nodes // 10:,} nodes | {whole / tenth:.1f} times | at most 12 times |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        report(temporary, *map(int, sys.argv[1:]))
