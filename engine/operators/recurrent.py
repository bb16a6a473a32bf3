"""RNN, GRU and LSTM. Each item of a reverse pass is turned round within its own length, so cells only run forwards."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.cancellation import cancellable
from netloupe.engine.kernels import buffers, recurrence
from netloupe.engine.kernels.frozen import derived, freeze
from netloupe.engine.model.graph import Primitive, ValueType
from netloupe.engine.operators import flops
from netloupe.engine.operators.attributes import one_of
from netloupe.engine.operators.cells import FUNCTIONS, Activation, Cell, GruCell, LstmCell, PlainCell
from netloupe.engine.operators.linear import product, right_gradient
from netloupe.engine.operators.quantization import rounded_to_bytes
from netloupe.engine.operators.registry import OWN_DOMAIN, Operator, operator

REVERSED = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
Floats = tuple[float, ...]


class _Family(NamedTuple):
    cell: type[Cell]
    gates: int
    states: int
    activations: tuple[str, ...]


_PLAIN = _Family(PlainCell, 1, 1, ("Tanh",))
_GRU = _Family(GruCell, 3, 1, ("Sigmoid", "Tanh"))
_LSTM = _Family(LstmCell, 4, 2, ("Sigmoid", "Tanh", "Tanh"))
FAMILIES = {
    recurrence.RNN: _PLAIN,
    recurrence.GRU: _GRU,
    recurrence.LINEAR_GRU: _GRU,
    recurrence.LSTM: _LSTM,
    recurrence.COUPLED_LSTM: _LSTM,
}


class _Options(NamedTuple):
    """The attributes that all three have."""

    activation_alpha: Floats
    activation_beta: Floats
    activations: tuple[str, ...]
    clip: float
    direction: str
    hidden_size: int
    layout: int = 0


@lru_cache(maxsize=256)
def _activations(kind: int, options: _Options) -> tuple[list[list[Activation]], Array]:
    """Each direction's, and the same as the kernel takes them."""
    family = FAMILIES[kind]
    each, directions = len(family.activations), len(REVERSED[one_of("direction", options.direction, REVERSED)])
    names = options.activations or family.activations * directions
    # An RNN's default is a list of two, even for one direction.
    if len(names) != each * directions and not (family is _PLAIN and len(names) == 2):
        raise ValueError(f"it needs {each * directions} activations, but has {len(names)}")
    if not options.clip > 0:
        raise ValueError("clip must be above zero")
    given, curves = (options.activation_alpha, options.activation_beta), np.zeros((directions, 3, 4), np.float32)
    found, queues = [list[Activation]() for _ in range(directions)], [iter(values) for values in given]
    for number, name in enumerate(names[: each * directions]):
        (direction, place), factors = divmod(number, each), [0.0, 0.0]
        function = FUNCTIONS[one_of("an activation", name.lower(), FUNCTIONS)]
        # Only a function that has an alpha or a beta takes one.
        for which, default in enumerate(function.defaults):
            if (factor := next(queues[which], default)) is None:
                raise ValueError(f"{name} needs a value in activation_{('alpha', 'beta')[which]}")
            factors[which] = factor
        clip = math.inf if place == 2 else options.clip
        found[direction].append(Activation(function, factors[0], factors[1], clip))
        curves[direction, place] = function.kind, *factors, clip
    return found, curves


