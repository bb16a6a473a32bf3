"""Layers that normalise or rescale."""

import math

from netloupe.io.formats.keras.context import LayerContext
from netloupe.io.lowering.builder import CannotLower

EPSILON = 1e-7
"""Keras's `backend.epsilon()`."""


def _along(node: LayerContext, values: str, shape: tuple[int, ...], axes: list[int]) -> str:
    """`values` span these axes of the input. They are shaped to broadcast against it."""
    assert node.rank is not None
    if axes == list(range(node.rank - len(shape), node.rank)):
        return values
    if len(axes) == 1:
        return node.emit.along(values, axes[0], "", node.rank)
    if len(sizes := dict(zip(axes, shape, strict=False))) != len(shape):
        return values  # Keras 2 stores some in that shape already.
    return node.reshaped(values, *(sizes.get(axis, 1) for axis in range(node.rank)))


def _spread(node: LayerContext, role: str, axes: list[int]) -> str:
    return (weight := node.weight(role)) and _along(node, weight, node.shape_of(role), axes)


def _affine(node: LayerContext, y: str, axes: list[int]) -> str:
    for op, role in (("Mul", "gamma"), ("Add", "beta")):
        y = node.emit(op, y, weight) if (weight := _spread(node, role, axes)) else y
    return y


def _or_filled(node: LayerContext, role: str, value: float, size: int) -> str:
    return node.weight(role, 1) or node.emit("Expand", node.scalar(value), node.emit.integers([size]))


def _mean_square(node: LayerContext, x: str, axes: list[int], op: str = "ReduceMean") -> str:
    return node.emit(op, node.emit("Mul", x, x), node.emit.integers(axes))


def _over_root(node: LayerContext, x: str, variance: str) -> str:
    return node.emit("Div", x, node.emit("Sqrt", node.emit("Add", variance, node.scalar(node.real("epsilon", 1e-3)))))


def _centred(node: LayerContext, x: str, axes: list[int]) -> str:
    return node.emit("Sub", x, node.emit("ReduceMean", x, node.emit.integers(axes)))


def _on_channels(node: LayerContext, axis: int, op: str, x: str, *operands: str, **attributes: float) -> str:
    """An operator of ONNX's, for which that axis is the second."""
    order = (0, axis, *(each for each in range(1, node.rank or 0) if each != axis))
    if axis == 1:
        return node.emit(op, x, *operands, **attributes)
    y = node.emit(op, node.emit("Transpose", x, perm=order), *operands, **attributes)
    return node.emit("Transpose", y, perm=tuple(map(order.index, range(len(order)))))


def batch_norm(node: LayerContext) -> str:
    node.ignore("momentum", "synchronized", "renorm_momentum", "fused", "virtual_batch_size")
    x = node.floats
    if node.rank is None and node.integers("axis") == (-1,):  # After a layer that cannot run.
        node.gives(rank=1)
        axes, rank = [0], None
    else:
        axes, rank = node.axes("axis", (-1,)), node.rank
    if len(axes) > 1 or axes == [0]:
        centred = node.emit("Sub", x, _spread(node, "moving_mean", axes))
        y = _affine(node, _over_root(node, centred, _spread(node, "moving_variance", axes)), axes)
        node.gives(rank=rank)
        return y
    size = math.prod(node.shape_of("moving_mean"))
    affine = _or_filled(node, "gamma", 1, size), _or_filled(node, "beta", 0, size)
    statistics = node.weight("moving_mean", 1), node.weight("moving_variance", 1)
    return _on_channels(
        node, axes[0], "BatchNormalization", x, *affine, *statistics, epsilon=node.real("epsilon", 1e-3)
    )


def layer_norm(node: LayerContext) -> str:
    x, axes = node.floats, node.axes("axis", (-1,))
    if node.flag("rms_scaling"):  # Despite its name, it divides by the standard deviation.
        return _affine(node, _over_root(node, x, _mean_square(node, _centred(node, x, axes), axes)), axes)
    if axes == list(range(axes[0], node.rank or 0)) and (gamma := node.weight("gamma", len(axes))):
        operands = filter(None, (x, gamma, node.weight("beta", len(axes))))
        return node.emit("LayerNormalization", *operands, axis=axes[0], epsilon=node.real("epsilon", 1e-3))
    centred = _centred(node, x, axes)
    return _affine(node, _over_root(node, centred, _mean_square(node, centred, axes)), axes)


def group_norm(node: LayerContext) -> str:
    emit, x, axis = node.emit, node.floats, node.axes("axis", (-1,))[0]
    groups, epsilon = node.integer("groups", 32, -1), node.real("epsilon", 1e-3)
    if not (axis and groups):
        raise CannotLower("it needs at least one group, along another axis than the batch")
    if role := next((each for each in ("gamma", "beta") if each in node.roles), None):
        size = math.prod(node.shape_of(role))
        affine = _or_filled(node, "gamma", 1, size), _or_filled(node, "beta", 0, size)
    else:
        node.ignore("center", "scale")
        affine = emit("Expand", node.scalar(1), emit.size(x, axis)), emit("Expand", node.scalar(0), emit.size(x, axis))
        size = -1
    if groups in (-1, size) and node.rank != 2:
        return _on_channels(node, axis, "InstanceNormalization", x, *affine, epsilon=epsilon)
    groups = size if groups == -1 else groups
    return _on_channels(node, axis, "GroupNormalization", x, *affine, epsilon=epsilon, num_groups=groups)


def rms_norm(node: LayerContext) -> str:
    x, axes = node.floats, node.axes("axis", (-1,))
    return node.emit("Mul", _over_root(node, x, _mean_square(node, x, axes)), _spread(node, "scale", axes))


def unit_norm(node: LayerContext) -> str:
    return to_unit_length(node, node.floats, node.axes("axis", (-1,)))


def to_unit_length(node: LayerContext, x: str, axes: list[int]) -> str:
    squares = node.emit(
        "Max", _mean_square(node, x, axes, "ReduceSum"), node.scalar(1e-12 if node.layer.version < 3 else EPSILON**2)
    )
    return node.emit("Div", x, node.emit("Sqrt", squares))


def normalization(node: LayerContext) -> str:
    emit, x, axes = node.emit, node.floats, node.axes("axis")
    node.role("count")

    def statistic(role: str) -> str:
        if role in node.roles:
            return _spread(node, role, axes)
        given = node.numbers(node[role])
        return _along(node, given, (-1,), axes) if len(axes) == 1 else given

    if len(axes) > 1 and "mean" not in node.roles and axes != list(range(axes[0], node.rank or 0)):
        raise CannotLower("a given mean over several axes is implemented only for the last ones")
    mean, deviation = statistic("mean"), emit("Max", emit("Sqrt", statistic("variance")), node.scalar(EPSILON))
    if node.flag("invert"):
        return emit("Add", emit("Mul", x, deviation), mean)
    return emit("Div", emit("Sub", x, mean), deviation)


def rescaling(node: LayerContext) -> str:
    y = node.emit("Mul", node.floats, node.numbers(node["scale"]))
    offset = node.get("offset")
    return y if isinstance(offset, int | float | None) and not offset else node.emit("Add", y, node.numbers(offset))
