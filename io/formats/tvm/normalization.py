"""Batch and instance normalisation."""

import numpy as np

from netloupe.io.formats.tvm.document import GIVE_A_SHAPE
from netloupe.io.lowering.context import InferredType, NodeContext


def batch_norm(node: NodeContext) -> tuple[str, str, str]:
    x, gamma, beta, mean, variance = node.operands(5)
    emit, axis, epsilon = node.emit, node.axis("axis", 1), node.real("epsilon", 1e-5)
    gamma, beta = _affine(node, gamma, beta)
    momentum = node.real("momentum", 0.1)
    node.fixed += [mean, variance]
    node.side_result = InferredType(node.dtype, (None,))
    if node.flag("training"):
        moments = _moments(node, x, [other for other in range(node.needed_rank(x, GIVE_A_SHAPE)) if other != axis])
        kept, taken = node.scalar(1 - momentum), node.scalar(momentum)
        mean, variance = (
            emit("Add", emit("Mul", old, kept), emit("Mul", node.reshaped(new, -1), taken))
            for old, new in zip((mean, variance), moments, strict=True)
        )
    elif axis == 1:
        return emit("BatchNormalization", x, gamma, beta, mean, variance, epsilon=epsilon), mean, variance
    else:
        moments = emit.along(mean, axis, x, node.rank), emit.along(variance, axis, x, node.rank)
    deviation = emit("Sqrt", emit("Add", moments[1], node.scalar(epsilon)))
    return _normalized(node, x, moments[0], deviation, gamma, beta, axis), mean, variance


def ccv_batch_norm(node: NodeContext) -> str:
    """As ccv computes it at inference: epsilon is added to the deviation, not to the variance."""
    x, gamma, beta, mean, variance = node.operands(5)
    emit, axis, epsilon = node.emit, node.axis("axis", 1), node.real("epsilon", 1e-5)
    node.fixed += [mean, variance]
    deviation = emit("Add", emit("Sqrt", variance), node.scalar(epsilon))
    mean, deviation = (emit.along(vector, axis, x, node.rank) for vector in (mean, deviation))
    return _normalized(node, x, mean, deviation, gamma, beta, axis)


def instance_norm(node: NodeContext) -> str:
    x, gamma, beta = node.operands(3)
    emit, epsilon = node.emit, node.real("epsilon", 1e-5)
    axis, axes = node.axis(node.spelling("axis", "channel_axis"), 1), node.integers("axes")
    gamma, beta = _affine(node, gamma, beta)
    if axis == 1 and not axes:
        return emit("InstanceNormalization", x, gamma, beta, epsilon=epsilon)
    spatial = [other for other in range(1, node.needed_rank(x, GIVE_A_SHAPE)) if other != axis]
    reduced = sorted(map(node.checked_axis, axes)) or spatial
    if axis == 1 and reduced == spatial:
        return emit("InstanceNormalization", x, gamma, beta, epsilon=epsilon)
    mean, variance = _moments(node, x, reduced)
    return _normalized(node, x, mean, emit("Sqrt", emit("Add", variance, node.scalar(epsilon))), gamma, beta, axis)


def _affine(node: NodeContext, gamma: str, beta: str) -> tuple[str, str]:
    """Gamma and beta are always among the inputs, but count only where `scale` and `center` say so."""

    def operand(name: str, flag: str, neutral: int) -> str:
        if node.flag(flag, default=True):
            return name
        node.fixed.append(name)
        return node.emit("ConstantOfShape", node.emit("Shape", name), value=np.full(1, neutral, node.dtype))

    return operand(gamma, "scale", 1), operand(beta, "center", 0)


def _moments(node: NodeContext, x: str, axes: list[int]) -> tuple[str, str]:
    emit, reduced = node.emit, node.emit.integers(axes)
    mean = emit("ReduceMean", x, reduced, noop_with_empty_axes=1)
    centred = emit("Sub", x, mean)
    return mean, emit("ReduceMean", emit("Mul", centred, centred), reduced, noop_with_empty_axes=1)


def _normalized(node: NodeContext, x: str, mean: str, deviation: str, gamma: str, beta: str, axis: int) -> str:
    emit = node.emit
    gamma, beta = (emit.along(vector, axis, x, node.rank) for vector in (gamma, beta))
    return emit("Add", emit("Mul", emit("Sub", x, mean), emit("Div", gamma, deviation)), beta)
