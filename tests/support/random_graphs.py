"""Random graphs of the blocks that networks are made of, in the spellings that exporters give them."""

import math

import numpy as np
from building import model_of, node, normal
from hypothesis import strategies as st

from netloupe.engine import Session


class Sketch:
    """Every block takes a value of N×C×H×W and gives another. `pick` chooses among alternatives."""

    def __init__(self, shape, pick):
        self.nodes, self.weights, self.fixed, self.pick = [], {}, [], pick
        self.shapes, self.shape = {"x": shape}, shape

    def __call__(self, op, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(node(op, " ".join(names), name := f"v{len(self.nodes)}", **attributes))
        return name

    def constant(self, value):
        self.fixed.append(name := f"c{len(self.weights)}")
        self.weights[name] = np.float32(value) if isinstance(value, float) else np.asarray(value)
        return name

    def weight(self, *shape, scale=1.0):
        self.weights[name := f"w{len(self.weights)}"] = normal(*shape, seed=len(self.weights)) * np.float32(scale)
        return name

    def either_way(self, op, a, b):
        return self(op, *self.pick([(a, b), (b, a)]))

    def model(self, *outputs):
        return model_of(self.nodes, outputs=" ".join(outputs), fixed=self.fixed, **self.weights)

    def shape_of(self, value):
        if value not in self.shapes:
            run = Session(self.model(value), 1).start({"x": np.zeros(self.shape, np.float32)})
            run.finish()
            self.shapes[value] = run.value(value).shape
        return self.shapes[value]


def convolution(s, x, shape):
    kernel, outputs, stride = s.pick([1, 3]), s.pick([8, 20, 32]), s.pick([1, 1, 2]) if shape[2] > 8 else 1
    groups, pad = s.pick([1, 1, shape[1]]), kernel // 2
    w = s.weight(outputs := outputs if groups == 1 else groups, shape[1] // groups, kernel, kernel, scale=0.2)
    if s.pick([False, True]):
        x, pad = s("Pad", x, [0, 0, pad, pad] * 2), 0
    return s("Conv", x, w, *s.pick([[], [s.weight(outputs)]]), pads=(pad,) * 4, strides=(stride,) * 2, group=groups)


def channels_last(s, x, shape):
    """What TFLite and Keras do between two layers."""
    x = s("Transpose", x, perm=(0, 2, 3, 1))
    steps = [
        lambda x: s(
            "Concat", *s.pick([(x, s("Relu", x)), (s.weight(shape[0], *shape[2:], shape[1]), x)]), axis=s.pick([-1, 1])
        ),
        lambda x: s("Pad", x, [0, 1, 2, s.pick([0, 3]), 0, 0, 1, 0], mode=s.pick(["constant", "edge"])),
        lambda x: s("Mul", x, s("ReduceMean", x, s.pick([[1, 2], [-2, 1], [1]]))),
        lambda x: s("Add", x, s("Unsqueeze", s("ReduceMean", x, [1, 2], keepdims=0), [1, 2])),
        lambda x: s(
            "Div",
            d := s("Sub", x, s("ReduceMean", x, [1, 2])),
            s("Sqrt", s("Add", s("ReduceMean", s("Mul", d, d), [1, 2]), 1e-2)),
        ),
    ]
    x = s("Transpose", s.pick(steps)(x), perm=(0, 3, 1, 2))
    return convolution(s, x, s.shape_of(x))


def cropped(s, x, shape):
    y = s("ConvTranspose", x, s.weight(shape[1], 8, 3, 3, scale=0.2), strides=(1, 1))
    return s("Pad", y, [0, 0, -1, 0, 0, 0, s.pick([-1, 1]), -2])


def batch_norm(s, x, shape):
    c = shape[1]
    return s("BatchNormalization", x, s.weight(c), s.weight(c), normal(c), 1 + abs(normal(c)))


def by_channel(s, x, shape):
    return s.either_way(s.pick(["Add", "Mul", "Sub"]), x, s.weight(shape[1], 1, 1))


def plain_activation(s, x, _):
    return s(*s.pick([("Relu", x), ("LeakyRelu", x), ("Sigmoid", x), ("Clip", x, -0.5, 2.0), ("Tanh", x)]))


def gelu(s, x, _):
    if s.pick([False, True]):
        gate = s("Erf", s(*s.pick([("Div", x, math.sqrt(2)), ("Mul", x, math.sqrt(0.5))])))
    else:
        cube = s("Pow", x, 3.0) if s.pick([False, True]) else s("Mul", x, s("Mul", x, x))
        gate = s("Tanh", s("Mul", s.either_way("Add", x, s("Mul", cube, 0.044715)), math.sqrt(2 / math.pi)))
    first, second, third = s.pick([(x, 0.5, None), (None, x, 0.5), (None, 0.5, x)])
    gate = s.either_way("Add", gate, 1.0)
    return s.either_way("Mul", s("Mul", first or gate, second), third or gate)


def nearly_gelu(s, x, _):
    return s("Mul", s("Mul", x, s("Add", s("Erf", s("Mul", x, 0.7)), 1.0)), 0.5)


def swish(s, x, _):
    return s.either_way("Mul", x, s("Sigmoid", s.pick([lambda: x, lambda: s("Mul", x, 1.702)])()))


def hard_swish(s, x, _):
    if s.pick([False, True]):
        return s("Mul", x, s("HardSigmoid", x, alpha=1 / 6))
    return s("Div", s("Mul", x, s("Clip", s("Add", x, 3.0), 0.0, 6.0)), 6.0)


def layer_norm(s, x, shape, centred=True):
    axes = s.pick([[1], [-1], [2, 3]] if centred else [[1], [-1]])
    d = s("Sub", x, s("ReduceMean", x, axes)) if centred else x
    root = s("Sqrt", s("Add", s("ReduceMean", s(*s.pick([("Pow", d, 2.0), ("Mul", d, d)])), axes), 1e-2))
    y = s("Div", d, root) if s.pick([False, True]) else s("Mul", d, s("Reciprocal", root))
    along = shape[-1:] if axes == [-1] else (shape[1], 1, 1)
    return s("Add", s.either_way("Mul", y, s.weight(*along)), s.weight(*along))


def rms_norm(s, x, shape):
    return layer_norm(s, x, shape, centred=False)


def group_norm(s, x, shape):
    groups = s.pick([each for each in (1, 2, 4) if shape[1] % each == 0])
    ones = np.ones(groups, np.float32)
    y = s("Reshape", s("InstanceNormalization", s("Reshape", x, [0, groups, -1]), ones, 0 * ones), s("Shape", x))
    return s("Add", s("Mul", y, s.weight(shape[1], 1, 1)), s.weight(shape[1], 1, 1))


def linear(s, x, shape):
    """On the channels, between transposes, as in ConvNeXt."""
    last, outputs = s("Transpose", x, perm=(0, 2, 3, 1)), s.pick([12, 32])
    w = s.weight(shape[1], outputs, scale=0.3)
    y = s("Einsum", last, w, equation="nhwc,cd->nhwd") if s.pick([False, False, True]) else s("MatMul", last, w)
    return s("Transpose", s("Add", y, s.weight(outputs)), perm=(0, 3, 1, 2))


def attention(s, x, shape):
    n, heads, tokens, _ = shape
    q, k, v = (s("Mul", s("Tanh", x), s.weight(shape[-1])) for _ in range(3))
    scores = s("MatMul", s.pick([lambda: q, lambda: s("Mul", q, 0.5)])(), s("Transpose", k, perm=(0, 1, 3, 2)))
    scores = s.pick([lambda: scores, lambda: s("Div", scores, 3.0)])()
    causal = np.triu(np.ones((tokens, tokens), bool), 1)
    for _ in range(s.pick([0, 1, 2])):
        scores = s.pick(
            [
                lambda a: s.either_way("Add", a, s.weight(heads, tokens, tokens)),
                lambda a: s("Add", a, normal(n, 1, 1, tokens)),
                lambda a: s("Where", causal, -math.inf, a),
                lambda a: s("Where", ~causal, -math.inf, a),
                lambda a: s("Where", ~causal, a, -1e4),
            ]
        )(scores)
    weights = s("Softmax", scores, axis=-1)

    def hidden_rows():
        shown = s("Cast", s("Not", s("Equal", scores, -math.inf)), to=7)
        return s("Not", s("Greater", s("ReduceSum", shown, [-1]), [0]))

    zeroed = s.pick([None, lambda: s("IsNaN", weights), hidden_rows])
    return s("MatMul", s("Where", zeroed(), 0.0, weights) if zeroed else weights, v)


def shuffle(s, x, shape):
    """With its sizes worked out from the input's."""
    if shape[1] % 2:
        return s("Identity", x)
    target = s("Concat", s("Slice", s("Shape", x), [0], [1]), [2, -1], s("Shape", x, start=2), axis=0)
    return s("Reshape", s("Transpose", s("Reshape", x, target), perm=(0, 2, 1, 3, 4)), s("Shape", x))


def _earlier(s, x, shape, axes):
    return s.pick([name for name, own in s.shapes.items() if all(own[axis] == shape[axis] for axis in axes)])


def residual(s, x, shape):
    return s.either_way(s.pick(["Add", "Add", "Mul", "Sub"]), x, _earlier(s, x, shape, range(4)))


def concat(s, x, shape):
    axis = s.pick([1, 1, 2, 3])
    other = _earlier(s, x, shape, {0, 1, 2, 3} - {axis})
    return s("Concat", *s.pick([(x, other), (other, x)]), axis=axis) if shape[axis] < 40 else s("Neg", x)


def squeeze_and_excite(s, x, _):
    return s("Mul", x, s("Sigmoid", s("GlobalAveragePool", x)))


def pool(s, x, _):
    return s(s.pick(["MaxPool", "AveragePool"]), x, kernel_shape=(3, 3), pads=(1,) * 4)


def spelled_prelu(s, x, shape):
    return s("Where", s("Greater", x, 0.0), x, s.either_way("Mul", x, s.weight(s.pick([1, shape[1]]), 1, 1)))


def flattened_product(s, x, shape):
    rows, other = s.pick([([-1], []), ([-1, shape[2]], []), ([-1, shape[2]], [shape[0] * shape[1]])])
    y = s("MatMul", s("Reshape", x, [*rows, shape[3]]), s.weight(*other, shape[3], shape[3], scale=0.3))
    y = s("Add", y, s.weight(shape[3])) if s.pick([False, True]) else y
    return s("Reshape", y, s.pick([shape, shape, (*shape[:2], shape[3], shape[2])]))


BLOCKS = [
    *(convolution, convolution, convolution, batch_norm, by_channel, plain_activation, plain_activation, gelu),
    *(nearly_gelu, swish, hard_swish, layer_norm, rms_norm, group_norm, linear, attention, shuffle),
    *(residual, residual, concat, concat, squeeze_and_excite, pool, spelled_prelu, flattened_product),
    *(channels_last, channels_last, cropped),
]


@st.composite
def graphs(draw):
    """A model, and the shape of its input."""
    shape = draw(st.sampled_from([(1, 16, 18, 20), (2, 8, 13, 10), (1, 3, 32, 32)]))
    sketch, x = Sketch(shape, draw(st.randoms(use_true_random=True)).choice), "x"
    for _ in range(draw(st.integers(2, 8))):
        sketch.shape_of(x := sketch.pick(BLOCKS)(sketch, x, sketch.shapes[x]))
    also = sketch.pick([x, x, *(each.outputs[0] for each in sketch.nodes[:: len(sketch.nodes) // 2 + 1])])
    return sketch.model(*dict.fromkeys((x, also))), shape
