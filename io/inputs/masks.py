"""What a picture means as a target: a mask, labels or shades. The pictures of a data set all mean the same."""

from collections.abc import Iterable
from enum import Flag, auto

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.inputs.pixels import Pixels

DARKEST = 15
"""A picture with no higher value would look black, so it holds labels."""
FEW_COLOURS = 16
RINGING, MEAN_RINGING = 80, 16
"""How far JPEG takes the pixels of a mask from black and white: at most, and on average."""


class Coding(Flag):
    """The ways in which a picture can be read, besides by its shades."""

    MASK = auto()
    """0, and either 1 or white."""
    LABELS = auto()
    """Small numbers."""
    LABELS_AND_VOID = auto()
    """Small numbers and white, which marks pixels of no class."""
    COLOURS = auto()
    """A few flat colours."""


def coding_of(pictures: Iterable[Pixels]) -> Coding:
    """What suits them all. The first photograph settles it, and no more are read."""
    common = ~Coding(0)
    for pixels in pictures:
        if not (common := common & _codings(pixels)):
            break
    return common


def _codings(pixels: Pixels) -> Coding:
    if pixels.white == 1:
        return Coding(0)  # Its shades are its stored values.
    found = Coding(0)
    if pixels.stored is not None:
        values = np.unique(pixels.stored)
        suits = {
            Coding.MASK: _is_mask(pixels, values),
            Coding.LABELS: values[-1] <= DARKEST,
            Coding.LABELS_AND_VOID: ((values <= DARKEST) | (values == pixels.white)).all(),
        }
        for coding in filter(suits.get, suits):
            found |= coding
    if found or len(np.unique(pixels.colours[..., :3] @ np.array([1 << 32, 1 << 16, 1]))) <= FEW_COLOURS:
        found |= Coding.COLOURS
    return found


def _is_mask(pixels: Pixels, values: Array) -> bool:
    if not pixels.is_lossy:
        return any(np.isin(values, (0, one)).all() for one in (1, 255, pixels.white))
    assert pixels.stored is not None
    ringing = np.minimum(pixels.stored, 255 - pixels.stored)
    return bool(ringing.max() < RINGING and ringing.mean() < MEAN_RINGING and not 0 < values[-1] < RINGING)


def class_indices(pixels: Pixels, classes: int | None) -> Array:
    """For a loss over several classes. Raises a ValueError if the picture does not give them."""
    if Coding.MASK in _codings(pixels) and (classes or 2) == 2:
        return _mask(pixels)
    return _labels(pixels)


def values_of(pixels: Pixels, coding: Coding, channels: int, *, are_probabilities: bool) -> Array:
    """For an output of so many channels, which is held against the picture value by value."""
    if channels > 1:
        if Coding.LABELS_AND_VOID in coding and 0 < _highest_label(pixels) < channels:
            raise ValueError(f"it holds class indices, not {channels} channels. Use --loss cross_entropy")
    elif Coding.MASK in coding:
        return _mask(pixels)
    elif Coding.LABELS in coding or (are_probabilities and Coding.LABELS_AND_VOID in coding):
        return _labels(pixels)
    elif (are_probabilities or Coding.COLOURS in coding) and np.ptp(pixels.colours[..., :3], axis=-1).any():
        return _labels(pixels)  # The brightness of a colour is no class.
    return pixels.shades(channels) / np.float32(pixels.white)


def _highest_label(pixels: Pixels) -> int:
    return 0 if pixels.stored is None else int(pixels.stored.max(initial=0, where=pixels.stored != pixels.white))


def _mask(pixels: Pixels) -> Array:
    return (pixels.labels() > (127 if pixels.is_lossy else 0)).astype(np.uint8)


def _labels(pixels: Pixels) -> Array:
    labels = pixels.labels()
    if pixels.is_lossy and labels.any():
        raise ValueError("JPEG does not keep labels, except black and white. Save the original labels as PNG")
    return labels
