"""The three products of a convolution, each by the fastest path that gives the direct path's answer.

`g` always describes the forward convolution, whose filters `w` may be `Unread`. The other arrays have five axes.
"""

import math
from functools import lru_cache

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import layout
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
from netloupe.engine.kernels.conv.lattices import Piece, pieces
from netloupe.engine.kernels.conv.phases import ONES, Phases, from_blocks, room_for_blocks, to_blocks
from netloupe.engine.kernels.conv.transforms import PLAIN
from netloupe.engine.kernels.conv.volumes import Result, with_adjacent_channels
from netloupe.engine.kernels.conv.winograd import WinogradPlan
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
from netloupe.engine.kernels.frozen import derived
from netloupe.engine.kernels.moments import all_finite
from netloupe.engine.kernels.products import choice as products
from netloupe.engine.kernels.settings import note_method, settings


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
    if not (x.size and all(shape)):
        return epilogue.apply(_biased(np.zeros(shape, x.dtype), bias))
    if x.dtype == np.float32 and g.is_matrix_product:
        note_method(_direct_name(g))
        return products.linear(x, 1, products.right_operand(w, turned=not transposed), bias, epilogue)
    # Beyond the edge, transposed kernels multiply zeros that the definition lacks, and the depthwise one skips the
    # padding's. Only a weight that is NaN or Inf can tell.
    edge_differs = transposed or g.is_depthwise
    if x.dtype != np.float32 or (edge_differs and not derived(w, "finite", lambda: all_finite(np.asarray(w)))):
        note_method("NumPy")
        y = (by_taps.transpose if transposed else by_taps.convolve)(g, x, np.asarray(w))
        return epilogue.apply(_biased(y, bias))

    y = layout.result_rows(shape, 1, epilogue.into)[0]
    if epilogue.addend is not None:
        epilogue = epilogue._replace(addend=_as_addend(epilogue.addend, shape))
    plan, phases = _plan(g, transposed)
    x = x if phases else with_adjacent_channels(x)
    operands = x, w, transposed, y, bias, epilogue
    if plan and (_by_phases(phases, plan, *operands) if phases else _by_winograd(view, plan, *operands)):
        note_method(_winograd_name(plan, phases))
    else:
        path = depthwise if g.is_depthwise else direct
        path.convolve(g, with_adjacent_channels(x), w, Result.of(y, bias, epilogue), transposed=transposed)
        note_method(_direct_name(g))
    return y


def weight_gradient(g: ConvGeometry, x: Array, upstream: Array) -> Array:
    shape = (g.outputs, g.group_inputs, *g.kernel)
    if not (x.size and upstream.size):
        return np.zeros(shape, x.dtype)
    if x.dtype != np.float32:
        note_method("NumPy")
        return by_taps.weight_gradient(g, x, upstream)
    if g.is_matrix_product:
        note_method(_direct_name(g))
        return products.outer_sums(upstream, x, 1).reshape(shape)
    (plan, phases), x, upstream = _plan(g, False), with_adjacent_channels(x), with_adjacent_channels(upstream)
    plain, blocks = (phases.geometry, phases.blocks) if phases else (g, (ONES, ONES))
    if plan and (gradient := _gradient_by_winograd(plain, plan, *map(to_blocks, (x, upstream), blocks))) is not None:
        note_method(_winograd_name(plan, phases))
        return phases.filter_gradient(gradient) if phases else gradient.reshape(shape)
    note_method(_direct_name(g))
    return direct_gradient.weight_gradient(g, x, upstream)


