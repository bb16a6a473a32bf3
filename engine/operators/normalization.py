"""Normalisations. Instance, group and batch differ only in which channels and samples pool their statistics."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.kernels import layout, rows
from netloupe.engine.kernels.channels import channel_affine, channel_products, has_kernel
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
from netloupe.engine.kernels.norms import channel_moments, normalized
from netloupe.engine.model.graph import Primitive, ValueType
from netloupe.engine.operators.registry import Unsupported, operator

Pool = Callable[[Array], Array]
"""Averages an N×C table over whatever shares its statistics."""


def _alone(table: Array) -> Array:
    return table


def _over_the_batch(table: Array) -> Array:
    return np.asarray(table.mean(0, keepdims=True))


def _group_size(channels: int, groups: int) -> int:
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels cannot be split into {groups} groups")
    return channels // groups


def _within_groups(groups: int, table: Array) -> Array:
    size = _group_size(table.shape[1], groups)
    return np.repeat(table.reshape(len(table), groups, -1).mean(2), size, 1)


def _check(x: Array, *vectors: Array) -> None:
    for vector in vectors:
        if x.ndim < 2 or vector.shape != x.shape[1:2]:
            raise ValueError(f"it needs one value for each channel, but has {shape_text(vector.shape)}")


def _moments(x: Array, pool: Pool) -> tuple[Array, Array]:
    means, variances = channel_moments(x)
    if pool is _alone:
        return means, variances
    mean = pool(means)
    return mean, pool(variances + (means - mean) ** 2)


def _normalize(x: Array, scale: Array, bias: Array, epsilon: float, groups: int | None, epilogue: Epilogue) -> Array:
    """Without `groups`, each channel is alone."""
    _check(x, scale, bias)
    if has_kernel(x):
        return normalized(x, scale, bias, epsilon, 1 if groups is None else _group_size(x.shape[1], groups), epilogue)
    mean, variance = _moments(x, _alone if groups is None else partial(_within_groups, groups))
    return channel_affine(x, mean, scale / np.sqrt(variance + epsilon), bias, epilogue)


def _gradients(upstream: Array, x: Array, scale: Array, epsilon: float, pool: Pool) -> tuple[Array, Array, Array]:
    mean, variance = _moments(x, pool)
    inverse, voxels = 1 / np.sqrt(variance + epsilon), math.prod(x.shape[2:])
    sums, products = channel_products(upstream, x, mean)
    slope, shift = -(inverse**3) * pool(scale * products) / voxels, -inverse * pool(scale * sums) / voxels
    gradient = channel_affine(x, mean, slope, shift, other=upstream, other_scale=scale * inverse)
    return gradient, (products * inverse).sum(0), sums.sum(0)


@operator("InstanceNormalization", replayable=True, channels_first=True, same_size=((0, 1), (1, 0)))
def instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5, epilogue: Epilogue = NOTHING) -> Array:
    return _normalize(x, scale, bias, epsilon, None, epilogue)


instance_norm.gradient("x", "scale", "bias")(partial(_gradients, pool=_alone))


@operator("GroupNormalization", replayable=True)
def group_norm(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    epilogue: Epilogue = NOTHING,
) -> Array:
    scale, bias = (_for_each_channel(each, x, num_groups) for each in (scale, bias))
    return _normalize(x, scale, bias, epsilon, num_groups, epilogue)


group_norm.shape(lambda x: x)


@group_norm.gradient("x", "scale", "bias")
def _(upstream: Array, x: Array, scale: Array, bias: Array, num_groups: int, epsilon: float) -> tuple[Array, ...]:
    pool = partial(_within_groups, num_groups)
    gradient, *vectors = _gradients(upstream, x, _for_each_channel(scale, x, num_groups), epsilon, pool)
    return gradient, *(each.reshape(len(own), -1).sum(1) for each, own in zip(vectors, (scale, bias), strict=True))


def _for_each_channel(vector: Array, x: Array, groups: int) -> Array:
    """Opset 18 has one value for each group."""
    return np.repeat(vector, x.shape[1] // groups) if vector.shape == (groups,) else vector


@operator(
    "BatchNormalization",
    replayable=True,
    since=7,
    running_statistics=(3, 4),
    keeps_rank=True,
    channels_first=True,
    same_size=((0, 1), (1, 0)),
    foldable=True,
)
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
    epilogue: Epilogue = NOTHING,
) -> Array | tuple[Array, ...]:
    if outputs > 1 and not training_mode:
        raise Unsupported
    if not spatial and scale.ndim > 1:
        if epilogue is not NOTHING:
            raise Unsupported
        return np.asarray((x - mean) / np.sqrt(variance + epsilon) * scale + bias)
    _check(x, scale, bias, mean, variance)
    if not training_mode:
        return channel_affine(x, mean, scale / np.sqrt(variance + epsilon), bias, epilogue)
    found = _moments(x, _over_the_batch)
    y = channel_affine(x, found[0], scale / np.sqrt(found[1] + epsilon), bias, epilogue)
    pairs = zip((mean, variance), found, strict=True)
    return y, *((old * momentum + new[0] * (1 - momentum)).astype(old.dtype) for old, new in pairs)


@batch_norm.shape
def _(x: ValueType, mean: ValueType) -> tuple[ValueType, ...]:
    return x, mean, mean


@batch_norm.epilogue
def _(
    x: Array | None, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: float, training_mode: int
) -> Epilogue:
    if x is not None or training_mode:
        raise Unsupported
    factor = scale / np.sqrt(variance + epsilon)
    return Epilogue(scale=factor, shift=bias - mean * factor)


def _is_training(primitive: Primitive) -> bool:
    return bool(primitive.attributes.get("training_mode"))


def _is_inferring(primitive: Primitive) -> bool:
    return not _is_training(primitive)


def _check_spatial(scale: Array) -> None:
    if scale.ndim > 1:
        raise Unsupported("with spatial=0")


@batch_norm.gradient("x", "scale", "bias", "mean", "variance", when=_is_training)
def _(upstream: Array, x: Array, scale: Array, mean: Array, variance: Array, epsilon: float) -> tuple[Array, ...]:
    _check_spatial(scale)
    return *_gradients(upstream, x, scale, epsilon, _over_the_batch), np.zeros_like(mean), np.zeros_like(variance)


@batch_norm.gradient("scale", "bias", "mean", "variance", when=_is_inferring)
def _(upstream: Array, x: Array, scale: Array, mean: Array, variance: Array, epsilon: float) -> tuple[Array, ...]:
    _check_spatial(scale)
    inverse = 1 / np.sqrt(variance + epsilon)
    sums, products = (each.sum(0) for each in channel_products(upstream, x, mean))
    slope, for_scale = scale * inverse, products * inverse
    return for_scale, sums, -slope * sums, -0.5 * slope * inverse * for_scale


@batch_norm.gradient("x", when=_is_inferring, replayable=True)
def _(upstream: Array, scale: Array, variance: Array, epsilon: float) -> Array:
    _check_spatial(scale)
    return channel_affine(upstream, 0, scale / np.sqrt(variance + epsilon), 0)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    # Unless they lie side by side, NumPy adds one term after another, which float32 does not survive.
    return np.asarray(x.mean(axes, None if x.flags.c_contiguous else np.float64, keepdims=True), x.dtype)


def _standardized(x: Array, axis: int, epsilon: float, *, centred: bool) -> tuple[Array, Array, Array, tuple[int, ...]]:
    """The normalised values, the mean, the inverse deviation, and the axes that those were taken over."""
    axes = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))
    mean = _mean(x, axes) if centred else np.zeros((), x.dtype)
    x = x - mean if centred else x
    inverse = 1 / np.sqrt(_mean(x * x, axes) + epsilon)
    return x * inverse, mean, inverse, axes


def _as_rows(x: Array, axis: int, *vectors: Array | None) -> Array | None:
    """With the normalised axes as one, if the kernel can take it."""
    axis = normalize_axis_index(axis, x.ndim)
    fits = all(each is None or (each.shape == x.shape[axis:] and each.dtype == x.dtype) for each in vectors)
    if not (fits and x.dtype == np.float32 and x.size):
        return None
    return x if axis == x.ndim - 1 else layout.reshaped(x, (*x.shape[:axis], -1))


def _over_trailing_axes(
    x: Array, scale: Array, bias: Array | None, axis: int, epsilon: float, *, centred: bool
) -> tuple[Array, ...]:
    if (flat := _as_rows(x, axis, scale, bias)) is None:
        y, mean, inverse, _ = _standardized(x, axis, epsilon, centred=centred)
        return y * scale if bias is None else y * scale + bias, mean.astype(np.float32), inverse.astype(np.float32)
    y, moments = rows.normalize(flat, scale, bias, epsilon, centred=centred)
    return y.reshape(x.shape), *moments.reshape(*moments.shape, *[1] * (x.ndim - flat.ndim))


@operator("LayerNormalization", replayable=True, normalises=True, same_size=((0, -1), (1, -1)))
def layer_norm(
    x: Array, scale: Array, bias: Array | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Array, ...]:
    return _over_trailing_axes(x, scale, bias, axis, epsilon, centred=True)


@operator("RMSNormalization", replayable=True, normalises=True, same_size=((0, -1), (1, -1)))
def rms_norm(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Array:
    return _over_trailing_axes(x, scale, None, axis, epsilon, centred=False)[0]


def _trailing_gradients(
    upstream: Array, x: Array, scale: Array, axis: int, epsilon: float, bias: Array | None, *, centred: bool
) -> tuple[Array, ...]:
    if (flat := _as_rows(x, axis, scale, bias)) is not None:
        gradient, *vectors = rows.normalize_gradients(
            layout.reshaped(upstream, flat.shape), flat, scale, epsilon, centred=centred
        )
        return gradient.reshape(x.shape), *(each.reshape(scale.shape) for each in vectors)
    y, _, inverse, axes = _standardized(x, axis, epsilon, centred=centred)
    scaled = upstream * scale
    gradient = scaled - y * _mean(scaled * y, axes)
    return inverse * (gradient - _mean(scaled, axes) if centred else gradient), upstream * y, upstream


layer_norm.gradient("x", "scale", "bias")(partial(_trailing_gradients, centred=True))
rms_norm.gradient("x", "scale")(partial(_trailing_gradients, bias=None, centred=False))
rms_norm.shape(lambda x, scale: ValueType(scale.dtype, x.shape))


def _lengths(x: Array, axis: int, p: int) -> Array:
    lengths = np.linalg.vector_norm(x, axis=axis, ord=p, keepdims=True)
    return np.where(lengths == 0, np.inf, lengths)


@operator("LpNormalization", normalises=True)
def lp_norm(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    return np.asarray(x / _lengths(x, axis, p))


@lp_norm.gradient("x")
def _(upstream: Array, x: Array, output: Array, axis: int, p: int) -> Array:
    along = (upstream * output).sum(axis, keepdims=True)
    return np.asarray((upstream - along * (output if p == 2 else np.sign(x))) / _lengths(x, axis, p))


def _over_channels(x: Array, before: int, after: int) -> Array:
    padded = np.pad(x, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    return np.asarray(sum(padded[:, start : start + x.shape[1]] for start in range(before + after + 1)))


@operator("LRN")
def local_response_norm(x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Array:
    return np.asarray(x * (bias + alpha / size * _over_channels(x * x, (size - 1) // 2, size // 2)) ** -beta)


@local_response_norm.gradient("x")
def _(upstream: Array, x: Array, output: Array, size: int, alpha: float, beta: float, bias: float) -> Array:
    base = bias + alpha / size * _over_channels(x * x, (size - 1) // 2, size // 2)
    shared = _over_channels(upstream * output / base, size // 2, (size - 1) // 2)
    return np.asarray(upstream * base**-beta - 2 * alpha * beta / size * x * shared)