class _Layer:
    """One application of a layer. Its sequences are [step, item, ...], whatever the layout."""

    def __init__(
        self,
        kind: int,
        options: _Options,
        x: Array,
        w: Array,
        r: Array,
        b: Array | None,
        lengths: Array | None,
        h: Array | None,
        c: Array | None = None,
        peepholes: Array | None = None,
        *,
        quantises: bool = False,
    ) -> None:
        self.kind, self.family, self.layout, self.quantises = kind, FAMILIES[kind], options.layout, quantises
        self.activations, self.curves = _activations(kind, options)
        if x.ndim != 3 or r.ndim != 3 or x.dtype.kind != "f":
            raise ValueError("X and R must be floats with three axes")
        self.x, self.w, self.r, self.reversed = self._laid_out(x), w, r, REVERSED[options.direction]
        (self.steps, batch, size), directions = self.x.shape, len(self.reversed)
        hidden = options.hidden_size or r.shape[2]
        width = self.family.gates * hidden
        state = (batch, directions, hidden) if self.layout else (directions, batch, hidden)
        for name, array, shape in (
            ("W", w, (directions, width, size)),
            ("R", r, (directions, width, hidden)),
            ("B", b, (directions, 2 * width)),
            ("initial_h", h, state),
            ("initial_c", c, state),
            ("P", peepholes, (directions, 3 * hidden)),
        ):
            if array is not None and (array.shape != shape or array.dtype != x.dtype):
                raise ValueError(f"{name} must be {shape_text(shape)}, and of the type of X")
        if lengths is not None and (lengths.shape != (batch,) or ((lengths < 0) | (lengths > self.steps)).any()):
            raise ValueError(f"sequence_lens must be {batch} numbers from 0 to {self.steps}")
        self.lengths = None if lengths is None or (lengths == self.steps).all() else lengths
        self.longest = self.steps if self.lengths is None else int(self.lengths.max())
        if quantises:
            self.x = np.concatenate([rounded_to_bytes(self.x[: self.longest]), self.x[self.longest :]])
        self.bias = np.zeros((directions, width), x.dtype) if b is None else b[:, :width] + b[:, width:]
        self.extras = np.zeros((directions, 3, hidden), x.dtype)
        if peepholes is not None:
            self.extras[:] = peepholes.reshape(self.extras.shape)
        if b is not None and kind == recurrence.LINEAR_GRU:
            self.bias[:, -hidden:], self.extras[:, 0] = b[:, 2 * hidden : width], b[:, -hidden:]
        self.states = []
        for initial in (h, c)[: self.family.states]:
            self.states.append(states := buffers.empty((directions, self.longest + 1, batch, hidden), x.dtype))
            states[:, 0] = 0 if initial is None else self._laid_out(initial)

    def _laid_out(self, array: Array) -> Array:
        return array.swapaxes(0, 1) if self.layout else array

    def _in_order(self, sequence: Array, direction: int) -> Array:
        """In the order of that direction's steps, or back from it, with zeros past an item's end."""
        if self.lengths is None:
            return sequence[::-1] if self.reversed[direction] else sequence
        steps = np.arange(self.longest)[:, None]
        sources = (self.lengths - 1 - steps).clip(0) if self.reversed[direction] else steps
        ordered: Array = sequence[sources, np.arange(len(self.lengths))]
        ordered[steps >= self.lengths] = 0
        return ordered

    def _cell(self, direction: int) -> Cell:
        return self.family.cell(self.kind, self.r[direction], self.extras[direction], self.activations[direction])

    def _run(self) -> list[Array]:
        """Fills in the states, and gives what the cells got from the input."""
        matrices = derived(self.w, "directions", lambda: [freeze(each) for each in self.w])
        inputs = [
            product(np.ascontiguousarray(self._in_order(self.x, direction)), matrix, self.bias[direction], turned=True)
            for direction, matrix in enumerate(matrices)
        ]
        if self.x.dtype == np.float32 and inputs[0].size and not self.quantises:
            recurrence.recur(self.kind, inputs, self.r, self.extras, self.curves, self.states)
            return inputs
        for direction, sequence in enumerate(inputs):
            cell, states = self._cell(direction), [each[direction] for each in self.states]
            for step, x in cancellable(enumerate(sequence)):
                given = self._hidden(states[0], step), *(each[step] for each in states[1:])
                for history, new in zip(states, cell.step(x, *given)[0], strict=True):
                    history[step + 1] = new
        return inputs

    def _hidden(self, history: Array, step: int) -> Array:
        """As that step's product gets it. Items that have ended take no part in the range."""
        if not self.quantises:
            return np.asarray(history[step])
        return rounded_to_bytes(np.where(self._ends()[:, None] >= step, history[step], 0))

    def _ends(self) -> Array:
        return np.full(self.x.shape[1], self.steps) if self.lengths is None else self.lengths

    def outputs(self) -> list[Array]:
        self._run()
        directions, _, batch, hidden = self.states[0].shape
        if self.lengths is None and self.steps:
            finals = [each[:, -1].copy() for each in self.states]
        else:
            # As in ONNX Runtime, an item without any step ends in zeros, and not in its initial state.
            ends = self._ends()
            finals = [np.where(ends[:, None] > 0, each[:, ends, np.arange(batch)], 0) for each in self.states]
        if self.lengths is None and self.reversed == (False,):
            y = self.states[0][0, 1:, None]
        else:
            y = buffers.empty((self.steps, directions, batch, hidden), self.x.dtype)
            y[self.longest :] = 0
            for direction, states in enumerate(self.states[0]):
                y[: self.longest, direction] = self._in_order(states[1:], direction)
        return [y.transpose(2, 0, 1, 3) if self.layout else y, *map(self._laid_out, finals)]

    def gradients(self, upstreams: Sequence[Array | None]) -> list[Array]:
        """For X, W, R, B, the initial states and the peepholes."""
        for_y, for_finals, ends, found = upstreams[0], [*upstreams[1:], None, None], self._ends(), []
        for_x, hidden = np.zeros(self.x.shape, self.x.dtype), self.r.shape[2]
        for direction, inputs in enumerate(self._run()):
            states = [each[direction] for each in self.states]
            arriving = [np.zeros_like(each) for each in states]
            if for_y is not None:
                arriving[0][1:] = self._in_order(
                    self._laid_out(for_y[:, :, direction]) if self.layout else for_y[:, direction], direction
                )
            for history, slopes, final in zip(states, arriving, for_finals, strict=False):
                # What the cells made past an item's end may have overflowed, and zero times that would be NaN.
                history[np.arange(len(history))[:, None] > ends] = 0
                if final is not None:
                    slopes[ends, np.arange(len(ends))] += np.where(
                        ends[:, None] > 0, self._laid_out(final)[direction], 0
                    )
            for step in range(self.longest if self.quantises else 0):
                states[0][step] = self._hidden(states[0], step)
            own, w = self._cell(direction).walk_back(inputs, states, arriving), self.w[direction]
            for_x[: self.longest] += self._in_order(product(own.x, w), direction)
            for_w = right_gradient(own.x, self._in_order(self.x, direction), w.T).T
            for_b = np.tile(own.x.sum((0, 1)), 2)
            if self.kind == recurrence.LINEAR_GRU:
                for_b[-hidden:] = own.extras[0]
            found.append((for_w, own.r, for_b, *own.initial, own.extras.ravel()))
        for_w, for_r, for_b, *initial, peepholes = map(np.stack, zip(*found, strict=True))
        return [self._laid_out(for_x), for_w, for_r, for_b, *map(self._laid_out, initial), peepholes]


