"""Convolution, pooling and resizing, on data with its channels first. Sizes are taken at run time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.context import FLOAT, NodeContext

MAX_ADAPTIVE_SIZE = 1024


@dataclass(frozen=True)
class SlidingWindow:
    sizes: tuple[int, ...]
    """Empty for a convolution that leaves them to its weight."""
    strides: tuple[int, ...]
    pads: tuple[int, ...] | None
    """All befores, then all afters. None for SAME."""
    dilations: tuple[int, ...] = ()

    @property
    def extents(self) -> tuple[int, ...]:
        dilations = self.dilations or (1,) * len(self.sizes)
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.sizes, dilations, strict=False))

    @property
    def dilated(self) -> bool:
        return max(self.dilations, default=1) > 1

    @property
    def skips_cells(self) -> bool:
        return any(extent < stride for extent, stride in zip(self.extents, self.strides, strict=False))

    @property
    def fixed_pads(self) -> tuple[int, ...] | None:
        """The padding, unless it depends on the input's size."""
        if self.pads is None and self.sizes and all(1 in pair for pair in zip(self.extents, self.strides, strict=True)):
            return halves([extent - 1 for extent in self.extents])
        return self.pads

    def can_miss(self, ceil_mode: bool) -> bool:
        """Whether, for some size of input, a window lies wholly outside it."""
        slack = [0] * len(self.strides) + [(stride - 1) * ceil_mode for stride in self.strides]
        sides = zip(self.fixed_pads or (), slack, self.extents * 2, strict=False)
        return any(pad + more >= extent for pad, more, extent in sides)

    def attributes(self, *, padded: bool = True) -> dict[str, Any]:
        found: dict[str, Any] = {"strides": self.strides}
        if self.sizes:
            found["kernel_shape"] = self.sizes
        if self.dilated:
            found["dilations"] = self.dilations
        if padded:
            found |= {"pads": self.fixed_pads} if self.fixed_pads else {"auto_pad": "SAME_UPPER"}
        return found

    def pads_at_run_time(self, emit: Lowering, x: str, extents: str = "") -> tuple[str, str]:
        """Before and after. Like `extents`, which stands in for the window's own, each has a number for each axis."""
        if pads := self.fixed_pads:
            return emit.integers(pads[: len(pads) // 2]), emit.integers(pads[len(pads) // 2 :])
        sizes, steps = emit("Shape", x, start=2), emit.integers(self.strides)
        last_start = emit("Mul", emit("Div", emit("Sub", sizes, emit.integers([1])), steps), steps)
        reach = emit("Add", last_start, extents or emit.integers(self.extents))
        total = emit("Max", emit("Sub", reach, sizes), emit.integers([0]))
        before = emit("Div", total, emit.integers([2]))
        return before, emit("Sub", total, before)

    def padded(self, emit: Lowering, x: str) -> str:
        """`x` with the padding as zeros."""
        if not (pads := self.fixed_pads):
            return pad(emit, x, *self.pads_at_run_time(emit, x))
        n = len(self.strides)
        return emit("Pad", x, emit.integers([0, 0, *pads[:n], 0, 0, *pads[n:]])) if any(pads) else x


def channels_first(emit: Lowering, x: str, n: int) -> str:
    """Channels-last data with `n` spatial axes, as the functions here take it.

    It is a view in the kernels' own memory order. The passes cancel it against the `channels_last` of the layer before.
    """
    return emit("Transpose", x, perm=(0, n + 1, *range(1, n + 1)))


def channels_last(emit: Lowering, x: str, n: int) -> str:
    return emit("Transpose", x, perm=(0, *range(2, n + 2), 1))


def halves(totals: Sequence[int]) -> tuple[int, ...]:
    return (*(total // 2 for total in totals), *(total - total // 2 for total in totals))


def pad(emit: Lowering, x: str, before: str, after: str, *filling: str, mode: str = "constant") -> str:
    none = emit.integers([0, 0])
    return emit("Pad", x, emit("Concat", none, before, none, after, axis=0), *filling, mode=mode)


def conv(node: NodeContext, x: str, weight: str, bias: str, window: SlidingWindow, group: int) -> str:
    # ONNX Runtime refuses `auto_pad` with dilation, and lets it go negative.
    apart = not window.fixed_pads and (window.dilated or window.skips_cells)
    operands = filter(None, (window.padded(node.emit, x) if apart else x, weight, bias))
    return node.emit("Conv", *operands, group=group, **window.attributes(padded=not apart))


def conv_transpose(
    node: NodeContext, x: str, weight: str, bias: str, window: SlidingWindow, group: int, **output: tuple[int, ...]
) -> str:
    """`output` is an `output_padding`, or an `output_shape` in place of the window's padding."""
    attributes = window.attributes(padded="output_shape" not in output) | output
    return node.emit("ConvTranspose", *filter(None, (x, weight, bias)), group=group, **attributes)


def pool(
    node: NodeContext,
    op: str,
    x: str,
    window: SlidingWindow,
    *,
    ceil_mode: bool = False,
    counts_padding: bool = False,
    empty: float | None = None,
    truncates: bool = False,
    mirrors: bool = False,
) -> str:
    """A `MaxPool` or an `AveragePool`.

    ONNX drops a last window that starts beyond the input. A format that keeps such windows gives their value as
    `empty`, which for an average is 0, or NaN to divide by a count that may be zero or less. One that `truncates`
    counts windows by a division that rounds toward zero, so that an input a little smaller than the window still has
    one. One that `mirrors` counts as much padding after the input as there is before it, whatever is really there.
    """
    emit, n = node.emit, len(window.strides)
    pads = window.fixed_pads
    mirrors = mirrors and counts_padding and op == "AveragePool" and (not pads or pads[:n] != pads[n:])
    skips = not pads and window.skips_cells  # ONNX Runtime lets such padding go negative.
    if empty is None or not (truncates or mirrors or skips or window.can_miss(ceil_mode)):
        counting = {"count_include_pad": int(counts_padding)} if op == "AveragePool" else {}
        return emit(op, x, ceil_mode=int(ceil_mode), **window.attributes(), **counting)
    # Pad as far as the windows reach, with cells that do not count.
    size, (before, after) = emit("Shape", x, start=2), window.pads_at_run_time(emit, x)
    padded = emit("Add", size, emit("Add", before, after))
    overhang = emit.integers((stride - 1) * ceil_mode for stride in window.strides)
    if truncates:
        room, steps = emit("Sub", padded, emit.integers(window.extents)), emit.integers(window.strides)
        last_start = emit("Mul", emit("Div", emit("Add", room, overhang), steps), steps)
        overhang = emit("Max", emit("Sub", last_start, room), emit.integers([0]))
    end = emit("Add", after, overhang)

    def pooled(filling: float) -> str:
        return emit(op, pad(emit, x, before, end, node.scalar(filling)), **window.attributes(padded=False))

    if op == "MaxPool":
        return pooled(empty)
    y = pooled(0)
    limit = emit("Add", size, before if mirrors else after) if counts_padding else size
    for axis, (extent, stride) in enumerate(zip(window.extents, window.strides, strict=True)):
        start, stop = (emit.cast(_item(emit, each, axis), "float32") for each in (before, limit))
        starts = emit("Sub", emit("Mul", positions(emit, emit.size(y, axis + 2)), emit.constant(stride, FLOAT)), start)
        stops = emit("Min", emit("Add", starts, emit.constant(extent, FLOAT)), stop)
        counts = emit("Sub", stops, starts if counts_padding else emit("Max", starts, emit.constant(0, FLOAT)))
        counts = emit("Max", counts, emit.constant(1, FLOAT)) if empty == 0 else counts
        share = emit.cast(emit("Div", counts, emit.constant(extent, FLOAT)), node.dtype.name)
        y = emit("Div", y, emit.along(share, axis + 2, y, n + 2))
    return y


def _item(emit: Lowering, vector: str, index: int) -> str:
    return emit("Gather", vector, emit.integers([index]))


def positions(emit: Lowering, count: str) -> str:
    """0, 1, 2 and so on in float32. Unlike that of a `Range`, its length can be inferred from a size."""
    ones = emit("ConstantOfShape", count, value=np.ones(1, FLOAT))
    return emit("CumSum", ones, emit.constant(0, np.int64), exclusive=1)


def adaptive_pool(emit: Lowering, op: str, x: str, sizes: Sequence[int]) -> str:
    """A pool to these sizes, over windows that may be uneven and overlap."""
    if set(sizes) == {1}:
        return emit(f"Global{op}", x)
    if max(sizes) > MAX_ADAPTIVE_SIZE:
        raise CannotLower(f"adaptive pooling is implemented up to an output size of {MAX_ADAPTIVE_SIZE}")
    for axis, size in enumerate(sizes, 2):
        length, axes, divisor, cells = emit.size(x, axis), emit.integers([axis]), emit.integers([size]), []
        for cell in range(size):
            start = emit("Mul", length, emit.integers([cell]))
            end = emit("Add", emit("Add", start, length), emit.integers([size - 1]))
            part = emit("Slice", x, emit("Div", start, divisor), emit("Div", end, divisor), axes)
            cells.append(emit("ReduceMax" if op == "MaxPool" else "ReduceMean", part, axes))
        x = emit("Concat", *cells, axis=axis)
    return x


def resize(
    emit: Lowering, x: str, n: int, to: Sequence[float] | str, mode: str, coordinates: str, rounding: str = "floor"
) -> str:
    """`to` is a scale for each of the `n` spatial axes, or a value that holds their new sizes."""
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    if isinstance(to, str):
        return emit("Resize", x, "", "", to, axes=tuple(range(2, 2 + n)), **attributes)
    return emit("Resize", x, "", emit.constant((1, 1, *to), np.float32), **attributes)


def nearest_cells(emit: Lowering, x: str, sizes: str, ratios: str, offsets: str = "", rounding: float = 0) -> str:
    """Rows and columns at `floor(index * ratio + offset + rounding)`. A runtime's float32 decides between two cells."""
    for axis in range(2):
        places = emit("Mul", positions(emit, _item(emit, sizes, axis)), _item(emit, ratios, axis))
        places = emit("Add", places, _item(emit, offsets, axis)) if offsets else places
        places = emit.cast(emit("Add", places, emit.constant(rounding, FLOAT)), "int64")
        last = emit("Sub", emit.size(x, axis + 2), emit.integers([1]))
        x = emit("Gather", x, emit("Min", places, last), axis=axis + 2)
    return x
