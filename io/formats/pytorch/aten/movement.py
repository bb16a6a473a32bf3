"""Operators that copy elements to other places: joining, repeating, padding and shuffling."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from netloupe.io.formats.pytorch.aten.emitter import Emitter, shaped
from netloupe.io.formats.pytorch.aten.layers import Numbers, per_axis
from netloupe.io.formats.pytorch.aten.operands import BOOL, INT64, Operand, Scalar, Size, promoted
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.formats.pytorch.aten.views import sliced, unfold
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import END

PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@aten("cat", "concat", "concatenate")
def cat(emit: Emitter, tensors: Sequence[Operand], dim: int = 0) -> Operand:
    """An empty vector goes with any shape."""
    dtype = promoted(*tensors)
    parts = [emit.cast(each, dtype) for each in tensors if each.known_shape != (0,)] or [emit.cast(tensors[0], dtype)]
    if len({each.rank for each in parts}) > 1:
        raise CannotLower("its inputs differ in their number of axes")
    return emit("Concat", *parts, axis=parts[0].axis(dim)) if len(parts) > 1 else replace(parts[0], strides=None)


@aten("stack")
def _stack(emit: Emitter, tensors: Sequence[Operand], dim: int = 0) -> Operand:
    return cat(emit, [emit.unsqueeze(each, each.axis(dim, 1)) for each in tensors], dim)


def _at_least(emit: Emitter, rank: int, tensors: Sequence[Operand]) -> list[Operand]:
    return [emit.unsqueeze(each, *range(rank - each.rank)) for each in tensors]


aten("hstack")(lambda emit, tensors: cat(emit, _at_least(emit, 1, tensors), int(tensors[0].rank > 1)))
aten("vstack")(lambda emit, tensors: cat(emit, _at_least(emit, 2, tensors)))


@aten("repeat")
def _repeat(emit: Emitter, x: Operand, repeats: Sequence[Size]) -> Operand:
    x = emit.unsqueeze(x, *range(len(repeats) - x.rank))
    sizes = [emit.count("Mul", *pair) for pair in zip(emit.sizes(x), repeats, strict=True)]
    return shaped(emit("Tile", x, emit.vector(repeats)), sizes)


aten("tile")(lambda emit, x, dims: _repeat(emit, x, [*[1] * (x.rank - len(dims)), *dims]))


@aten("repeat_interleave")
def repeat_interleave(
    emit: Emitter, x: Operand, repeats: Size, dim: int | None = None, output_size: Size | None = None
) -> Operand:
    x, axis = (emit.reshape(x, [-1]), 0) if dim is None else (x, x.axis(dim))
    if isinstance(repeats, Operand) and repeats.rank:
        ends = emit(
            "CumSum", emit.expand_like(emit.cast(repeats, INT64), emit.arange(emit.size(x, axis))), emit.constant(0)
        )
        places = emit.unsqueeze(emit.arange(emit("Gather", ends, emit.constant(-1))), 1)
        passed = emit.cast(emit("GreaterOrEqual", places, ends), INT64)
        return emit("Gather", x, emit("ReduceSum", passed, emit.vector([1]), keepdims=0), axis=axis)
    sizes = emit.sizes(x)
    spread = emit("Expand", emit.unsqueeze(x, axis + 1), emit.vector([repeats, *[1] * (x.rank - axis - 1)]))
    return emit.reshape(spread, [*sizes[:axis], emit.count("Mul", sizes[axis], repeats), *sizes[axis + 1 :]])


@aten("roll")
def _roll(emit: Emitter, x: Operand, shifts: Sequence[Size], dims: Sequence[int] = ()) -> Operand:
    if not dims:
        return emit.reshape_like(_roll(emit, emit.reshape(x, [-1]), shifts, [0]), x)
    y = x
    for shift, axis in zip(shifts, map(x.axis, dims), strict=True):
        cut = emit.count("Mod", emit.count("Sub", 0, shift), emit.count("Max", emit.size(x, axis), 1))
        y = emit("Concat", emit.slice(y, axis, cut, END), emit.slice(y, axis, 0, cut), axis=axis)
        y = replace(y, known_shape=x.shape)
    return y


@aten("flip")
def _flip(emit: Emitter, x: Operand, dims: Sequence[int]) -> Operand:
    if not (count := len(dims)) or not x.rank:
        return x
    bounds = [-1] * count, [-END] * count, map(x.axis, dims), [-1] * count
    return replace(emit("Slice", x, *map(emit.vector, bounds)), known_shape=x.shape)


def _triangle(upper: int, emit: Emitter, x: Operand, diagonal: Size = 0) -> Operand:
    return emit("Trilu", x, emit.cast(diagonal, INT64), upper=upper)


aten("triu")(partial(_triangle, 1))
aten("tril")(partial(_triangle, 0))


@aten("meshgrid")
def _meshgrid(emit: Emitter, tensors: Sequence[Operand], indexing: str = "ij") -> list[Operand]:
    axes = [*range(len(tensors))]
    axes[:2] = axes[:2][:: {"ij": 1, "xy": -1}[indexing]]
    sizes = [emit.product(emit.sizes(tensors[axis])) for axis in axes]
    lines = (emit.reshape(x, [-1, *[1] * (len(axes) - axis - 1)]) for x, axis in zip(tensors, axes, strict=True))
    return [shaped(emit("Expand", each, emit.vector(sizes)), sizes) for each in lines]


@aten("broadcast_tensors")
def _broadcast(emit: Emitter, tensors: Sequence[Operand]) -> list[Operand]:
    whole = emit.cast(tensors[0], BOOL)
    for each in tensors[1:]:
        whole = emit("Or", whole, emit.cast(each, BOOL))
    return [emit.expand_like(each, whole) for each in tensors]


@aten("copy")
def _copy(emit: Emitter, x: Operand, src: Scalar, non_blocking: bool = False) -> Operand:
    y = emit.cast(src, x.dtype)
    return replace(emit.expand_like(emit.squeeze(y, *range(y.rank - x.rank)), x), is_number=False, strides=x.strides)


@aten("pad")
def padded(
    emit: Emitter, x: Operand, pad: Sequence[Size], mode: str = "constant", value: Scalar | None = None
) -> Operand:
    """`pad` starts at the last axis. A negative amount crops."""
    if len(pad) % 2 or len(pad) > 2 * x.rank:
        raise CannotLower(f"{len(pad)} amounts cannot pad {x.rank} axes")
    amounts = [*pad, *[0] * (2 * x.rank - len(pad))]
    before, after = amounts[::2][::-1], amounts[1::2][::-1]
    if all(each == 0 for each in amounts):
        return replace(x, strides=None)
    filling = emit.cast(value, x.dtype) if mode == "constant" and value not in (None, 0) and value is not None else None
    y = emit("Pad", x, emit.vector([*before, *after]), filling, mode=PAD_MODES[mode])
    return shaped(
        y, [emit.count("Add", emit.count("Add", a, b), n) for a, b, n in zip(before, after, emit.sizes(x), strict=True)]
    )


aten("constant_pad_nd")(lambda emit, x, pad, value=0: padded(emit, x, pad, "constant", value))
for _n in "123":
    aten(f"reflection_pad{_n}d")(lambda emit, x, padding: padded(emit, x, padding, "reflect"))
    aten(f"replication_pad{_n}d")(lambda emit, x, padding: padded(emit, x, padding, "replicate"))


@aten("pixel_shuffle")
def _pixel_shuffle(emit: Emitter, x: Operand, upscale_factor: int) -> Operand:
    if x.rank == 4:
        return emit("DepthToSpace", x, blocksize=per_axis(upscale_factor, 1)[0], mode="CRD")
    y = _pixel_shuffle(emit, emit.reshape(x, [-1, *emit.sizes(x)[-3:]]), upscale_factor)
    return emit.reshape(y, [*emit.sizes(x)[:-3], *emit.sizes(y)[1:]])


@aten("pixel_unshuffle")
def _pixel_unshuffle(emit: Emitter, x: Operand, downscale_factor: int) -> Operand:
    (*outer, channels, height, width), r = emit.sizes(x), downscale_factor
    height, width = emit.count("Div", height, r), emit.count("Div", width, r)
    y = emit.permute(emit.reshape(x, [-1, height, r, width, r]), (0, 2, 4, 1, 3))
    return emit.reshape(y, [*outer, emit.count("Mul", channels, r * r), height, width])


@aten("channel_shuffle")
def _channel_shuffle(emit: Emitter, x: Operand, groups: int) -> Operand:
    batch, channels, *rest = emit.sizes(x)
    return emit.reshape_like(
        emit.swap(emit.reshape(x, [batch, groups, emit.count("Div", channels, groups), *rest]), 1, 2), x
    )


@aten("im2col")
def _im2col(
    emit: Emitter, x: Operand, kernel_size: Numbers, dilation: Numbers, padding: Numbers, stride: Numbers
) -> Operand:
    (top, left), n = per_axis(padding, 2, 0), x.rank - 2
    y = padded(emit, x, [left, left, top, top])
    for axis, size, gap, step in zip(
        (n, n + 1), *(per_axis(each, 2) for each in (kernel_size, dilation, stride)), strict=True
    ):
        y = unfold(emit, y, axis, size, step, dilation=gap)
    sizes = emit.sizes(y := emit.permute(y, (*range(n), n + 2, n + 3, n, n + 1)))
    return emit.reshape(y, [*sizes[: n - 1], emit.product(sizes[n - 1 : n + 2]), emit.product(sizes[n + 2 :])])


@aten("diff")
def _diff(
    emit: Emitter, x: Operand, n: int = 1, dim: int = -1, prepend: Operand | None = None, append: Operand | None = None
) -> Operand:
    if n > 64:
        raise CannotLower("differences are implemented up to the 64th")
    y = cat(emit, [each for each in (prepend, x, append) if each is not None], dim)
    for _ in range(n):
        y = emit("Xor" if y.dtype == BOOL else "Sub", sliced(emit, y, dim, 1), sliced(emit, y, dim, 0, -1))
    return y
