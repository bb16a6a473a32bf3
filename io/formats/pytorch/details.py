"""The plain values of a checkpoint, such as its epoch, as JSON data."""

import math
from typing import Any

from netloupe.io.formats.pytorch.arrays import array_of
from netloupe.io.formats.pytorch.pickles import Inert

LONGEST_TEXT, LONGEST_LIST, DEEPEST = 500, 32, 2
NOT_PLAIN = object()


def plain(value: Any, depth: int = 0) -> Any:
    """A number, a text, or a list of those, cut short. For anything else, `NOT_PLAIN`."""
    match value:
        case None | bool():
            return value
        case int() if abs(value) < 1 << 128:
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case str():
            return value if len(value) <= LONGEST_TEXT else f"{value[:LONGEST_TEXT]}…"
        case tuple(items) | Inert("container", items=[_, *_] as items) if depth < DEEPEST:
            if any(isinstance(each, Inert | tuple) for each in items[LONGEST_LIST:]) and not _are_scalars(items):
                return NOT_PLAIN
            shown = [plain(each, depth + 1) for each in items[:LONGEST_LIST]]
            rest = [f"… {len(items) - LONGEST_LIST:,} more"] * (len(items) > LONGEST_LIST)
            return NOT_PLAIN if NOT_PLAIN in shown else shown + rest
        case Inert(name) if _are_scalars([value]) and (number := array_of(value)) is not None:
            return (
                str(number)
                if number.dtype.kind == "c"
                else plain(float(str(number)) if number.dtype.kind == "f" else number.item())
            )
        case Inert(name, parts) if name.startswith("pathlib.") and all(isinstance(each, str) for each in parts):
            return plain("/".join(parts[:LONGEST_LIST]).replace("//", "/"))
        case Inert("torch.device", (str(kind), *_)):
            return plain(kind)
        case Inert(name, (), None, [], []) if name.startswith("torch."):
            return plain(name)
    return NOT_PLAIN


def _are_scalars(items: Any) -> bool:
    """NumPy's, or Python's own."""
    return all(
        each.name.endswith("multiarray.scalar") if isinstance(each, Inert) else not isinstance(each, tuple)
        for each in items
    )
