"""Operators on text."""

from collections.abc import Callable, Sequence

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.operators.attributes import one_of
from netloupe.engine.operators.registry import operator

CASES: dict[str, Callable[[str], str]] = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}


@operator("StringSplit", computes=False)
def split(x: Array, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    def parts(text: str) -> list[str]:
        if delimiter:
            return text.split(delimiter, maxsplit) if text else []
        found, rest = list[str](), text.strip(" ")
        while rest and len(found) != maxsplit:
            word, _, rest = rest.partition(" ")
            found.append(word)
            rest = rest.lstrip(" ")
        return [*found, rest] if rest else found

    rows = [parts(str(each)) for each in x.flat]
    counts = np.array([len(row) for row in rows], np.int64).reshape(x.shape)
    width = counts.max(initial=0)
    return np.array([row + [""] * (width - len(row)) for row in rows], object).reshape(*x.shape, width), counts


@operator("StringNormalizer", computes=False)
def normalise(
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Array:
    """Letters change case by Unicode's rules, whatever the locale."""
    if x.shape[:-1] not in ((), (1,)):
        raise ValueError("it takes one row of words")
    change = CASES[one_of("case_change_action", case_change_action, CASES)]
    fold = CASES["NONE" if is_case_sensitive else "LOWER"]
    dropped = set(map(fold, stopwords))
    words = [change(word) for word in map(str, x.flat) if fold(word) not in dropped]
    return np.array(words or [""], object).reshape(*x.shape[:-1], -1)