def _biased(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(-1, 1, 1, 1)


def _as_addend(addend: Array, shape: tuple[int, ...]) -> Array:
    if addend.shape == shape:
        return with_adjacent_channels(addend)
    for_each_channel = np.broadcast_to(addend, (addend.shape[0], shape[1], *addend.shape[2:]))
    return np.broadcast_to(with_adjacent_channels(for_each_channel), shape)


def _plan(g: ConvGeometry, transposed: bool) -> tuple[WinogradPlan | None, Phases | None]:
    return (not settings().exact and best_plan(g, transposed)) or (None, None)


def _by_phases(
    phases: Phases,
    plan: WinogradPlan,
    x: Array,
    w: Array,
    flipped: bool,
    y: Array,
    bias: Array | None,
    epilogue: Epilogue,
) -> bool:
    g, (source, target) = phases.geometry, phases.blocks[:: -1 if flipped else 1]
    x, room = with_adjacent_channels(to_blocks(x, source)), room_for_blocks(y, target)
    scale, shift = (np.tile(each, math.prod(target)) for each in epilogue.factors(bias, y.shape[1]))
    addend = None if epilogue.addend is None else to_blocks(epilogue.addend, target)
    epilogue, view = epilogue._replace(scale=scale, shift=shift, addend=addend), g.reversed() if flipped else g
    if is_right := _by_winograd(view, plan, x, w, flipped, room, None, epilogue, phases):
        from_blocks(y, room, target)
    return is_right


def _by_winograd(
    g: ConvGeometry,
    plan: WinogradPlan,
    x: Array,
    w: Array,
    flipped: bool,
    y: Array,
    bias: Array | None,
    epilogue: Epilogue,
    phases: Phases | None = None,
) -> bool:
    """False if the direct path must do it all again."""
    parts = pieces(g)

    def filters() -> Array:
        whole = phases.filters(w) if phases else w
        grouped = np.reshape(whole, (g.groups, -1, whole.shape[1], *g.kernel))
        return grouped.swapaxes(1, 2)[..., ::-1, ::-1, ::-1] if flipped else grouped

    def packed(form: WinogradPlan) -> list[winograd.Filters]:
        # The zeros that phases put into filters are no quirk if they are the same for all of a voxel's channels.
        own = w if phases and phases.blocks[not flipped] == ONES else None
        key = form, g.groups, flipped, phases and (phases.blocks, phases.whole.pad)
        return derived(w, key, lambda: [winograd.packed(parts[0].geometry, each, form, own) for each in filters()])

    weights = packed(plan)
    for piece in parts:
        source, result = (x, Result.of(y, bias, epilogue)) if piece.geometry == g else _cut(piece, x, y, bias, epilogue)
        plain = piece.geometry
        drowned = winograd.convolve(plain, plan, source, weights[piece.group], result)
        if drowned is None:
            return False
        if drowned.size:
            untransformed = packed(plan._replace(stored=False))[piece.group]
            voxelwise.convolve(plain, plan, source, untransformed, result, drowned)
    return True


def _cut(piece: Piece, x: Array, y: Array, bias: Array | None, epilogue: Epilogue) -> tuple[Array, Result]:
    addend = None if epilogue.addend is None else epilogue.addend[piece.y]
    epilogue = epilogue.of_channels(piece.outputs)._replace(addend=addend)
    return x[piece.x], Result.of(y[piece.y], None if bias is None else bias[piece.outputs], epilogue)


def _gradient_by_winograd(g: ConvGeometry, plan: WinogradPlan, x: Array, upstream: Array) -> Array | None:
    found = []
    for piece in pieces(g):
        part = winograd_gradient.weight_gradient(piece.geometry, plan.schemes, x[piece.x], upstream[piece.y])
        if part is None:
            return None
        found.append(part)
    return found[0] if len(found) == 1 else np.reshape(found, (g.groups, -1, *found[0].shape)).sum(1)


@lru_cache(maxsize=4096)
def _winograd_name(plan: WinogradPlan, phases: Phases | None) -> str:
    used = [scheme for scheme in plan.schemes if scheme != PLAIN]
    outputs, taps = (
        "×".join(map(str, sizes)) for sizes in zip(*((each.outputs, each.taps) for each in used), strict=True)
    )
    return f"Winograd F({outputs}, {taps}){' by phase' if phases else ''}"


def _direct_name(g: ConvGeometry) -> str:
    return "depthwise" if g.is_depthwise else "pointwise" if g.taps == 1 else "direct"
