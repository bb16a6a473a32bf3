"""The shape of a convolution, and its reading as taps on a grid, which serves the transposed one too."""

import math
from typing import NamedTuple

from netloupe.engine.kernels.conv.volumes import Triple


class ConvGeometry(NamedTuple):
    """A convolution from `inputs` channels on a grid of `size` to `outputs` channels on one of `out_size`.

    Only the padding in front is stated: the sizes imply the rest. It may be negative.
    """

    batch: int
    inputs: int
    outputs: int
    groups: int
    size: Triple
    out_size: Triple
    kernel: Triple
    stride: Triple
    dilation: Triple
    pad: Triple

    @property
    def group_inputs(self) -> int:
        return self.inputs // self.groups

    @property
    def group_outputs(self) -> int:
        return self.outputs // self.groups

    @property
    def is_depthwise(self) -> bool:
        return self.inputs == self.outputs == self.groups > 1

    @property
    def is_matrix_product(self) -> bool:
        """Whether each voxel is mapped alone, in its place."""
        plain = self.kernel == self.stride == (1, 1, 1) and self.pad == (0, 0, 0)
        return plain and self.groups == 1 and self.size == self.out_size

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    def reversed(self) -> "ConvGeometry":
        """From the outputs to the inputs. With a stride of 1 and the filters flipped, this is the transpose."""
        d, h, w = ((k - 1) * step - pad for k, step, pad in zip(self.kernel, self.dilation, self.pad, strict=True))
        return self._replace(
            inputs=self.outputs, outputs=self.inputs, size=self.out_size, out_size=self.size, pad=(d, h, w)
        )


class Axis(NamedTuple):
    """Along one axis, cell `q` of phase `r` writes output `q·len(phases) + r`, and reads `q·stride + shift` per tap."""

    size: int
    stride: int
    phases: tuple[tuple[tuple[int, int], ...], ...]
    """For each phase its taps, as (shift, place in the kernel), by rising shift."""

    @property
    def cells(self) -> int:
        return -(-self.size // len(self.phases))

    @property
    def shifts(self) -> list[int]:
        return sorted({shift for phase in self.phases for shift, _ in phase}) or [0]


def forward_axes(g: ConvGeometry) -> list[Axis]:
    return [
        Axis(size, stride, (tuple((k * dilation - pad, k) for k in range(kernel)),))
        for size, kernel, stride, dilation, pad in zip(g.out_size, g.kernel, g.stride, g.dilation, g.pad, strict=True)
    ]


def transposed_axes(g: ConvGeometry) -> list[Axis]:
    """Each residue of the position by the stride meets its own few taps, so no zeros are ever multiplied."""
    axes = []
    for size, kernel, stride, dilation, pad in zip(g.size, g.kernel, g.stride, g.dilation, g.pad, strict=True):
        reach = [[(r + pad - k * dilation, k) for k in reversed(range(kernel))] for r in range(stride)]
        phases = tuple(tuple((at // stride, k) for at, k in taps if at % stride == 0) for taps in reach)
        axes.append(Axis(size, 1, phases))
    return axes
