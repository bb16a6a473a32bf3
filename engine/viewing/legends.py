"""What labels are called, and their colours. A label has the same colour in every picture."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

FIRST = (0xF03E3E, 0x37B24D, 0x339AF0, 0xFCC419, 0xAE3EC9, 0xFF922B, 0x20C997, 0xF783AC, 0xA9E34B, 0x7950F2, 0xB5835A)
GOLDEN = 0.6180339887
"""Hues so far apart never repeat, and neighbours such as ribs or vertebrae differ most."""


def _further(number: int) -> int:
    shades = colorsys.hsv_to_rgb(number * GOLDEN % 1, (0.85, 0.5, 0.7)[number % 3], (1, 0.8)[number % 2])
    return int.from_bytes(bytes(round(255 * each) for each in shades))


LABELS = (*FIRST, *map(_further, range(len(FIRST), 512)))
"""From label 1 on."""


class LegendEntry(NamedTuple):
    number: int
    """What stands for it in the array."""
    name: str
    colour: int
    label: int | None = None
    """If it is a class, which can be hidden: its value in a file of labels."""

    @classmethod
    def of_class(cls, number: int, name: str = "", label: int | None = None) -> "LegendEntry":
        label = number if label is None else label
        return cls(number, name or str(number), LABELS[(label - 1) % len(LABELS)], label)


Legend = Sequence[LegendEntry]
