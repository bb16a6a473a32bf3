"""Where tokens lie in their text. From version 1 on, the tokenizers library no longer tells."""

import unicodedata
from collections.abc import Sequence

Span = tuple[int, int]
REACH = 200
"""How far to look for a token, after one that is not spelled as the text is."""


def spans_in(text: str, pieces: Sequence[str]) -> list[Span]:
    """Pieces that are not found, such as [UNK] or a character's bytes, share what lies between their neighbours."""
    places = [place for place, character in enumerate(text) for _ in _folded(character)]
    whole, spans, at, end, lost = _folded(text), list[Span](), 0, 0, 0
    for piece in map(_folded, pieces):
        if not piece or (found := whole.find(piece, at, at + len(piece) + REACH * lost)) < 0:
            lost += 1
            continue
        at = found + len(piece)
        spans += [_between(text, end, places[found])] * lost
        spans.append((places[found], end := places[at - 1] + 1))
        lost = 0
    return spans + [_between(text, end, len(text))] * lost


def _folded(text: str) -> str:
    """Without what tokenizers normalise away: case, accents and spaces."""
    parts = (part for character in text for part in unicodedata.normalize("NFKD", character).casefold())
    return "".join(
        part for part in parts if unicodedata.category(part)[0] not in "CZ" and not unicodedata.combining(part)
    )


def _between(text: str, start: int, end: int) -> Span:
    if not (gap := text[start:end]).strip():
        return min(start, end), end
    return end - len(gap.lstrip()), start + len(gap.rstrip())
