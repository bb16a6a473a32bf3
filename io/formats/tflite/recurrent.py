"""The fused LSTM, as a Scan. ONNX's LSTM cannot clip the cell's state, nor project or normalise."""

from netloupe.engine import ValueType
from netloupe.io.formats.tflite.operands import activated
from netloupe.io.lowering.bodies import body_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT, NodeContext

INPUT, FORGET, CELL, OUTPUT = range(4)


def sequence_lstm(node: NodeContext, *operands: str) -> str:
    node.refuse("diagonal_recurrent_tensors")
    if len(operands) not in (20, 24):
        raise CannotLower(f"it has {len(operands)} inputs, but the operator takes 20 or 24")
    x, weights, recurrent, biases = operands[0], operands[1:5], operands[5:9], operands[12:16]
    peepholes = {INPUT: operands[9], FORGET: operands[10], OUTPUT: operands[11]}
    projection, projection_bias, *states = operands[16:20]
    norms = operands[20:] or ("",) * 4
    gates = range(INPUT if weights[INPUT] else FORGET, 4)  # Without its own, the input gate is 1 - forget.
    if not all((x, *states, *(each[gate] for each in (weights, recurrent, biases) for gate in gates))):
        raise CannotLower("it lacks some of its weights or states")
    emit, subgraphs = node.emit, node.record.subgraphs

    def joined(matrices: tuple[str, ...]) -> str:
        return emit("Transpose", emit("Concat", *(matrices[gate] for gate in gates), axis=0), perm=(1, 0))

    def step(cell: NodeContext) -> tuple[str, str]:
        emit, (h, c, from_x) = cell.emit, cell.inputs[:3]
        total = emit("Add", from_x, emit("MatMul", h, matrix))
        sums = dict(zip(gates, emit.several(len(gates), "Split", total, axis=1, num_outputs=len(gates)), strict=True))

        def gate(which: int, c: str) -> str:
            y = emit("Add", sums[which], emit("Mul", c, peepholes[which])) if peepholes.get(which) else sums[which]
            if norms[which]:
                return emit("LayerNormalization", y, norms[which], biases[which], epsilon=1e-8)
            return emit("Add", y, biases[which])

        def limited(value: str, name: str) -> str:
            return cell.clipped(value, -most, most) if (most := cell.real(name, 0)) > 0 else value

        forget = emit.named("forget gate", emit("Sigmoid", gate(FORGET, c)))
        admit = emit("Sigmoid", gate(INPUT, c)) if INPUT in gates else emit("Sub", cell.scalar(1), forget)
        news = emit("Mul", emit.named("input gate", admit), emit.named("candidate", activated(cell, gate(CELL, c))))
        c = limited(emit("Add", emit("Mul", forget, c), news), "cell_clip")
        h = emit("Mul", emit.named("output gate", emit("Sigmoid", gate(OUTPUT, c))), activated(cell, c))
        if projection:
            h = limited(emit("Gemm", *filter(None, (h, projection, projection_bias)), transB=1), "proj_clip")
        return h, c

    x = emit.relaid(x, "TNC" if node.flag("time_major") else "NTC", "TNC")
    matrix, rows = joined(recurrent), emit("Concat", emit.size(x, 1), emit.integers([1]), axis=0)
    h, c, from_x, new_h, new_c = (subgraphs.fresh(f"{node.name}/{each}") for each in ("h", "c", "Wx", "h'", "c'"))
    reads = (h, c, from_x, matrix, *filter(None, (*peepholes.values(), *biases, *operands[16:18], *norms)))
    name = subgraphs.fresh(f"{node.name}/step")
    cell = subgraphs.node(NodeContext(name, "LSTM", reads, (new_h, new_c), node.attributes), step)
    types = dict.fromkeys((h, c, from_x, new_h, new_c), ValueType(FLOAT, (None, None)))
    body = body_of([cell], (h, c, from_x), (new_h, new_c, new_h), subgraphs.weights, types)
    first = (emit("Expand", each, rows) for each in states)
    *_, y = emit.several(3, "Scan", *first, emit("MatMul", x, joined(weights)), body=body, num_scan_inputs=1)
    return emit.relaid(y, "TNC", "TNC" if node.flag("time_major") else "NTC")