def _axes(primitive: Primitive) -> list[tuple[str, ...]]:
    if primitive.attributes.get("layout"):
        return [("N", "time", "direction", "C"), *[("N", "direction", "C")] * 2]
    return [("time", "direction", "N", "C"), *[("direction", "N", "C")] * 2]


def _recurrent(name: str, since: int = 7, **more: Any) -> Callable[[Callable[..., Any]], Operator]:
    more |= {"axes": _axes, "same_size": ((0, -1), (1, -1))}
    return operator(name, since=since, uniform=True, lengths=(4, "layout"), flops=flops.recurrent, **more)


@_recurrent("RNN")
def rnn(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    h: Array | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Array]:
    options = _Options(activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout)
    return _Layer(recurrence.RNN, options, x, w, r, b, lengths, h).outputs()


@_recurrent("GRU")
def gru(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    h: Array | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Array]:
    options = _Options(activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout)
    kind = recurrence.LINEAR_GRU if linear_before_reset else recurrence.GRU
    return _Layer(kind, options, x, w, r, b, lengths, h).outputs()


@_recurrent("LSTM")
def lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    h: Array | None = None,
    c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    input_forget: int = 0,
) -> list[Array]:
    options = _Options(activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout)
    kind = recurrence.COUPLED_LSTM if input_forget else recurrence.LSTM
    return _Layer(kind, options, x, w, r, b, lengths, h, c, peepholes).outputs()


@_recurrent("QuantizingLSTM", 1, domain=OWN_DOMAIN, quantises=True)
def quantizing_lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    h: Array | None = None,
    c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
) -> list[Array]:
    """An LSTM that rounds its input to bytes, and its hidden state before each step. Gradients go straight through."""
    options = _Options(activation_alpha, activation_beta, activations, clip, direction, hidden_size)
    kind = recurrence.COUPLED_LSTM if input_forget else recurrence.LSTM
    return _Layer(kind, options, x, w, r, b, lengths, h, c, peepholes, quantises=True).outputs()


@quantizing_lstm.shape
def _(x: ValueType, r: ValueType, direction: str, hidden_size: int) -> list[ValueType]:
    steps, batch, _size = x.shape or (None,) * 3
    state = len(REVERSED[direction]), batch, hidden_size or (r.shape[-1] if r.shape else None)
    return [ValueType(x.dtype, shape) for shape in ((steps, *state), state, state)]


@rnn.gradient("x", "w", "r", "b", "h")
@gru.gradient("x", "w", "r", "b", "h")
def _(
    upstreams: Sequence[Array | None],
    x: Array,
    w: Array,
    r: Array,
    b: Array | None,
    lengths: Array | None,
    h: Array | None,
    **attributes: Any,
) -> list[Array]:
    is_linear = attributes.pop("linear_before_reset", None)
    kind = recurrence.RNN if is_linear is None else recurrence.LINEAR_GRU if is_linear else recurrence.GRU
    return _Layer(kind, _Options(**attributes), x, w, r, b, lengths, h).gradients(upstreams)


def _lstm_gradients(
    upstreams: Sequence[Array | None],
    x: Array,
    w: Array,
    r: Array,
    b: Array | None,
    lengths: Array | None,
    h: Array | None,
    c: Array | None,
    peepholes: Array | None,
    quantises: bool = False,
    **attributes: Any,
) -> list[Array]:
    kind = recurrence.COUPLED_LSTM if attributes.pop("input_forget") else recurrence.LSTM
    options = _Options(**attributes)
    return _Layer(kind, options, x, w, r, b, lengths, h, c, peepholes, quantises=quantises).gradients(upstreams)


_LSTM_OPERANDS = ("x", "w", "r", "b", "h", "c", "peepholes")
lstm.gradient(*_LSTM_OPERANDS)(_lstm_gradients)
quantizing_lstm.gradient(*_LSTM_OPERANDS)(partial(_lstm_gradients, quantises=True))
