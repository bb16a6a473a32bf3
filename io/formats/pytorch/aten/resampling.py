"""Interpolation, and sampling at a grid."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netloupe.io.formats.pytorch.aten.emitter import Emitter, shaped
from netloupe.io.formats.pytorch.aten.operands import DOUBLE, FLOAT, INT64, Operand, Scalar, Size
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower

Scales = Sequence[float | None]
SMALL_PICTURE = 128
"""Up to this height plus width, `upsample_nearest2d` ignores a scale's fraction if the size is kept or doubled."""


def _target(
    emit: Emitter, x: Operand, output_size: Sequence[Size] | None, rest: Sequence[Any]
) -> tuple[Sequence[Size], Scales]:
    """One overload has a list of scales, and the other a scale for each axis."""
    listed = rest[0] if rest and isinstance(rest[0], Sequence) else rest
    scales: list[Any] = [*listed, *[None] * (x.rank - 2 - len(listed))]
    if output_size is not None:
        for old, new, scale in zip(x.shape[2:], output_size, scales, strict=True):
            if old and scale and isinstance(new, int) and new != int(old * scale):
                raise CannotLower("it is not implemented for scales that do not give its output_size")
        return output_size, scales
    sizes = [
        int(size * scale) if isinstance(size, int) else emit.cast(emit.times(emit.cast(size, DOUBLE), scale), INT64)
        for size, scale in zip(emit.sizes(x)[2:], scales, strict=True)
    ]
    return sizes, scales


def _resized(emit: Emitter, x: Operand, sizes: Sequence[Size], scales: Sequence[Scalar], **attributes: Any) -> Operand:
    """Scales that are given decide the coordinates, even where a size was rounded down."""
    if scales:
        y = emit("Resize", x, None, emit.vector([1, 1, *scales], FLOAT), **attributes)
    else:
        y = emit("Resize", x, None, None, emit.vector([*emit.sizes(x)[:2], *sizes]), **attributes)
    if any(isinstance(each, Operand) or each % 1 for each in scales):
        # In float32, 90 * 0.7 is 63 and not PyTorch's 62.99….
        y = emit("Slice", y, emit.vector([0] * len(sizes)), emit.vector(sizes), emit.vector(range(2, x.rank)))
    return replace(y, known_shape=(*x.shape[:2], *(size if isinstance(size, int) else None for size in sizes)))


def _if_equal(emit: Emitter, a: Size, b: Size, then: float, otherwise: float) -> Scalar:
    if isinstance(a, int) and isinstance(b, int):
        return then if a == b else otherwise
    is_equal = emit.apply("Equal", emit.cast(a, INT64), b)
    return emit("Where", is_equal, emit.cast(then, FLOAT), emit.cast(otherwise, FLOAT))


def _nearest(
    offset: float, emit: Emitter, x: Operand, output_size: Sequence[Size] | None, *rest: Any, **named: Any
) -> Operand:
    sizes, scales = _target(emit, x, output_size, [*rest, *named.values()])
    ratios = [
        scale or (new / old if isinstance(new, int) and old else None)
        for scale, new, old in zip(scales, sizes, x.shape[2:], strict=True)
    ]
    if len(whole := [each for each in ratios if each and each % 1 == 0]) == len(ratios):
        return _resized(
            emit, x, sizes, whole, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    # At other ratios, PyTorch's float32 decides between two cells.
    for axis, (new, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        old = emit.size(x, axis)
        step = emit.cast(1 / scale, FLOAT) if scale else emit.apply("Div", emit.cast(old, FLOAT), new)
        if scale and 1 < scale < 3 and scale != 2 and len(sizes) == 2 and not offset:
            small = _if_equal(emit, new, emit.count("Mul", old, int(scale)), 1 / int(scale), 1 / scale)
            is_small = emit.apply("LessOrEqual", emit.cast(emit.count("Add", *sizes), INT64), SMALL_PICTURE)
            step = emit("Where", is_small, emit.cast(small, FLOAT), step)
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
    given = [each for each in scales if each]
    if len(given) < len(sizes) or (align_corners and any(each % 1 for each in given)):
        return _resized(emit, x, sizes, (), **attributes)
    # Rounded to float32, a scale such as 0.7 must not lose the last cell.
    factors: list[Scalar] = [*map(_at_least, given)]
    for axis, scale in enumerate(given):
        if 1 < scale < 2 and (antialias or mode == "linear"):  # These copy an axis that keeps its size.
            factors[axis] = _if_equal(emit, emit.size(x, axis + 2), sizes[axis], 1, _at_least(scale))
    return _resized(emit, x, sizes, factors, **attributes)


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
