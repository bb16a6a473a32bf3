"""Figures and names as the window writes them. No Qt."""

import html
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from netloupe.engine import InputError
from netloupe.engine.arrays import is_float, shape_text
from netloupe.engine.editing.statements import THOUSANDS

LONGEST_ATTRIBUTE = 200


def amount_text(amount: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G"):
        if amount < 999.5:
            return f"{amount:.3g} {prefix}{unit}"
        amount /= 1000
    return f"{amount:,.1f} T{unit}"


def flops_text(counts: Sequence[float | None]) -> str:
    """Their sum. None is a count that is not known."""
    total = amount_text(sum(filter(None, counts)), "FLOPs")
    return total if None not in counts else f"at least {total}" if any(counts) else ""


def time_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1 if seconds >= 0.0001 else 2}f} ms"


def duration_text(seconds: float) -> str:
    """Of an estimate."""
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def number_text(number: float, digits: int = 3) -> str:
    """A summary figure. NaN means that there was nothing to summarise."""
    return "–" if math.isnan(number) else f"{number:.{digits}g}".replace("e-0", "e-").replace("e+0", "e")


def distinct_texts(numbers: Sequence[float], digits: int = 3) -> list[str]:
    """With at least so many digits, and as many as it takes to tell the numbers apart."""
    attempts = ([number_text(each, count) for each in numbers] for count in range(digits, 18))
    return next((texts for texts in attempts if len(set(texts)) == len(set(numbers))), list(map(str, numbers)))


def parse_number(text: str, what: str = "That") -> float:
    """With a decimal point or comma. 1,000 could be either of two numbers, and is refused."""
    if not THOUSANDS.fullmatch(text.strip()):
        with suppress(ValueError):
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
    raise InputError(f"{what} must be a number such as 10000, 0.5 or 1e-7, not '{text.strip()}'.")


def change_text(before: float, after: float) -> str:
    """With as many digits as it takes to tell the two apart."""
    digits = next((n for n in range(5, 10) if number_text(before, n) != number_text(after, n)), 5)
    return " → ".join(number_text(each, digits) if math.isfinite(each) else str(each) for each in (before, after))


def cell_text(cell: Any, digits: int | None = None) -> str:
    """An element of an array; without `digits`, the shortest text that reads back as the same number."""
    if not (isinstance(cell, np.generic) and is_float(cell.dtype)):
        return str(cell)
    if digits:
        return f"{float(cell):.{digits}g}"
    return str(cell if isinstance(cell, np.floating) else cell.astype(np.float32))


def attribute_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return attribute_text(value.tolist()) if value.size <= 8 else f"{value.dtype} {shape_text(value.shape)}"
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(attribute_text, value[:LONGEST_ATTRIBUTE]))}]"
    else:
        text = f"{value:g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= LONGEST_ATTRIBUTE else f"{text[:LONGEST_ATTRIBUTE]}…"


def joined(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is rich text, and names come from files: so make it rich, and escape it."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else ""
