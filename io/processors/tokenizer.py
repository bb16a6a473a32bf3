"""Text to tokens and back, through the tokenizers library."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from netloupe.engine import InputError, Model
from netloupe.io.processors.offsets import Span, spans_in

TOPIC = "tokenizer"
"""Holds `json`, the text of a `tokenizer.json`, and perhaps `max_length`, `pad_id` and `decoder_start_id`.

Or it holds `piper`, the text of a voice's configuration.
"""
VOCABULARY_SLACK = 0.05


@dataclass(frozen=True)
class Encoding:
    """A text as its tokens."""

    text: str
    ids: tuple[int, ...]
    tokens: tuple[str, ...]
    """As `Tokenizer.token` spells them."""
    offsets: tuple[Span, ...]
    """Where each lies in `text`. The span of one that the tokenizer has added, such as [CLS], is empty."""
    types: tuple[int, ...]


@dataclass(frozen=True)
class Tokenizer:
    """The library is loaded by the first call, which raises an `InputError` if it is missing."""

    json: str
    max_length: int | None = None
    pad_id: int | None = None
    decoder_start_id: int | None = None

    @property
    def size(self) -> int:
        return int(_parsed(self.json).get_vocab_size())

    @property
    def rows(self) -> dict[str, list[Any]]:
        """What it gives further inputs whatever the text, by their roles."""
        return {}

    def is_vocabulary(self, count: int) -> bool:
        """Whether so many scores are one for each token. Models round their vocabulary up, and tokenizers add some."""
        return abs(count - self.size) <= VOCABULARY_SLACK * count

    def count(self, text: str, pair: str | None = None) -> int:
        """Of its tokens. That is much quicker than finding where they lie."""
        with _failing("cannot split this text"):
            return len(_parsed(self.json).encode_batch([text if pair is None else (text, pair)])[0].ids)

    def encode(self, text: str, pair: str | None = None, appended: Sequence[int] = ()) -> Encoding:
        """`appended` are ids that follow as they are, since their text might be split otherwise."""
        with _failing("cannot split this text"):
            parsed, texts = _parsed(self.json), (text,) if pair is None else (text, pair)
            [found] = parsed.encode_batch([text if pair is None else texts])
            own = [id for each in parsed.encode_batch(list(texts), add_special_tokens=False) for id in each.ids]
        whole, ids, spelled = "\n".join(texts), list(found.ids), cache(self.token)
        offsets = self._offsets(whole, ids, own)
        before = self.decode(ids) if appended else ""
        for each in appended:
            ids.append(each)
            after = self.decode(ids).rstrip("\ufffd")  # The bytes of one character may be several tokens.
            offsets.append((len(whole), len(whole := whole + after[len(before) :])))
            before = after
        types = (*found.type_ids, *(found.type_ids[-1:] or [0]) * len(appended))
        return Encoding(whole, tuple(ids), tuple(map(spelled, ids)), tuple(offsets), types)

    def decode(self, ids: Sequence[int]) -> str:
        with _failing("cannot join these tokens"):
            return str(_parsed(self.json).decode([int(each) for each in ids], skip_special_tokens=False))

    def token(self, id: int) -> str:
        """For reading: ' the' rather than 'Ġthe'. An id beyond the vocabulary is its number."""
        if not 0 <= id < 1 << 32 or (stored := _parsed(self.json).id_to_token(int(id))) is None:
            return f"<{id}>"
        if "▁" in stored or stored.startswith("##"):
            return str(stored).replace("▁", " ")
        return text if (text := self.decode([id])) and "\ufffd" not in text else str(stored)

    def _offsets(self, text: str, ids: Sequence[int], own: Sequence[int]) -> list[Span]:
        """`own` are those of the ids that the tokenizer has not added."""
        pieces = {id: self.decode([id]).removeprefix("##") for id in set(own)}
        waiting = deque(zip(own, spans_in(text, [pieces[id] for id in own]), strict=True))
        return [waiting.popleft()[1] if waiting and waiting[0][0] == id else (0, 0) for id in ids]


def tokenizer_of(model: Model) -> Tokenizer | None:
    match model.settings.get(TOPIC):
        case {"json": str(json), **rest}:
            numbers = (rest.get(key) for key in ("max_length", "pad_id", "decoder_start_id"))
            return Tokenizer(json, *(each if type(each) is int and each >= 0 else None for each in numbers))
        case {"piper": str(json)}:
            from netloupe.io.processors.voice import Voice

            return Voice(json)
    return None


@lru_cache(2)
def _parsed(json: str) -> Any:
    try:
        tokenizers = import_module("tokenizers")
    except ImportError as error:
        raise InputError("Text needs the tokenizers library: pip install tokenizers") from error
    with _failing("cannot be read from its tokenizer.json"):
        parsed = tokenizers.Tokenizer.from_str(json)
        # A file may ask for both, and would cut a long text short without a word.
        if hasattr(parsed, "compile"):  # From version 1 on.
            parsed.truncation = parsed.padding = None
            return parsed.compile()
        parsed.no_truncation()
        parsed.no_padding()
        return parsed


@contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        raise InputError(f"The model's tokenizer {what}: {error!s:.200}.") from error
