"""What `keras.ops` leaves in a graph, and TensorFlow's functions in Keras 2. They have NumPy's meaning."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from netloupe.engine.arrays import is_float
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.keras.activations import FUNCTIONS, softmax
from netloupe.io.formats.keras.context import LayerContext, TensorName, values_in
from netloupe.io.lowering.builder import ONNX_TYPES, CannotLower
from netloupe.io.lowering.composites import split_at, stack
from netloupe.io.lowering.context import END, FLOAT

Rule = Callable[[LayerContext], str | Sequence[str]]
BOOL, INT32 = DTYPES["bool"], DTYPES["int32"]


def _promoted(node: LayerContext, items: Sequence[Any], *, floats: bool = False) -> list[str]:
    """Tensors and constants in one type, which becomes the result's, as does their highest rank."""
    tensors = [node.type_of(each) for each in items if isinstance(each, TensorName)]
    constants = [each for each in items if not isinstance(each, TensorName)]
    if values_in(constants):
        raise CannotLower("a list of tensors is not implemented as its operand")
    dtypes = [each.dtype for each in tensors if each.dtype is not None] or [FLOAT]
    dtype = max(dtypes, key=lambda each: (is_float(each), each != BOOL, each.itemsize))
    kinds = {np.asarray(each).dtype.kind for each in constants}
    if not is_float(dtype) and (floats or "f" in kinds):
        dtype = FLOAT
    elif dtype == BOOL and kinds - {"b"}:
        dtype = INT32
    values = [
        node.converted(str(each), dtype) if isinstance(each, TensorName) else node.numbers(each, dtype)
        for each in items
    ]
    ranks = [each.rank for each in tensors] + [np.ndim(each) for each in constants]
    node.gives(dtype=dtype, rank=None if None in ranks else max(filter(None, ranks), default=0))
    return values


def _arguments(node: LayerContext, *names: str) -> list[Any]:
    node.ignore(*names)
    for name in names:
        node.role(name)
    return [node.arguments.get(name) for name in names]


def _binary(op: str, node: LayerContext) -> str:
    y = node.emit(op, *_promoted(node, _arguments(node, "x", "y"), floats=op == "Div"))
    if op.startswith(("Equal", "Greater", "Less")):
        node.gives(dtype=BOOL)
    return y


def _unary(op: str, node: LayerContext) -> str:
    return node.emit(op, *_promoted(node, _arguments(node, "x"), floats=op not in ("Abs", "Neg", "Sign", "Not")))


def _activation(name: str, node: LayerContext) -> str:
    return FUNCTIONS[name](node, node.floats)


def _reduction(op: str, node: LayerContext) -> str:
    [x] = _promoted(node, _arguments(node, "x"), floats=op == "ReduceMean")
    axes, keeps = [node.checked_axis(each) for each in node.integers("axis")], node.flag("keepdims")
    if node.dtype == BOOL and op in ("ReduceSum", "ReduceProd"):
        x = node.converted(x, INT32)
        node.gives(dtype=INT32)
    if node.attributes.get("axis") != ():  # No axes at all is not the same as None, which stands for every one.
        if not keeps:
            node.gives(rank=node.rank and node.rank - len(axes) if axes else 0)
        x = node.emit(op, x, *[node.emit.integers(axes)] * bool(axes), keepdims=int(keeps))
    if op in ("ReduceMax", "ReduceMin") and node.get("initial") is not None:
        return node.emit(op.removeprefix("Reduce"), x, node.scalar(node.real("initial")))
    return x


def _joined(node: LayerContext, *, stacks: bool) -> str:
    emit, [items] = node.emit, _arguments(node, "x")
    if not isinstance(items, list) or not items:
        raise CannotLower("it needs a list of tensors")
    values = _promoted(node, items)
    if stacks:
        node.gives(rank=None if node.rank is None else node.rank + 1)
        return stack(node, values, node.axis("axis", 0))
    return emit("Concat", *values, axis=node.axis("axis", 0))


def _reshape(node: LayerContext) -> str:
    sizes = node.integers(node.spelling("newshape", "shape"), -1)
    node.gives(rank=len(sizes))
    return node.reshaped(node.x, *sizes)


