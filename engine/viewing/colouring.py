"""From values to ARGB pixels."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.viewing.legends import LABELS, Legend
from netloupe.engine.viewing.ranges import Levels, fractions

OPAQUE = 0xFF000000
MASKED = 0xFF66708A
TYPICAL_SHADE = 0.25


@dataclass(frozen=True, eq=False)
class ColourScale:
    levels: Levels
    """What the ends of the palette stand for."""
    palette: Array
    faults: tuple[int, int]
    """The colours of NaN and Inf."""
    mask: float | None = None
    """Values up to this are a mask's."""

    def coloured(self, values: Array) -> Array:
        return self._marked(self.palette[self._shades(values, len(self.palette))], values)

    def mixed(self, planes: Sequence[Array]) -> Array:
        """Of red, green and blue."""
        red, green, blue = (self._shades(plane, 256).astype(np.uint32) for plane in planes)
        pixels = OPAQUE | red << 16 | green << 8 | blue
        for plane in planes:
            self._marked(pixels, plane)
        return pixels

    def labelled(self, labels: Array, legend: Legend = (), hidden: Collection[int] = ()) -> Array:
        """Label 0 is the background, and is clear. So are the `hidden` numbers."""
        numbers = np.nan_to_num(labels, posinf=0, neginf=0).clip(-1, 1 << 53).astype(np.int64)
        colours = np.array(LABELS, np.uint32)
        for entry in legend:
            colours[(entry.number - 1) % len(LABELS)] = entry.colour
        pixels = (colours | OPAQUE)[(numbers - 1) % len(LABELS)]
        pixels[np.isin(numbers, [0, *hidden])] = 0
        return self._marked(pixels, labels)

    def ramp(self, grey: bool) -> Array:
        """A column of pixels from the high level down to the low one."""
        colours = np.arange(256, dtype=np.uint32) * 0x010101 | OPAQUE if grey else self.palette
        return np.ascontiguousarray(colours[::-1, None])

    def _shades(self, values: Array, steps: int) -> Array:
        shades: Array = np.fmin(np.fmax(fractions(values, self.levels) * steps, 0), steps - 1)
        return shades.astype(np.intp)

    def _marked(self, pixels: Array, values: Array) -> Array:
        if self.mask is not None:
            pixels[values <= self.mask] = MASKED
        if not np.isfinite(values).all():
            pixels[np.isinf(values)], pixels[np.isnan(values)] = self.faults[1], self.faults[0]
        return pixels


@dataclass(frozen=True, eq=False)
class Colouring:
    """The choices that make a scale once the values are known. Without one of the palettes, the other is used."""

    sequential: Array | None
    diverging: Array | None
    faults: tuple[int, int]
    signed: bool = False
    """Whether the sign is what matters, as in a weight or a gradient."""
    window: Levels | None = None
    mask: float | None = None

    def scale(self, summary: Statistics) -> ColourScale:
        low, high = (summary.minimum, summary.maximum) if summary.finite else (0.0, 1.0)
        reach = max(abs(low), abs(high)) or 1.0
        two_sided = low < 0 and (self.signed or min(-low, high) > reach / 3)
        if self.sequential is not None and not (two_sided and self.diverging is not None):
            return ColourScale(self.window or (low, high), self.sequential, self.faults, self.mask)
        assert self.diverging is not None
        # Beside far outliers the typical values must not all look like zero.
        typical = summary.std / reach if self.signed and not self.window else 1
        power = max(0.3, math.log(TYPICAL_SHADE, typical)) if 0 < typical < TYPICAL_SHADE else 1
        levels = self.window or (-reach, reach)
        # Zero keeps the middle colour, wherever the window lies.
        furthest = max(abs(levels[0]), abs(levels[1])) or 1
        signed = np.linspace(levels[0] / furthest, levels[1] / furthest, len(self.diverging))
        shades = np.rint((1 + np.sign(signed) * abs(signed) ** power) / 2 * (len(self.diverging) - 1)).astype(int)
        return ColourScale(levels, self.diverging[shades], self.faults, self.mask)


def fading(palette: Array) -> Array:
    """Clear at its low end, so that what lies below shows where a heat map is zero."""
    alphas = np.rint(np.linspace(0, 3, len(palette)).clip(0, 1) * 255).astype(np.uint32)
    return np.asarray(palette & 0xFFFFFF | alphas << 24)


def packed(colours: Array) -> Array:
    """Rows of red, green and blue bytes as ARGB."""
    red, green, blue = colours.astype(np.uint32).T[:3]
    return np.asarray(OPAQUE | red << 16 | green << 8 | blue)


def unpacked(pixels: Array) -> Array:
    """ARGB as red, green, blue and alpha bytes along a new last axis."""
    return np.stack([(pixels >> shift).astype(np.uint8) for shift in (16, 8, 0, 24)], -1)
