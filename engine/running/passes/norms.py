"""Layer, RMS, instance and group normalisation from their spelled-out forms."""

import math
from dataclasses import replace

from netloupe.engine.arrays import Shape
from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.passes.facts import along
from netloupe.engine.running.passes.rewriting import Rewriter, either_way, inverse
from netloupe.engine.running.steps import Call

NORMS = ("GroupNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization")


def grouped(r: Rewriter, _: Call, back: Primitive) -> str | None:
    """PyTorch exports a group norm as an instance norm of the groups."""
    if back.op != "Reshape" or not (norm := r.inner(back.inputs[0], "InstanceNormalization")):
        return None
    if not (to_groups := r.producer(norm.inputs[0], "Reshape")):
        return None
    shape, (batch, groups, *_rest) = r.facts.floats(back.outputs[0]), r.shape(norm.inputs[0])
    if not (shape and len(shape) > 1 and groups and shape[0] == batch and shape[1] % groups == 0):
        return None
    inputs = r.reshaped(to_groups.inputs[0], shape), *norm.inputs[1:]
    return r.emit("GroupNormalization", inputs, shape, num_groups=groups, **norm.attributes)


def _mean(r: Rewriter, name: str) -> tuple[str, Shape] | None:
    """What it is the mean of, and its own shape, which tells the axes."""
    mean = r.producer(name, "ReduceMean", "GlobalAveragePool")
    return (mean.inputs[0], r.shape(name)) if mean and mean.attributes.get("keepdims", 1) else None


def _centred(r: Rewriter, name: str) -> tuple[str, Shape] | None:
    difference = r.producer(name, "Sub")
    mean = difference and _mean(r, difference.inputs[1])
    return mean if difference and mean and mean[0] == difference.inputs[0] else None


def _base(r: Rewriter, name: str, exponent: float) -> str | None:
    """What a value is this power of."""
    if not (power := r.producer(name, "Pow", "Mul", "Sqrt", "Reciprocal", "Div")):
        return None
    a, b = power.inputs[0], power.inputs[-1]
    match power.op:
        case "Pow" if (
            (stated := r.facts.inference.value(b, 1)) is not None and stated.size and stated.item() == exponent
        ):
            return a
        case "Mul" if a == b and exponent == 2:
            return a
        case "Sqrt" if exponent == 0.5:
            return a
        case "Reciprocal" | "Div" if exponent < 0 and (power.op == "Reciprocal" or r.number(a) == 1):
            return _base(r, b, -exponent)
    return None


def standardised(r: Rewriter, _: Call, root: Primitive) -> str | None:
    """d / √(mean(d²) + ε), where d is x, or x less its mean."""
    if root.op not in ("Div", "Mul") or not (shape := r.facts.floats(root.outputs[0])):
        return None
    for d, factor in either_way(root) if root.op == "Mul" else [root.inputs]:
        total = r.producer(_base(r, factor, -0.5 if root.op == "Mul" else 0.5) or "", "Add")
        for variance, small in either_way(total) if total else ():
            epsilon, mean = r.number(small), _mean(r, variance)
            if epsilon is None or not mean or r.shape(d) != shape or not (squared := _base(r, mean[0], 2)):
                continue
            centred = _centred(r, d)
            if r.shape(mean[0]) != shape or not (squared == d or (centred and centred == _centred(r, squared))):
                continue
            axes = [axis for axis, size in enumerate(mean[1]) if size != shape[axis]]
            if centred and centred[1] == mean[1] and r.shape(centred[0]) == shape:
                return _normalised(r, "LayerNormalization", centred[0], axes, epsilon)
            return _normalised(r, "RMSNormalization", d, axes, epsilon)
    return None


def _normalised(r: Rewriter, op: str, x: str, axes: list[int], epsilon: float) -> str | None:
    rank = len(shape := r.shape(x))
    if op == "LayerNormalization" and rank > 3 and axes == list(range(2, rank)):
        return r.emit(
            "InstanceNormalization", [x, r.filled(shape[1:2], 1), r.filled(shape[1:2], 0)], shape, epsilon=epsilon
        )
    if op == "LayerNormalization" and rank > 3 and axes == list(range(1, rank - 1)):
        order = [0, rank - 1, *axes]
        first = _normalised(r, op, r.transposed(x, order), list(range(2, rank)), epsilon)
        return first and r.transposed(first, inverse(order))
    if len(axes) != 1:
        return None
    order = [*(axis for axis in range(rank) if axis not in axes), *axes]
    rows = r.transposed(x, order)
    return r.transposed(
        r.emit(op, [rows, r.filled(r.shape(rows)[-1:], 1)], r.shape(rows), epsilon=epsilon), inverse(order)
    )


def scale_or_bias(r: Rewriter, _: Call, root: Primitive) -> str | None:
    """One that follows a norm which has none of its own."""
    if root.op not in ("Mul", "Add") or not (shape := r.facts.floats(root.outputs[0])):
        return None
    for normalised, vector in either_way(root):
        if not (norm := r.inner(normalised, *NORMS)) or r.shape(normalised) != shape:
            continue
        x, scale, bias = (*norm.inputs, "")[:3]
        axis = 1 if norm.op in NORMS[:2] else len(shape) - 1
        if norm.op not in NORMS[:2] and norm.attributes.get("axis", -1) not in (-1, axis):
            continue
        is_vector = along(r.shape(vector), axis, shape) and math.prod(r.shape(vector)) == shape[axis]
        if not is_vector or r.facts.floats(x) is None or (bias and not r.is_all(bias, 0)):
            continue
        if root.op == "Mul" and r.is_all(scale, 1):
            return r.add(replace(norm, inputs=(x, r.reshaped(vector, (shape[axis],)), *norm.inputs[2:])), shape)
        if root.op == "Add" and norm.op != "RMSNormalization":
            return r.add(replace(norm, inputs=(x, scale, r.reshaped(vector, (shape[axis],)))), shape)
    return None


PATTERNS = (grouped, standardised)
ABSORBING = (scale_or_bias,)
