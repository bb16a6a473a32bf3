"""The tokens that a run was fed, as the pages write them. No Qt."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from netloupe.engine import InputError
from netloupe.gui.state.inputs import RunInputs
from netloupe.io.inputs.text import ids_input
from netloupe.io.processors.tokenizer import Encoding, tokenizer_of

UNSEEN = str.maketrans({"\n": "↵", "\r": "↵", "\t": "→"})


@dataclass(frozen=True)
class Token:
    id: int
    label: str
    """On its own, as on an axis."""
    text: str
    """In the sentence."""
    gap: str = ""
    """What comes before it there, and belongs to no token."""
    is_special: bool = False
    """Whether it is no part of the text, as [CLS] or padding."""


def label_of(token: str) -> str:
    """With its spaces to be seen, since ' the' and 'the' are two tokens."""
    core = token.strip(" ")
    before, _, after = token.partition(core) if core else (token, "", "")
    return ("·" * len(before) + core + "·" * len(after)).translate(UNSEEN)


def tokens_of(fed: RunInputs) -> Sequence[Token]:
    """One for each place of the input, padding included. Ids from a file are spelled too, if they are one text's."""
    sample, tokenizer = fed.samples.get(ids_input(fed.graph) or ""), tokenizer_of(fed.model)
    if not (sample and tokenizer and sample.array.size and 0 < sample.array.ndim <= 2):
        return ()
    rows = sample.array.reshape(-1, sample.array.shape[-1])
    with suppress(InputError):  # Without the library there are only the ids.
        tokens = _in_text(sample.encoding) if sample.encoding else []
        for id in map(int, rows[0, len(tokens) :]) if (rows == rows[0]).all() else ():
            label = label_of(tokenizer.token(id))
            tokens.append(Token(id, label, label, " " if tokens else "", is_special=bool(sample.encoding)))
        return tuple(tokens)
    return ()


def _in_text(encoding: Encoding) -> list[Token]:
    """A token that has no letters of its own, such as the second byte of one, stands there by its label."""
    tokens, at = list[Token](), 0
    for id, token, (start, end) in zip(encoding.ids, encoding.tokens, encoding.offsets, strict=True):
        label, start = label_of(token), max(start, at)
        if end <= start:
            tokens.append(Token(id, label, label, " " if tokens and len(label) > 1 else "", is_special=True))
            continue
        gap, text, at = encoding.text[at:start], encoding.text[start:end], end
        is_after_word = bool(tokens and tokens[-1].is_special and len(tokens[-1].label) > 1)
        tokens.append(Token(id, label, text.replace("\n", "↵\n"), gap or " " * is_after_word))
    return tokens
