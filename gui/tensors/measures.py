"""What the tensors can be sorted by, and how each such figure is written. No Qt."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from netloupe.engine.memory import size_text
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.wording import counted
from netloupe.gui.state.survey import Finding
from netloupe.gui.tensors.catalogue import TensorInfo
from netloupe.gui.widgets.wording import joined, number_text

DIGITS = re.compile(r"([0-9]+)")


@dataclass(frozen=True)
class Measure:
    heading: str
    rank: Callable[[TensorInfo, Finding | None], Any]
    """None if there is nothing to go by. Such a tensor comes last in either direction."""
    text: Callable[[TensorInfo, Finding | None], str]
    descending: bool = True
    """How it sorts at first."""
    surveyed: bool = False


def natural(text: str) -> list[Any]:
    """A sort key by which layer 2 comes before layer 10."""
    parts: list[Any] = DIGITS.split(text.lower())
    parts[1::2] = [(len(digits.lstrip("0")), digits.lstrip("0")) for digits in parts[1::2]]
    return parts


def figure_text(number: float) -> str:
    """Short enough for a column, where "-0.000154" is not."""
    return f"{number:.2e}".replace("e-0", "e-") if 0 < abs(number) < 0.001 else number_text(number)


def share_text(part: float, whole: float) -> str:
    """Never rounded to none or to all."""
    percent = 100 * part / whole if whole else 0
    if 0 < percent < 0.1 or 99 < percent < 100:
        return "<0.1%" if percent < 1 else ">99%"
    return f"{percent:.{1 if 0 < percent < 9.95 else 0}f}%"


def description(entry: TensorInfo, finding: Finding | None) -> str:
    encoding = None if entry.encoding == "plain" else entry.encoding
    lines = [entry.name, joined(entry.dtype, entry.shape, encoding, size_text(entry.stored))]
    lines += [f"Read by {entry.reader}"] if entry.reader else []
    if isinstance(finding, Statistics):
        figures = {name: MEASURES[name].text(entry, finding) for name in ("min", "max", "mean", "std", "zeros")}
        lines.append(joined(*(f"{name} {text}" for name, text in figures.items())))
        if finding.has_faults:
            lines.append(f"{finding.nans:,} NaN and {finding.infinities:,} Inf in {counted(finding.count, 'value')}")
    elif finding:
        lines.append(f"Cannot be read: {finding}")
    return "\n".join(lines)


def _listed(
    heading: str, text: Callable[[TensorInfo], str], amount: Callable[[TensorInfo], int] | None = None
) -> Measure:
    def rank(entry: TensorInfo, _: Finding | None) -> Any:
        return amount(entry) if amount else natural(text(entry))

    return Measure(heading, rank, lambda entry, _: text(entry), descending=amount is not None)


def _surveyed(
    heading: str, figure: Callable[[Statistics], float], text: Callable[[Statistics], str] | None = None
) -> Measure:
    def rank(_: TensorInfo, finding: Finding | None) -> float | None:
        return number if isinstance(finding, Statistics) and not math.isnan(number := figure(finding)) else None

    def written(_: TensorInfo, finding: Finding | None) -> str:
        if not isinstance(finding, Statistics):
            return "…" if finding is None else "–"
        return text(finding) if text else figure_text(figure(finding))

    return Measure(heading, rank, written, descending=heading != "MIN", surveyed=True)


MEASURES = {
    "name": _listed("NAME", lambda entry: entry.name),
    "shape": _listed("SHAPE", lambda entry: entry.shape, lambda entry: entry.values),
    "type": _listed("TYPE", lambda entry: entry.dtype),
    "encoding": _listed("ENCODING", lambda entry: entry.encoding),
    "size": _listed("SIZE", lambda entry: size_text(entry.stored), lambda entry: entry.stored),
    "min": _surveyed("MIN", lambda found: found.minimum),
    "max": _surveyed("MAX", lambda found: found.maximum),
    "range": _surveyed("RANGE", lambda found: math.inf if found.infinities else found.maximum - found.minimum),
    "mean": _surveyed("MEAN", lambda found: found.mean),
    "std": _surveyed("STD", lambda found: found.std),
    "zeros": _surveyed(
        "ZEROS", lambda found: found.zeros / max(found.count, 1), lambda found: share_text(found.zeros, found.count)
    ),
    "nans": _surveyed(
        "NAN/INF", lambda found: found.count - found.finite, lambda found: f"{found.count - found.finite:,}"
    ),
}