def _transpose(node: LayerContext) -> str:
    order = node.integers(node.spelling("axes", "perm")) or reversed(range(node.needed_rank(node.x)))
    return node.emit("Transpose", node.x, perm=tuple(map(node.checked_axis, order)))


def _with_axes(op: str, node: LayerContext) -> str:
    axes = node.integers("axis")
    node.gives(rank=node.rank + len(axes) * (-1 if op == "Squeeze" else 1) if axes and node.rank is not None else None)
    return node.emit(op, node.x, *[node.emit.integers(axes)] * bool(axes))


def _split(node: LayerContext) -> Sequence[str]:
    emit, axis = node.emit, node.axis("axis", 0)
    if isinstance(node[key := node.spelling("indices_or_sections", "num_or_size_splits")], int):
        return emit.several(count := node.integer(key, None, 1, 4096), "Split", node.x, axis=axis, num_outputs=count)
    cuts = node.integers(key, 0) if key == "indices_or_sections" else np.cumsum(node.integers(key, 0))[:-1].tolist()
    return split_at(node, node.x, cuts, axis)


def _get_item(node: LayerContext) -> str:
    emit, y, rank = node.emit, node.x, node.needed_rank(node.x)
    node.ignore("key", "slice_spec")
    key = node.arguments.get("slice_spec", node.arguments.get("key"))
    items, axis = key if isinstance(key, list) else [key], 0
    named = sum(each is not None and each is not ... for each in items)
    for item in items:
        match item:
            case None:
                y, axis, rank = node.unsqueezed(y, axis), axis + 1, rank + 1
            case int() if not isinstance(item, bool):
                y, rank = emit("Gather", y, emit.constant(item, np.int64), axis=axis), rank - 1
            case {"start": None, "stop": None, "step": None}:
                axis += 1
            case {"start": int() | None as start, "stop": int() | None as stop, "step": int() | None as step}:
                first, last = (0, END) if (step or 1) > 0 else (-1, -END)
                bounds = first if start is None else start, last if stop is None else stop, step or 1
                y, axis = node.sliced(y, axis, *bounds), axis + 1
            case _ if item is ...:
                axis += node.needed_rank(node.x) - named
            case _:
                raise CannotLower("only numbers, slices, None and ... are implemented as its indices")
    node.gives(rank=rank)
    return y


def _cast(node: LayerContext) -> str:
    node.gives(dtype=DTYPES[name := node.choice("dtype", {each: each for each in ONNX_TYPES})])
    return node.emit.cast(node.x, name)


def _not_equal(node: LayerContext) -> str:
    return node.emit("Not", _binary("Equal", node))


def _where(node: LayerContext) -> str:
    values = _promoted(node, _arguments(node, "x1", "x2"))
    ranks = node.rank, node.first.rank
    node.gives(rank=None if None in ranks else max(filter(None, ranks), default=0))
    return node.emit("Where", node.converted(node.x, BOOL), *values)


def _clip(node: LayerContext) -> str:
    keys = node.spelling("x_min", "clip_value_min"), node.spelling("x_max", "clip_value_max")
    bounds = [node.integer(key) if isinstance(node[key], int) else node.real(key) for key in keys]
    return node.emit("Clip", *_promoted(node, [*_arguments(node, "x"), *bounds]))


def _pad(node: LayerContext) -> str:
    widths = np.array(node[node.spelling("pad_width", "paddings")], object)
    if widths.shape != (node.needed_rank(node.x), 2):
        raise CannotLower("it needs two widths for each axis")
    modes = {spell(each): each for each in ("constant", "reflect") for spell in (str.lower, str.upper)}
    pads = node.numbers(widths.T.ravel().tolist(), DTYPES["int64"])
    filling = node.scalar(node.real("constant_values", 0))
    return node.emit("Pad", node.x, pads, filling, mode=node.choice("mode", modes, "constant"))


def _softmax(op: str, node: LayerContext) -> str:
    """In Keras 3, an axis of None stands for all. TensorFlow's is an argument of the call, and means the last."""
    is_whole = node.layer.config.get("axis", -1) is None
    return softmax(node, op, node.floats, range(node.needed_rank(node.x)) if is_whole else node.integers("axis"))


def _gelu(node: LayerContext) -> str:
    return node.emit("Gelu", node.floats, approximate="tanh" if node.flag("approximate") else "none")


