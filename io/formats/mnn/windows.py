"""The sliding window of a convolution or a pool, in two or three dimensions."""

from dataclasses import dataclass
from typing import Any

from netloupe.io.formats.mnn.kernel import Kernel
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.idioms import same_pads


@dataclass(frozen=True)
class Window:
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...] | None
    """All befores, then all afters. None for SAME."""

    @classmethod
    def of(cls, kernel: Kernel, over_input: bool = True) -> "Window":
        given = kernel.attributes
        if "kernelX" in given:
            n, pads = 2, given.get("pads", (given["padY"], given["padX"]))
            steps = [[given.get(key + axis, 1) for axis in "YX"] for key in ("kernel", "stride", "dilate")]
        else:
            n, pads = 3, given.get("pads", (0, 0, 0))
            steps = [given.get("kernels", ()), given.get("strides", ()), given.get("dilates", (1, 1, 1))]
        if any(len(each) != n or min(each) < 1 for each in steps):
            raise CannotLower(f"its kernel, strides and dilations should each be {n} positive numbers")
        # The runtime would size the result without the padding, and yet shift the window by it.
        if n == 2 and given.get("padMode") == "VALID" and any(pads):
            raise CannotLower("its 'padMode' is VALID, but it has padding")
        modes = {"CAFFE": tuple(pads), "VALID": (0,) * n, "SAME": None}
        pads = kernel.choice("padMode" if "padMode" in given else "padType", modes)
        if pads is not None and (len(pads) not in (n, 2 * n) or min(pads) < 0):
            raise CannotLower(f"its 'pads' should be {n} or {2 * n} numbers, none negative")
        if over_input and kernel.first.rank not in (None, n + 2):
            raise CannotLower(f"its input has {kernel.first.rank} axes, not {n + 2}")
        kernel.gives(rank=n + 2)
        return cls(tuple(steps[0]), tuple(steps[1]), tuple(steps[2]), pads and pads * (2 * n // len(pads)))

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True))

    @property
    def fixed_pads(self) -> tuple[int, ...] | None:
        """The padding, unless it depends on the input's size."""
        if self.pads is None and all(1 in pair for pair in zip(self.extents, self.strides, strict=True)):
            return halves([extent - 1 for extent in self.extents])
        return self.pads

    @property
    def skips_cells(self) -> bool:
        return any(extent < stride for extent, stride in zip(self.extents, self.strides, strict=True))

    @property
    def padding(self) -> dict[str, Any]:
        return {"pads": self.fixed_pads} if self.fixed_pads else {"auto_pad": "SAME_UPPER"}

    def padded(self, emit: Lowering, x: str) -> str:
        """`x` with the padding as zeros."""
        if pads := self.fixed_pads:
            n = len(self.sizes)
            return emit("Pad", x, emit.integers([0, 0, *pads[:n], 0, 0, *pads[n:]])) if any(pads) else x
        before, after = same_pads(emit, emit("Shape", x, start=2), emit.integers(self.extents), self.strides)
        none = emit.integers([0, 0])
        return emit("Pad", x, emit("Concat", none, before, none, after, axis=0))


def halves(totals: list[int]) -> tuple[int, ...]:
    return (*(total // 2 for total in totals), *(total - total // 2 for total in totals))
