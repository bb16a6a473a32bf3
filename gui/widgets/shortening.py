"""A name that is too long for its place loses the words that it shares with its rivals, and keeps the rest."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QFontMetrics, QFontMetricsF
from PySide6.QtWidgets import QAbstractItemView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

Thing = TypeVar("Thing")
WORD = re.compile(r"[\W_]*(?:[^\W_]{1,16}(?![^\W_])(?:_\d{1,8}(?![^\W_]))?|\d{1,16}|[^\W_][a-z]{0,15})|[\W_]+")
"""With the marks before it. `Add_1` is one word, and a very long one is parted at its capitals and digits."""
INDEX = re.compile(r"[./\[-]\d+")
NEAR, MOST_WORDS, TEXT_MARGINS = 300, 48, 8


def shortened(text: str, rivals: Iterable[str], metrics: QFontMetrics | QFontMetricsF, width: float) -> str:
    """`/encoder/layer.3/attention/self/query/MatMul` may become `…layer.3…query/MatMul`."""
    if metrics.horizontalAdvance(text) <= width:
        return text
    words, kept = WORD.findall(text), set[int]()
    telling, others = _ranked(text, tuple(rivals))
    for number in (*telling, *others):
        if metrics.horizontalAdvance(_abridged(words, {*kept, number})) <= width:
            kept.add(number)
        elif number in others:
            break
    return _abridged(words, kept) if kept else metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(width))


def around(things: Sequence[Thing], place: int, reach: int = NEAR) -> Sequence[Thing]:
    """Rivals are sought nearby, so that a long list costs no more than a short one."""
    return things[max(0, place - reach) : place + reach + 1]


@lru_cache(maxsize=512)
def _ranked(text: str, rivals: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """The words that tell it apart: a layer's index, then whichever rules out the most rivals. Then the others."""
    words, keys = WORD.findall(text), _keys(text)
    numbers = range(len(words))[::-1][:MOST_WORDS]
    indices = [number for number in numbers if INDEX.fullmatch(words[number])]
    telling, known = list(indices), {keys[number] for number in indices}
    left = [each for each in map(_key_set, rivals) if known <= each and not each.issuperset(keys)]
    while left and numbers:
        best = min(numbers, key=lambda number: sum(keys[number] in each for each in left))
        if len(rest := [each for each in left if keys[best] in each]) == len(left):
            break
        telling.append(best)
        left = rest
    numbered = [number for number in numbers if words[number][-1].isdigit()]
    telling = list(dict.fromkeys((*telling, *numbers[:1], *(number - 1 for number in indices if number), *numbered)))
    return telling, [number for number in numbers if number not in telling]


def _keys(text: str) -> list[str]:
    """A number is known by the word before it: the 0 of `layer.0` is not that of `conv.0`."""
    words = [word.lstrip("./_:- ") for word in WORD.findall(text)]
    return [f"{before} {word}" if word.isdigit() else word for before, word in zip(["", *words], words, strict=False)]


@lru_cache(maxsize=4096)
def _key_set(text: str) -> frozenset[str]:
    return frozenset(_keys(text))


def _abridged(words: Sequence[str], kept: Collection[int]) -> str:
    pieces = [words[at] if not at or at - 1 in kept else f"…{words[at].lstrip('./_:-· ')}" for at in sorted(kept)]
    return "".join(pieces) + "…" * (len(words) - 1 not in kept)


class NameShortener(QStyledItemDelegate):
    """For a view whose cells may hold names. A sentence is left to Qt."""

    def __init__(self, view: QAbstractItemView, rivals: Callable[[QModelIndex], Iterable[str]] | None = None) -> None:
        super().__init__(view)
        self._rivals = rivals or _siblings

    def initStyleOption(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> None:
        super().initStyleOption(option, index)
        if option.widget and option.text.strip().count(" ") <= 1:
            place = option.widget.style().subElementRect(QStyle.SubElement.SE_ItemViewItemText, option, option.widget)
            if 0 < (width := place.width() - TEXT_MARGINS) < option.fontMetrics.horizontalAdvance(option.text):
                rivals = self._rivals(index.sibling(index.row(), index.column()))
                option.text = shortened(option.text, rivals, option.fontMetrics, width)


def _siblings(index: QModelIndex) -> list[str]:
    rows = around(range(index.model().rowCount(index.parent())), index.row(), 20)
    return [str(index.siblingAtRow(row).data()) for row in rows]