def _leaky_relu(node: LayerContext) -> str:
    return node.emit("LeakyRelu", node.floats, alpha=node.real(node.spelling("negative_slope", "alpha"), 0.2))


# The rule, its parameters, and the operations: classes of Keras 3, and functions of TensorFlow.
TABLE: tuple[tuple[Rule, str, str], ...] = (
    (partial(_binary, "Add"), "x y", "Add tf.math.add tf.__operators__.add"),
    (partial(_binary, "Sub"), "x y", "Subtract tf.math.subtract"),
    (partial(_binary, "Mul"), "x y", "Multiply tf.math.multiply"),
    (partial(_binary, "Div"), "x y", "Divide TrueDivide tf.math.divide tf.math.truediv"),
    (partial(_binary, "Pow"), "x y", "Power tf.math.pow"),
    (partial(_binary, "Max"), "x y", "Maximum tf.math.maximum"),
    (partial(_binary, "Min"), "x y", "Minimum tf.math.minimum"),
    (partial(_binary, "MatMul"), "x y", "Matmul"),
    (partial(_binary, "Equal"), "x y", "Equal tf.math.equal"),
    (partial(_binary, "Greater"), "x y", "Greater tf.math.greater"),
    (partial(_binary, "GreaterOrEqual"), "x y", "GreaterEqual tf.math.greater_equal"),
    (partial(_binary, "Less"), "x y", "Less tf.math.less"),
    (partial(_binary, "LessOrEqual"), "x y", "LessEqual tf.math.less_equal"),
    (_not_equal, "x y", "NotEqual tf.math.not_equal"),
    (partial(_unary, "Abs"), "x", "Abs Absolute tf.math.abs"),
    (partial(_unary, "Neg"), "x", "Negative tf.math.negative"),
    *(
        (partial(_unary, op), "x", f"{op} tf.math.{op.lower()}")
        for op in ("Cos", "Erf", "Exp", "Log", "Reciprocal", "Sigmoid", "Sign", "Sin", "Softplus", "Sqrt", "Tanh")
    ),
    (lambda node: node.emit("Mul", node.x, node.x), "x", "Square tf.math.square"),
    (lambda node: node.emit("Reciprocal", _unary("Sqrt", node)), "x", "Rsqrt tf.math.rsqrt"),
    *(
        (partial(_activation, name), "x", f"{name.title().replace('_', '')} tf.nn.{name}")
        for name in ("hard_sigmoid", "hard_silu", "relu", "relu6", "selu", "silu", "softsign")
    ),
    (lambda node: node.emit("Elu", node.floats, alpha=node.real("alpha", 1)), "x", "Elu tf.nn.elu"),
    (_gelu, "x", "Gelu tf.nn.gelu"),
    (_leaky_relu, "x", "LeakyRelu tf.nn.leaky_relu"),
    (partial(_softmax, "Softmax"), "x", "Softmax tf.nn.softmax"),
    (partial(_softmax, "LogSoftmax"), "x", "LogSoftmax tf.nn.log_softmax"),
    *(
        (partial(_reduction, f"Reduce{op}"), "x", f"{op} tf.math.reduce_{op.lower()}")
        for op in ("Max", "Mean", "Min", "Prod", "Sum")
    ),
    (partial(_joined, stacks=False), "x", "Concatenate tf.concat"),
    (partial(_joined, stacks=True), "x", "Stack tf.stack"),
    (_reshape, "x", "Reshape tf.reshape"),
    (_transpose, "x", "Transpose tf.transpose tf.compat.v1.transpose"),
    (partial(_with_axes, "Unsqueeze"), "x", "ExpandDims tf.expand_dims"),
    (partial(_with_axes, "Squeeze"), "x", "Squeeze tf.squeeze tf.compat.v1.squeeze"),
    (_split, "x", "Split tf.split"),
    (_get_item, "x key", "GetItem tf.__operators__.getitem"),
    (_cast, "x", "Cast tf.cast"),
    (_where, "condition x1 x2", "Where"),
    (_clip, "x", "Clip tf.clip_by_value"),
    (_pad, "x constant_values", "Pad tf.pad tf.compat.v1.pad"),
    (lambda node: node.x, "x", "tf.identity tf.convert_to_tensor"),
)
OPERATIONS = {name: (rule, parameters.split()) for rule, parameters, names in TABLE for name in names.split()}
