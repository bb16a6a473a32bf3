"""Recurrent layers and their cells."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.layers import linear
from netloupe.io.formats.pytorch.aten.movement import cat
from netloupe.io.formats.pytorch.aten.operands import Maybe, Operand
from netloupe.io.formats.pytorch.aten.randomness import dropped
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower

GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}
"""PyTorch's gates in ONNX's order."""


def _gates(emit: Emitter, x: Operand, count: int, axis: int) -> list[Operand]:
    return emit.several(count, "Split", x, axis=axis, num_outputs=count) if count > 1 else [x]


def _stacked(emit: Emitter, op: str, directions: Sequence[Sequence[Operand]]) -> Operand:
    def reordered(x: Operand) -> list[Operand]:
        gates = _gates(emit, x, len(GATES[op]), 0)
        return [gates[place] for place in GATES[op]]

    joined = (cat(emit, [gate for x in each for gate in reordered(x)]) for each in directions)
    return cat(emit, [emit.unsqueeze(each, 0) for each in joined])


def _layers(
    op: str,
    activation: str,
    emit: Emitter,
    x: Operand,
    hx: Operand | Sequence[Operand],
    params: Sequence[Operand],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Operand, ...]:
    if isinstance(params, Operand) or not isinstance(has_biases, int):
        raise CannotLower("packed sequences are not implemented")
    states, ways, each = [hx] if isinstance(hx, Operand) else hx, 1 + bidirectional, 4 if has_biases else 2
    if len(params) != num_layers * ways * each:
        raise CannotLower("projections are not implemented")
    hidden = params[1].shape[1] or 0
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": "bidirectional" if bidirectional else "forward"}
    if op != "LSTM":
        attributes |= {"linear_before_reset": 1} if op == "GRU" else {"activations": (activation,) * ways}
    x, lasts = emit.swap(x, 0, 1) if batch_first else x, []
    for first in range(0, num_layers * ways, ways):
        x = dropped(emit, x, dropout, train and first > 0)
        own = [params[way * each :][:each] for way in range(first, first + ways)]
        w, r = (_stacked(emit, op, [way[k : k + 1] for way in own]) for k in (0, 1))
        bias = _stacked(emit, op, [way[2:] for way in own]) if has_biases else None
        starts = [emit.slice(state, 0, first, first + ways) for state in states]
        y, *last = emit.several(1 + len(states), op, x, w, r, bias, None, *starts, **attributes)
        x = emit.reshape(emit("Transpose", y, perm=(0, 2, 1, 3)), [*emit.sizes(x)[:2], ways * hidden])
        lasts.append([replace(end, known_shape=start.shape) for end, start in zip(last, starts, strict=True)])
    return emit.swap(x, 0, 1) if batch_first else x, *(cat(emit, state) for state in zip(*lasts, strict=True))


@aten("lstm_cell")
def _lstm_cell(
    emit: Emitter,
    x: Operand,
    hx: Sequence[Operand],
    w_ih: Operand,
    w_hh: Operand,
    b_ih: Maybe = None,
    b_hh: Maybe = None,
) -> tuple[Operand, Operand]:
    i, f, g, o = _gates(emit, emit("Add", linear(emit, x, w_ih, b_ih), linear(emit, hx[0], w_hh, b_hh)), 4, -1)
    cell = emit("Add", emit("Mul", emit("Sigmoid", f), hx[1]), emit("Mul", emit("Sigmoid", i), emit("Tanh", g)))
    return emit("Mul", emit("Sigmoid", o), emit("Tanh", cell)), cell


@aten("gru_cell")
def _gru_cell(
    emit: Emitter, x: Operand, hx: Operand, w_ih: Operand, w_hh: Operand, b_ih: Maybe = None, b_hh: Maybe = None
) -> Operand:
    given, held = _gates(emit, linear(emit, x, w_ih, b_ih), 3, -1), _gates(emit, linear(emit, hx, w_hh, b_hh), 3, -1)
    reset, update = (emit("Sigmoid", emit("Add", given[k], held[k])) for k in (0, 1))
    new = emit("Tanh", emit("Add", given[2], emit("Mul", reset, held[2])))
    return emit("Add", new, emit("Mul", update, emit("Sub", hx, new)))


def _rnn_cell(
    activation: str,
    emit: Emitter,
    x: Operand,
    hx: Operand,
    w_ih: Operand,
    w_hh: Operand,
    b_ih: Maybe = None,
    b_hh: Maybe = None,
) -> Operand:
    return emit(activation, emit("Add", linear(emit, x, w_ih, b_ih), linear(emit, hx, w_hh, b_hh)))


aten("lstm")(partial(_layers, "LSTM", ""))
aten("gru")(partial(_layers, "GRU", ""))
for _op in ("Tanh", "Relu"):
    aten(f"rnn_{_op.lower()}")(partial(_layers, "RNN", _op))
    aten(f"rnn_{_op.lower()}_cell")(partial(_rnn_cell, _op))
