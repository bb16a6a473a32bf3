"""ConvLSTM: one convolution of all the steps, and then a scan whose body is the cell."""

from collections.abc import Sequence

from netloupe.engine import Node
from netloupe.io.formats.keras.activations import activated
from netloupe.io.formats.keras.context import LayerContext
from netloupe.io.formats.keras.core import merge_steps, part_steps
from netloupe.io.formats.keras.recurrent import NO_EFFECT, initial_states, results
from netloupe.io.formats.keras.spatial import filters, window_of
from netloupe.io.lowering.bodies import Body, body_of
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.spatial import SlidingWindow, conv


def conv_lstm(node: LayerContext) -> Sequence[str]:
    emit, x, n = node.emit, node.floats, node.n
    node.ignore("stateful", *NO_EFFECT)
    window, kernel = window_of(node), filters(node, node.weight("kernel"))
    gates = conv(node, node.to_onnx(merge_steps(node, x)), kernel, node.weight("bias", 1), window, 1)
    gates = emit("Transpose", part_steps(node, gates, x), perm=(1, 0, *range(2, n + 3)))
    sizes = emit.size(gates, 1), emit.integers([node.integer("filters", lowest=1)]), emit("Shape", gates, start=3)
    zeros = emit("Expand", node.scalar(0), emit("Concat", *sizes, axis=0))
    states = [node.to_onnx(each) for each in initial_states(node, 2)] or [zeros, zeros]
    body = _cell(node, filters(node, node.weight("recurrent_kernel", n + 2)), window.sizes)
    backwards = (int(node.flag("go_backwards")),)
    directions = {"scan_input_directions": backwards, "scan_output_directions": backwards}
    *finals, steps = emit.several(3, "Scan", *states, gates, body=body, num_scan_inputs=1, **directions)
    order = (1, 0, *range(3, n + 3), 2) if node.is_channels_last else (1, 0, *range(2, n + 3))
    return results(node, emit("Transpose", steps, perm=order), [node.from_onnx(each) for each in finals], n + 2)


def _cell(node: LayerContext, kernel: str, sizes: tuple[int, ...]) -> Body:
    """Its values have their channels first."""
    outer, name = node.emit, node.fresh("cell")
    h, c, given, *outputs = map(node.fresh, ("last_h", "last_c", "input_gates", "h", "c"))
    node.emit = emit = Lowering(name, node.names)
    gates = emit("Add", given, conv(node, h, kernel, "", SlidingWindow(sizes, (1,) * len(sizes), None), 1))
    if "softmax" in node.text("activation").lower() + node.text("recurrent_activation").lower():
        raise CannotLower("a softmax is not implemented as its activation")
    i, f, candidate, o = emit.several(4, "Split", gates, axis=1, num_outputs=4)
    i, f, o = (activated(node, each, "recurrent_activation") for each in (i, f, o))
    new_c = emit("Add", emit("Mul", f, c), emit("Mul", i, activated(node, candidate)))
    lowering = emit.finish([emit("Mul", o, activated(node, new_c)), new_c], outputs)
    node.emit = outer
    cell = Node(name, "ConvLSTMCell", (given, h, c, kernel), tuple(outputs), lowering=lowering)
    return body_of([cell], [h, c, given], [*outputs, outputs[0]])
