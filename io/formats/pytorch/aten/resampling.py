"""Interpolation, and sampling at a grid."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netloupe.io.formats.pytorch.aten.emitter import Emitter, shaped
from netloupe.io.formats.pytorch.aten.operands import DOUBLE, FLOAT, INT64, Operand, Size
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower

Scales = Sequence[float | None]


def _target(
    emit: Emitter, x: Operand, output_size: Sequence[Size] | None, rest: Sequence[Any]
) -> tuple[Sequence[Size], Scales]:
    """One overload has a list of scales, and the other a scale for each axis."""
    listed = rest[0] if rest and isinstance(rest[0], Sequence) else rest
    scales: list[Any] = [*listed, *[None] * (x.rank - 2 - len(listed))]
    if output_size is not None:
        return output_size, scales
    sizes = [
        int(size * scale) if isinstance(size, int) else emit.cast(emit.times(emit.cast(size, DOUBLE), scale), INT64)
        for size, scale in zip(emit.sizes(x)[2:], scales, strict=True)
    ]
    return sizes, scales


def _resized(emit: Emitter, x: Operand, sizes: Sequence[Size], scales: Scales, **attributes: Any) -> Operand:
    """A scale that is given decides the coordinates, even where the size was rounded down."""
    if all(scales):
        y = emit("Resize", x, None, emit.constant([1, 1, *scales], FLOAT), **attributes)
    else:
        y = emit("Resize", x, None, None, emit.vector([*emit.sizes(x)[:2], *sizes]), **attributes)
    return replace(y, known_shape=(*x.shape[:2], *(size if isinstance(size, int) else None for size in sizes)))


def _nearest(
    offset: float, emit: Emitter, x: Operand, output_size: Sequence[Size] | None, *rest: Any, **named: Any
) -> Operand:
    sizes, scales = _target(emit, x, output_size, [*rest, *named.values()])
    ratios = [
        scale or (new / old if isinstance(new, int) and old else None)
        for scale, new, old in zip(scales, sizes, x.shape[2:], strict=True)
    ]
    if all(each and each % 1 == 0 for each in ratios):
        return _resized(
            emit, x, sizes, ratios, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    # At other ratios, PyTorch's float32 decides between two cells.
    for axis, (new, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        old = emit.size(x, axis)
        step = emit.cast(1 / scale, FLOAT) if scale else emit.apply("Div", emit.cast(old, FLOAT), new)
        places = emit("Mul", emit.apply("Add", emit.cast(emit.arange(new), FLOAT), offset), step)
        x = emit("Gather", x, emit.apply("Min", emit.cast(places, INT64), emit.count("Sub", old, 1)), axis=axis)
    return x


def _interpolated(
    mode: str,
    antialias: bool,
    emit: Emitter,
    x: Operand,
    output_size: Sequence[Size] | None,
    align_corners: bool,
    *rest: Any,
    **named: Any,
) -> Operand:
    sizes, scales = _target(emit, x, output_size, [*rest, *named.values()])
    attributes: dict[str, Any] = {
        "mode": mode,
        "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel",
    }
    if antialias:
        if align_corners:
            raise CannotLower("antialiasing is not implemented with align_corners")
        attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    is_whole = all(each and each % 1 == 0 for each in scales)
    if is_whole or align_corners or not all(scales):
        return _resized(emit, x, sizes, scales if is_whole else [None], **attributes)
    # Rounded to float32, a scale such as 0.7 must not lose the last cell.
    return _resized(emit, x, sizes, [_at_least(each or 1) for each in scales], **attributes)


def _at_least(scale: float) -> float:
    narrow = np.float32(scale)
    return float(narrow if float(narrow) >= scale else np.nextafter(narrow, np.float32(math.inf)))


for _n, _name in enumerate(("linear1d", "bilinear2d", "trilinear3d"), 1):
    aten(f"upsample_nearest{_n}d", keeps_layout=True)(partial(_nearest, 0))
    aten(f"_upsample_nearest_exact{_n}d", keeps_layout=True)(partial(_nearest, 0.5))
    aten(f"upsample_{_name}", keeps_layout=True)(partial(_interpolated, "linear", False))
aten("upsample_bicubic2d", keeps_layout=True)(partial(_interpolated, "cubic", False))
aten("_upsample_bilinear2d_aa", keeps_layout=True)(partial(_interpolated, "linear", True))
aten("_upsample_bicubic2d_aa", keeps_layout=True)(partial(_interpolated, "cubic", True))


@aten("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def _grid_sampler(
    emit: Emitter, x: Operand, grid: Operand, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Operand:
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    return emit("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=int(align_corners))


@aten("affine_grid_generator")
def _affine_grid(emit: Emitter, theta: Operand, size: Sequence[Size], align_corners: bool) -> Operand:
    grid = emit("AffineGrid", theta, emit.vector(size), align_corners=int(align_corners))
    return shaped(grid, [size[0], *size[2:], len(size) - 2])
