"""The metadata as JSON data: whole for a project, and cut short to be shown."""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

LONGEST_LIST, LONGEST_TEXT = 16, 20_000


def whole(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value if isinstance(value, int | float | str) else [*map(whole, value)]


def details_of(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _shown(value) for key, value in metadata.items()}


def _shown(value: Any) -> Any:
    match value:
        case np.generic():
            return _shown(value.item())
        case int():
            return value
        case float() if not math.isfinite(value):
            return str(value)
        case float():
            with np.errstate(over="ignore"):  # Most are stored as float32, whose 1e-05 is not Python's.
                return float(str(short)) if float(short := np.float32(value)) == value else value
        case str():
            return value if len(value) <= LONGEST_TEXT else f"{value[:LONGEST_TEXT]}…"
    rest = [f"… {len(value) - LONGEST_LIST:,} more"] * (len(value) > LONGEST_LIST)
    return [*map(_shown, islice(value, LONGEST_LIST)), *rest]
