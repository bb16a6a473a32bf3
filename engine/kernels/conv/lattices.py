"""A grouped convolution, or a dilated one with a stride of 1, is several plain ones, on slices of its operands."""

import itertools
from functools import lru_cache
from typing import NamedTuple

from netloupe.engine.kernels.conv.geometry import ConvGeometry


class Piece(NamedTuple):
    geometry: ConvGeometry
    group: int
    x: tuple[slice, ...]
    y: tuple[slice, ...]

    @property
    def outputs(self) -> slice:
        return self.y[1]


@lru_cache(maxsize=1024)
def pieces(g: ConvGeometry) -> list[Piece]:
    """One for each group, and each residue of the output's position by the dilation."""
    found = []
    residues = itertools.product(*(range(min(step, size)) for step, size in zip(g.dilation, g.out_size, strict=True)))
    for group, starts in itertools.product(range(g.groups), residues):
        axes = list(zip(starts, g.dilation, g.pad, strict=True))
        reads = [slice((start - pad) % step, None, step) for start, step, pad in axes]
        writes = [slice(start, None, step) for start, step, _ in axes]
        pd, ph, pw = (-((start - pad) // step) for start, step, pad in axes)
        d, h, w = (len(range(size)[part]) for size, part in zip(g.size, reads, strict=True))
        od, oh, ow = (len(range(size)[part]) for size, part in zip(g.out_size, writes, strict=True))
        inputs, outputs, ones = g.group_inputs, g.group_outputs, (1, 1, 1)
        plain = ConvGeometry(
            g.batch, inputs, outputs, 1, (d, h, w), (od, oh, ow), g.kernel, g.stride, ones, (pd, ph, pw)
        )
        x = (slice(None), slice(group * inputs, (group + 1) * inputs), *reads)
        y = (slice(None), slice(group * outputs, (group + 1) * outputs), *writes)
        found.append(Piece(plain, group, x, y))
    return found
