"""The three products of a convolution, each by the fastest path that gives the direct path's answer.

`g` always describes the forward convolution, whose filters `w` may be `Unread`. The other arrays have five axes.
"""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import TypeVar

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv import (
    by_taps,
    depthwise,
    direct,
    direct_gradient,
    voxelwise,
    winograd,
    winograd_gradient,
)
from netloupe.engine.kernels.conv.costs import best_plan
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.lattices import pieces
from netloupe.engine.kernels.conv.transforms import PLAIN
from netloupe.engine.kernels.conv.volumes import Result, with_adjacent_channels
from netloupe.engine.kernels.conv.winograd import WinogradPlan
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
from netloupe.engine.kernels.frozen import derived
from netloupe.engine.kernels.moments import all_finite
from netloupe.engine.kernels.workers import note_method, settings

Packed = TypeVar("Packed")


def convolve(
    g: ConvGeometry,
    x: Array,
    w: Array,
    bias: Array | None = None,
    epilogue: Epilogue = NOTHING,
    *,
    transposed: bool = False,
) -> Array:
    """The convolution of `x` or, transposed, what `x` on the output grid scatters onto the input grid."""
    view = g.reversed() if transposed else g
    shape = (g.batch, view.outputs, *view.out_size)
    bias = np.zeros(view.outputs, x.dtype) if bias is None else bias
    if not (x.size and all(shape)):
        return epilogue.apply(np.zeros(shape, x.dtype) + bias.reshape(-1, 1, 1, 1))
    # Beyond the edge, transposed kernels multiply zeros that the definition lacks, and the depthwise one skips the
    # padding's. Only a weight that is NaN or Inf can tell.
    edge_differs = transposed or g.is_depthwise
    if x.dtype != np.float32 or (edge_differs and not derived(w, "finite", lambda: all_finite(np.asarray(w)))):
        note_method("NumPy")
        y = (by_taps.transpose if transposed else by_taps.convolve)(g, x, np.asarray(w))
        return epilogue.apply(y + bias.reshape(-1, 1, 1, 1))

    x, y = with_adjacent_channels(x), buffers.empty((g.batch, *view.out_size, view.outputs)).transpose(0, 4, 1, 2, 3)
    if epilogue.addend is not None:
        epilogue = Epilogue(_as_addend(epilogue.addend, shape), *epilogue[1:])
    if (plan := _plan(view)) and _by_winograd(view, plan, x, w, transposed, y, bias, epilogue):
        note_method(_winograd_name(plan))
    else:
        path = depthwise if g.is_depthwise else direct
        path.convolve(g, x, w, Result.of(y, bias, epilogue), transposed=transposed)
        note_method(_direct_name(g))
    return y


def weight_gradient(g: ConvGeometry, x: Array, upstream: Array) -> Array:
    shape = (g.outputs, g.group_inputs, *g.kernel)
    if not (x.size and upstream.size):
        return np.zeros(shape, x.dtype)
    if x.dtype != np.float32:
        note_method("NumPy")
        return by_taps.weight_gradient(g, x, upstream)
    x, upstream = with_adjacent_channels(x), with_adjacent_channels(upstream)
    if (plan := _plan(g)) and (gradient := _gradient_by_winograd(g, plan, x, upstream)) is not None:
        note_method(_winograd_name(plan))
        return gradient.reshape(shape)
    note_method(_direct_name(g))
    return direct_gradient.weight_gradient(g, x, upstream)


def _as_addend(addend: Array, shape: tuple[int, ...]) -> Array:
    if addend.shape == shape:
        return with_adjacent_channels(addend)
    for_each_channel = np.broadcast_to(addend, (addend.shape[0], shape[1], *addend.shape[2:]))
    return np.broadcast_to(with_adjacent_channels(for_each_channel), shape)


def _plan(g: ConvGeometry) -> WinogradPlan | None:
    return None if settings().exact else best_plan(g)


def _by_winograd(
    g: ConvGeometry, plan: WinogradPlan, x: Array, w: Array, flipped: bool, y: Array, bias: Array, epilogue: Epilogue
) -> bool:
    """False if the direct path must do it all again."""
    parts = pieces(g)

    def filters() -> Array:
        grouped = np.reshape(w, (g.groups, -1, w.shape[1], *g.kernel))
        return grouped.swapaxes(1, 2)[..., ::-1, ::-1, ::-1] if flipped else grouped

    def packed(key: Hashable, pack: Callable[[ConvGeometry, Array], Packed]) -> list[Packed]:
        return derived(w, (key, g.groups, flipped), lambda: [pack(parts[0].geometry, each) for each in filters()])

    weights = packed(plan, partial(winograd.packed, winograd_plan=plan))
    for piece in parts:
        part = epilogue if epilogue.addend is None else epilogue._replace(addend=epilogue.addend[piece.y])
        plain, source, result = piece.geometry, x[piece.x], Result.of(y[piece.y], bias[piece.outputs], part)
        drowned = winograd.convolve(plain, plan, source, weights[piece.group], result)
        if drowned is None:
            return False
        if drowned.size:
            voxelwise.convolve(plain, source, packed("voxelwise", voxelwise.packed)[piece.group], result, drowned)
    return True


def _gradient_by_winograd(g: ConvGeometry, plan: WinogradPlan, x: Array, upstream: Array) -> Array | None:
    found = []
    for piece in pieces(g):
        part = winograd_gradient.weight_gradient(piece.geometry, plan.schemes, x[piece.x], upstream[piece.y])
        if part is None:
            return None
        found.append(part)
    return found[0] if len(found) == 1 else np.reshape(found, (g.groups, -1, *found[0].shape)).sum(1)


@cache
def _winograd_name(plan: WinogradPlan) -> str:
    used = [scheme for scheme in plan.schemes if scheme != PLAIN]
    return f"Winograd F({'×'.join(str(each.outputs) for each in used)}, {'×'.join(str(each.taps) for each in used)})"


def _direct_name(g: ConvGeometry) -> str:
    return "depthwise" if g.is_depthwise else "pointwise" if g.taps == 1 else "direct"
