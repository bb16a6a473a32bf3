"""SimpleRNN, GRU and LSTM."""

from collections.abc import Sequence
from typing import Any

from netloupe.io.formats.keras.activations import hard_sigmoid_slope
from netloupe.io.formats.keras.context import LayerContext
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import flip

CELLS = {"SimpleRNN": ("RNN", (0,)), "GRU": ("GRU", (0, 1, 2)), "LSTM": ("LSTM", (0, 3, 1, 2))}
"""ONNX's operator, and where Keras has each of its gates."""
NO_EFFECT = "dropout", "recurrent_dropout", "unit_forget_bias", "implementation", "unroll", "zero_output_for_mask"


def recurrent(node: LayerContext) -> Sequence[str]:
    emit, prefix = node.emit, "cell." if node.op == "RNN" else ""
    op, order = node.choice("cell", {f"{kind}Cell": each for kind, each in CELLS.items()}) if prefix else CELLS[node.op]
    node.ignore("stateful", *NO_EFFECT, *(prefix + key for key in (*NO_EFFECT, "use_bias")))
    x, units = emit("Transpose", node.floats, perm=(1, 0, 2)), node.integer(f"{prefix}units", lowest=1)
    width = len(order) * units
    if node.shape_of("recurrent_kernel") != (units, width) or node.shape_of("kernel")[1:] != (width,):
        raise CannotLower(f"its kernels are not those of {units} units")

    def by_gate(weight: str) -> str:
        if list(order) == sorted(order):
            return weight
        gates = emit("Gather", node.reshaped(weight, -1, len(order), units), emit.integers(order), axis=1)
        return node.reshaped(gates, -1, width)

    kernels = [
        emit("Transpose", node.reshaped(by_gate(node.weight(role)), 1, -1, width), perm=(0, 2, 1))
        for role in ("kernel", "recurrent_kernel")
    ]
    attributes = _activations(node, op, prefix)
    has_two_biases = op == "GRU" and node.flag(f"{prefix}reset_after")
    if op == "GRU":
        attributes["linear_before_reset"] = int(has_two_biases)
    if bias := node.weight("bias", 2 if has_two_biases else 1):
        bias = node.reshaped(by_gate(bias), 1, -1)
        bias = bias if has_two_biases else emit("Pad", bias, emit.integers([0, 0, 0, width]))
    count = 2 if op == "LSTM" else 1
    states = [node.unsqueezed(each, 0) for each in initial_states(node, count)]
    operands = [x, *kernels, *([bias, "", *states] if states else filter(None, [bias]))]
    direction = "reverse" if node.flag("go_backwards") else "forward"
    steps, *finals = emit.several(1 + count, op, *operands, hidden_size=units, direction=direction, **attributes)
    steps = emit("Transpose", node.squeezed(steps, 1), perm=(1, 0, 2))
    return results(node, steps, [node.squeezed(each, 0) for each in finals], 2)


def initial_states(node: LayerContext, count: int) -> list[str]:
    if len(states := node.role("initial_state")) not in (0, count):
        raise CannotLower(f"it has {len(states)} initial states, but needs {count}")
    return [node.converted(each, node.dtype) for each in states]


def results(node: LayerContext, steps: str, finals: list[str], rank: int) -> list[str]:
    """`steps` are in the input's order, and `rank` is a state's."""
    node.gives(rank=rank)
    node.side_result, y = node.result, finals[0]
    if node.flag("return_sequences"):
        node.gives(rank=rank + 1)
        y = flip(node, steps, [1]) if node.flag("go_backwards") != node.is_turned_round else steps
    return [y, *finals] if node.flag("return_state") else [y]


def _activations(node: LayerContext, op: str, prefix: str) -> dict[str, Any]:
    known: dict[str, tuple[Any, ...]] = {
        name: (name.title(),) for name in ("relu", "sigmoid", "softplus", "softsign", "tanh")
    }
    known |= {"linear": ("Affine", 1.0, 0.0), "elu": ("Elu", 1.0), "leaky_relu": ("LeakyRelu", 0.2)}
    known["hard_sigmoid"] = "HardSigmoid", hard_sigmoid_slope(node), 0.5
    chosen = [node.choice(f"{prefix}activation", known, "linear")] * (2 if op == "LSTM" else 1)
    if op != "RNN":
        chosen.insert(0, node.choice(f"{prefix}recurrent_activation", known, "linear"))
    keys = "activations", "activation_alpha", "activation_beta"
    columns = {key: tuple(each[place] for each in chosen if len(each) > place) for place, key in enumerate(keys)}
    return {key: column for key, column in columns.items() if column}
