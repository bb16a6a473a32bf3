"""Where the windows of a convolution or a pool lie along each axis."""

from collections.abc import Sequence
from typing import NamedTuple

from netloupe.engine.operators.attributes import one_of


class AxisWindow(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int


def per_axis(name: str, values: Sequence[int] | None, count: int, default: int, least: int = 1) -> tuple[int, ...]:
    values = tuple(values or (default,) * count)
    if len(values) != count or min(values, default=least) < least:
        raise ValueError(f"{name} must be {count} numbers of at least {least}, not {list(values)}")
    return values


def stated_pads(pads: Sequence[int] | None, auto_pad: str, rank: int) -> tuple[int, ...]:
    one_of("auto_pad", auto_pad, ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    return per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0, 0)


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """An odd cell goes at the end for SAME_UPPER, and otherwise in front."""
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


def windows(
    size: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[AxisWindow]:
    rank, found = len(size), []
    pads = stated_pads(pads, auto_pad, rank)
    steps = per_axis("strides", strides, rank, 1), per_axis("dilations", dilations, rank, 1)
    axes = zip(size, per_axis("the kernel", kernel, rank, 0), *steps, pads[:rank], pads[rank:], strict=True)
    for n, k, stride, dilation, before, after in axes:
        span = (k - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            before, after = split_padding(max((-(-n // stride) - 1) * stride + span - n, 0), auto_pad)
        room = n + before + after - span
        outputs = (-(-room // stride) if ceil_mode else room // stride) + 1
        if ceil_mode and (outputs - 1) * stride >= n + before:
            outputs -= 1  # a window may not start in the padding at the end
        if outputs < 1 <= n:
            raise ValueError(f"a window of {span} does not fit an axis of {n} with {before + after} cells of padding")
        found.append(AxisWindow(n, k, stride, dilation, before, after, max(outputs, 0)))
    return found
