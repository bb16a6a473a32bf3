"""Normalisations. The further results of the `native` forms cost nothing unless they are read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ml_dtypes import finfo

from netloupe.io.formats.pytorch.aten.arithmetic import widening
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import Maybe, Operand, Size
from netloupe.io.formats.pytorch.aten.reductions import vector_norm
from netloupe.io.formats.pytorch.aten.table import aten


def _affine(emit: Emitter, x: Operand, weight: Maybe, bias: Maybe, sizes: Sequence[Size]) -> list[Operand]:
    return [
        emit.full(sizes, k, x.dtype) if each is None else emit.cast(each, x.dtype)
        for k, each in ((1, weight), (0, bias))
    ]


@widening
def _moments(emit: Emitter, x: Operand, axes: Sequence[int]) -> tuple[Operand, Operand]:
    mean = emit("ReduceMean", x, emit.vector(axes))
    centred = emit("Sub", x, mean)
    return mean, emit("ReduceMean", emit("Mul", centred, centred), emit.vector(axes))


@widening
def _statistics(emit: Emitter, x: Operand, axes: Sequence[int], eps: float) -> tuple[Operand, Operand]:
    """The mean, and the reciprocal of the deviation."""
    mean, variance = _moments(emit, x, axes)
    return mean, emit("Reciprocal", emit("Sqrt", emit.apply("Add", variance, eps)))


def _per_channel(emit: Emitter, y: Operand, weight: Maybe, bias: Maybe) -> Operand:
    for op, vector in (("Mul", weight), ("Add", bias)):
        y = y if vector is None else emit.apply(op, y, emit.reshape(vector, [-1, *[1] * (y.rank - 2)]))
    return y


@aten("batch_norm", keeps_layout=True)
def _batch_norm(
    emit: Emitter,
    x: Operand,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = False,
) -> Operand:
    emit.fixed += [each.name for each in (running_mean, running_var) if each is not None]
    if not training and running_mean is not None and running_var is not None:
        affine = _affine(emit, x, weight, bias, emit.sizes(running_mean))
        return emit.apply("BatchNormalization", x, *affine, running_mean, running_var, epsilon=float(eps))
    if x.rank > 2 and x.shape[0] == 1:  # A decomposed instance norm.
        return _instance_norm(emit, x, weight, bias, None, None, True, momentum, eps)
    mean, scale = _statistics(emit, x, (0, *range(2, x.rank)), eps)
    return _per_channel(emit, emit("Mul", emit("Sub", x, mean), scale), weight, bias)


@aten("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_functional", keeps_layout=True)
def _native_batch_norm(
    emit: Emitter, x: Operand, weight: Maybe, bias: Maybe, *rest: Operand | float, **named: Operand | float
) -> tuple[Operand, ...]:
    """One overload has no running statistics."""
    names = ("running_mean", "running_var", "training", "momentum", "eps")[-len(rest) - len(named) :]
    given: dict[str, Any] = {"running_mean": None, "running_var": None, **dict(zip(names, rest, strict=False)), **named}
    y = _batch_norm(emit, x, weight, bias, **given)
    if not given["training"]:
        return y, emit.constant([], x.dtype), emit.constant([], x.dtype)
    axes = (0, *range(2, x.rank))
    found = [y, *(emit.reshape(each, [-1]) for each in _statistics(emit, x, axes, given["eps"]))]
    if given["running_mean"] is not None:
        count = emit.cast(emit.product(emit.size(x, axis) for axis in axes), x.dtype)
        mean, variance = (emit.reshape(each, [-1]) for each in _moments(emit, x, axes))
        unbiased = emit("Mul", variance, emit("Div", count, emit.apply("Sub", count, 1)))
        for old, new in ((given["running_mean"], mean), (given["running_var"], unbiased)):
            found.append(emit("Add", old, emit.times(emit("Sub", emit.cast(new, old.dtype), old), given["momentum"])))
    return tuple(found)


@aten("_native_batch_norm_legit_no_training", keeps_layout=True)
def _stored_batch_norm(
    emit: Emitter,
    x: Operand,
    weight: Maybe,
    bias: Maybe,
    running_mean: Operand,
    running_var: Operand,
    momentum: float,
    eps: float,
) -> tuple[Operand, ...]:
    y = _batch_norm(emit, x, weight, bias, running_mean, running_var, False, momentum, eps)
    return y, emit.constant([], x.dtype), emit.constant([], x.dtype)


@aten("instance_norm")
def _instance_norm(
    emit: Emitter,
    x: Operand,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = False,
) -> Operand:
    if not use_input_stats:
        return _batch_norm(emit, x, weight, bias, running_mean, running_var, False, momentum, eps)
    return emit("InstanceNormalization", x, *_affine(emit, x, weight, bias, [emit.size(x, 1)]), epsilon=float(eps))


@aten("group_norm", keeps_layout=True)
def _group_norm(
    emit: Emitter,
    x: Operand,
    num_groups: int,
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Operand:
    if x.rank == 2:
        return emit.squeeze(_group_norm(emit, emit.unsqueeze(x, 2), num_groups, weight, bias, eps), 2)
    affine = _affine(emit, x, weight, bias, [emit.size(x, 1)])
    return replace(
        emit("GroupNormalization", x, *affine, num_groups=num_groups, epsilon=float(eps)), known_shape=x.shape
    )


@aten("native_group_norm", keeps_layout=True)
def _native_group_norm(
    emit: Emitter, x: Operand, weight: Maybe, bias: Maybe, N: Size, C: Size, HxW: Size, group: int, eps: float
) -> tuple[Operand, ...]:
    statistics = _statistics(emit, emit.reshape(x, [N, group, -1]), [2], eps)
    return _group_norm(emit, x, group, weight, bias, eps), *(emit.squeeze(each, 2) for each in statistics)


@aten("layer_norm")
def _layer_norm(
    emit: Emitter,
    x: Operand,
    normalized_shape: Sequence[Size],
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Operand:
    scale, shift = _affine(emit, x, weight, bias, normalized_shape)
    return emit(
        "LayerNormalization", x, scale, None if bias is None else shift, axis=-len(normalized_shape), epsilon=float(eps)
    )


@aten("native_layer_norm")
def _native_layer_norm(
    emit: Emitter, x: Operand, normalized_shape: Sequence[Size], weight: Maybe, bias: Maybe, eps: float
) -> tuple[Operand, ...]:
    axes = range(x.rank - len(normalized_shape), x.rank)
    return _layer_norm(emit, x, normalized_shape, weight, bias, eps), *_statistics(emit, x, axes, eps)


@aten("rms_norm")
@widening
def _rms_norm(
    emit: Emitter, x: Operand, normalized_shape: Sequence[Size], weight: Maybe = None, eps: float | None = None
) -> Operand:
    """Spelled out, as the operator is younger than the opset of lowerings. A pass makes it one call."""
    mean = emit("ReduceMean", emit.apply("Pow", x, 2), emit.vector(range(-len(normalized_shape), 0)))
    y = emit("Div", x, emit("Sqrt", emit.apply("Add", mean, float(finfo(x.dtype).eps) if eps is None else eps)))
    return y if weight is None else emit.apply("Mul", y, weight)


@aten("_weight_norm_interface")
def _weight_norm(emit: Emitter, v: Operand, g: Operand, dim: int = 0) -> tuple[Operand, Operand]:
    """Each slice along `dim` has its own norm, but -1 stands for one norm of the whole."""
    axes = [axis for axis in range(v.rank) if dim == -1 or axis != v.axis(dim)]
    norm = vector_norm(emit, v, 2, axes, keepdim=True) if axes else emit("Abs", v)
    return emit("Mul", v, emit("Div", g, norm)), norm


aten("_weight_norm")(lambda emit, v, g, dim=0: _weight_norm(emit, v, g, dim)[0])
