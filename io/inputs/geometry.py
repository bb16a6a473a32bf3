"""Reordering, flipping, cropping, resizing and padding, worked out once for an input, its target and its affine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netloupe.engine import InputError
from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.viewing import resampling
from netloupe.io.inputs.pictures import filtered
from netloupe.io.inputs.preparation import MAX_ELEMENTS, Preparation

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class SpatialTransform:
    """From the spatial axes of a file to those that are fed. All but `source` are in the new order."""

    source: Sizes
    order: Sizes
    flip: Sizes
    region: tuple[range, ...]
    resized: Sizes
    final: Sizes
    """Reached from `resized` by cropping or padding about the centre."""

    @classmethod
    def plan(cls, source: Sizes, order: Sizes, wanted: Sequence[int | None], steps: Preparation) -> "SpatialTransform":
        """`wanted` has the model's size for each spatial axis, or None where it is free."""
        rank = len(source)
        for step, given in (("crop", steps.crop), ("resize", steps.resize), ("size", steps.size)):
            if given and len(given) != rank:
                raise ValueError(f"'{step}' names {len(given)} axes, but it has {rank} spatial ones")
        if max(steps.flip, default=-1) >= rank:
            raise ValueError(f"'flip' names axis {max(steps.flip)}, but its spatial axes are 0 to {rank - 1}")
        whole = tuple(source[axis] for axis in order)
        spans = steps.crop or ((None, None),) * rank
        region = tuple(range(size)[slice(*span)] for size, span in zip(whole, spans, strict=True))
        beyond = any(abs(end or 0) > size for size, span in zip(whole, spans, strict=True) for end in span)
        if beyond or not all(region):
            raise ValueError(f"'crop' is empty, or reaches beyond its {shape_text(whole)}")
        sizes = steps.resize or _with_edge(tuple(map(len, region)), *steps.edge)
        return cls(source, order, steps.flip, region, *_fitted(sizes, steps.size or wanted, steps))

    @property
    def is_identity(self) -> bool:
        unmoved = not self.flip and list(self.order) == sorted(self.order)
        return unmoved and self.source == tuple(map(len, self.region)) == self.resized == self.final

    @property
    def _shifts(self) -> list[int]:
        """Where the first element that is fed lies in the resized array. It is negative for padding."""
        return [int((size - final) / 2) for size, final in zip(self.resized, self.final, strict=True)]

    def sampled(self, array: Array, first: int, *, nearest: bool, filter: str = "") -> Array:
        """All but the padding. The spatial axes of `array` start at `first`. A `filter` is for a picture."""
        axes = range(first, first + len(self.order))
        others = array.size // math.prod(self.source)
        for sizes in (self.resized, self.final):
            if others * math.prod(sizes) > max(MAX_ELEMENTS, array.size):
                raise InputError(f"{shape_text(sizes)} is too large: at most {MAX_ELEMENTS:,} values are prepared.")
        array = np.moveaxis(array, [first + axis for axis in self.order], axes)
        array = np.flip(array, tuple(first + axis for axis in self.flip))
        array = array[(slice(None),) * first + tuple(slice(span.start, span.stop) for span in self.region)]
        array = filtered(array, self.resized, filter) if filter else array
        # Shrinking comes first, so that no array on the way is larger than both ends.
        for axis in sorted(axes, key=lambda axis: self.resized[axis - first] / len(self.region[axis - first])):
            if (size := self.resized[axis - first]) != array.shape[axis]:
                array = (resampling.nearest if nearest else resampling.linear)(array, axis, size)
        kept = (
            slice(max(0, shift), max(0, shift) + size) for shift, size in zip(self._shifts, self.final, strict=True)
        )
        return array[(slice(None),) * first + tuple(kept)]

    def padded(self, array: Array, first: int, fill: Array | float = 0) -> Array:
        widths = [(0, 0)] * array.ndim
        for axis, (shift, size) in enumerate(zip(self._shifts, self.final, strict=True), first):
            widths[axis] = max(0, -shift), size - array.shape[axis] - max(0, -shift)
        return np.pad(array, widths, constant_values=fill) if np.any(widths) else array

    def affine(self, affine: Array) -> Array:
        """That of the result, given the file's."""
        back = np.eye(4)
        back[:, : len(self.order)] = 0
        for axis, (old, scale, shift) in enumerate(zip(self.order, self._scales, self._shifts, strict=True)):
            start = self.region[axis].start + (shift + 0.5) * scale - 0.5
            back[old, [axis, 3]] = (-scale, self.source[old] - 1 - start) if axis in self.flip else (scale, start)
        return np.asarray(affine @ back)

    def spacing(self, spacing: Sequence[float]) -> tuple[float, ...]:
        return tuple(spacing[old] * scale for old, scale in zip(self.order, self._scales, strict=True))

    @property
    def _scales(self) -> list[float]:
        return [len(span) / size for span, size in zip(self.region, self.resized, strict=True)]


def _with_edge(sizes: Sizes, shortest: float = 0, longest: float = math.inf) -> Sizes:
    """Rounded as torchvision and transformers round."""
    least = min(sizes)
    edge = min(shortest or least, longest * least / max(sizes))
    return tuple(max(1, round(edge) if size == least else int(edge * size / least)) for size in sizes)


def _fitted(sizes: Sizes, wanted: Sequence[int | None], steps: Preparation) -> tuple[Sizes, Sizes]:
    """The sizes after resizing, and at the end."""
    fit, multiple = steps.fit or ("centre" if steps.size or steps.multiple > 1 else ""), steps.multiple
    if not fit:
        return sizes, sizes
    resized = sizes
    if fit in ("cover", "contain"):
        ratios = [want / size for size, want in zip(sizes, wanted, strict=True) if want]
        ratio = (max if fit == "cover" else min)(ratios or [1])
        resized = tuple(max(1, round(size * ratio)) for size in sizes)
    slack = {"crop": 0, "cover": 0, "resize": multiple // 2}.get(fit, multiple - 1)
    final = tuple(
        want or max(1, (size + slack) // multiple) * multiple for size, want in zip(resized, wanted, strict=True)
    )
    if fit in ("crop", "pad") and final != tuple(map(min if fit == "crop" else max, sizes, final)):
        raise ValueError(f"fit '{fit}' alone cannot make {shape_text(final)} of {shape_text(sizes)}. Use 'centre'")
    return final if fit == "resize" else resized, final
