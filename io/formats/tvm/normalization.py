"""Batch and instance normalisation."""

import numpy as np

from netloupe.io.formats.tvm.kernel import Kernel


def batch_norm(kernel: Kernel) -> tuple[str, str, str]:
    x, gamma, beta, mean, variance = kernel.operands(5)
    emit, axis, epsilon = kernel.emit, kernel.axis("axis", default=1), kernel.real("epsilon", default=1e-5)
    gamma, beta = _affine(kernel, gamma, beta)
    momentum = kernel.real("momentum", default=0.1)
    kernel.rank = kernel.rank_of(x)
    kernel.fixed += [mean, variance]
    if kernel.flag("training"):
        moments = _moments(kernel, x, [other for other in range(kernel.needed_rank(x)) if other != axis])
        kept, taken = kernel.scalar(1 - momentum), kernel.scalar(momentum)
        mean, variance = (
            emit("Add", emit("Mul", old, kept), emit("Mul", emit("Reshape", new, emit.integers([-1])), taken))
            for old, new in zip((mean, variance), moments, strict=True)
        )
    elif axis == 1:
        return emit("BatchNormalization", x, gamma, beta, mean, variance, epsilon=epsilon), mean, variance
    else:
        moments = emit.along(mean, axis, x, kernel.rank), emit.along(variance, axis, x, kernel.rank)
    deviation = emit("Sqrt", emit("Add", moments[1], kernel.scalar(epsilon)))
    return _normalized(kernel, x, moments[0], deviation, gamma, beta, axis), mean, variance


def ccv_batch_norm(kernel: Kernel) -> str:
    """As ccv computes it at inference: epsilon is added to the deviation, not to the variance."""
    x, gamma, beta, mean, variance = kernel.operands(5)
    emit, axis, epsilon = kernel.emit, kernel.axis("axis", default=1), kernel.real("epsilon", default=1e-5)
    kernel.rank = kernel.rank_of(x)
    kernel.fixed += [mean, variance]
    deviation = emit("Add", emit("Sqrt", variance), kernel.scalar(epsilon))
    mean, deviation = (emit.along(vector, axis, x, kernel.rank) for vector in (mean, deviation))
    return _normalized(kernel, x, mean, deviation, gamma, beta, axis)


def instance_norm(kernel: Kernel) -> str:
    x, gamma, beta = kernel.operands(3)
    emit, epsilon = kernel.emit, kernel.real("epsilon", default=1e-5)
    axis, axes = kernel.axis("axis", "channel_axis", default=1), kernel.integers("axes")
    gamma, beta = _affine(kernel, gamma, beta)
    kernel.rank = kernel.rank_of(x)
    if axis == 1 and axes is None:
        return emit("InstanceNormalization", x, gamma, beta, epsilon=epsilon)
    spatial = [other for other in range(1, kernel.needed_rank(x)) if other != axis]
    reduced = spatial if axes is None else sorted(map(kernel.checked_axis, axes))
    if axis == 1 and reduced == spatial:
        return emit("InstanceNormalization", x, gamma, beta, epsilon=epsilon)
    mean, variance = _moments(kernel, x, reduced)
    return _normalized(kernel, x, mean, emit("Sqrt", emit("Add", variance, kernel.scalar(epsilon))), gamma, beta, axis)


def _affine(kernel: Kernel, gamma: str, beta: str) -> tuple[str, str]:
    """Gamma and beta are always among the inputs, but count only where `scale` and `center` say so."""

    def operand(name: str, flag: str, neutral: int) -> str:
        if kernel.flag(flag, default=True):
            return name
        kernel.fixed.append(name)
        return kernel.emit("ConstantOfShape", kernel.emit("Shape", name), value=np.full(1, neutral, kernel.dtype))

    return operand(gamma, "scale", 1), operand(beta, "center", 0)


def _moments(kernel: Kernel, x: str, axes: list[int]) -> tuple[str, str]:
    emit, reduced = kernel.emit, kernel.emit.integers(axes)
    mean = emit("ReduceMean", x, reduced, noop_with_empty_axes=1)
    centred = emit("Sub", x, mean)
    return mean, emit("ReduceMean", emit("Mul", centred, centred), reduced, noop_with_empty_axes=1)


def _normalized(kernel: Kernel, x: str, mean: str, deviation: str, gamma: str, beta: str, axis: int) -> str:
    emit = kernel.emit
    gamma, beta = (emit.along(vector, axis, x, kernel.rank) for vector in (gamma, beta))
    return emit("Add", emit("Mul", emit("Sub", x, mean), emit("Div", gamma, deviation)), beta)
