"""From a text to a language model's inputs, which are known by the names that transformers gives them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from netloupe.engine import Graph, InputError, Model, ValueType
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.model.fitting import converted
from netloupe.engine.model.graph import UNKNOWN
from netloupe.io.inputs.sample import Sample
from netloupe.io.processors.tokenizer import Tokenizer, tokenizer_of

MAX_CHARACTERS, MAX_APPENDED = 1_000_000, 4096
ROLES = {
    "decoder ids": r"decoder_input_ids",
    "decoder mask": r"decoder_attention_mask",
    "ids": r"(input_?)?(word_)?(ids|tokens)|token_ids|idx",
    "mask": r"(attention_|attn_|input_)?mask",
    "types": r"(token_|input_)?type_ids|segment_ids",
    "positions": r"position_ids|positions|cache_position",
    "cache": r"past(_key|_value|[._]?\d).*",
    "use cache": r"use_cache_branch",
    "lengths": r"input_lengths",
    "scales": r"scales",
    "speaker": r"sid",
}
LASTING = ("scales", "speaker")
"""The roles for which the user's choice outlasts a text."""
NO_TOKENIZER = "This model has no tokenizer, so it takes no text. Open its folder, or put tokenizer.json beside it."


@dataclass(frozen=True)
class Text:
    text: str
    pair: str | None = None
    """A second one, such as the passage for a question."""
    appended: tuple[int, ...] = ()
    """The ids of tokens that follow."""

    def __str__(self) -> str:
        words = " ".join(self.text[:200].split())
        more = f" + {len(self.appended)}" if self.appended else ""
        return f"“{words if len(words) <= 32 else words[:31] + '…'}”{more}"


def role_of(name: str) -> str | None:
    plain = re.sub(r"^serving_default_|:\d+$", "", name.lower())
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, plain)), None)


def ids_input(graph: Graph) -> str | None:
    """The input that a text goes to: by its name, or else the only one of whole numbers that has no other role."""
    roles = {name: role_of(name) for name in graph.inputs}
    whole = [name for name in roles if (dtype := graph.types.get(name, UNKNOWN).dtype) and not is_float(dtype)]
    others = [name for name in whole if not roles[name]]
    named = [name for role in ("ids", "decoder ids") for name in roles if roles[name] == role]
    return next(iter(named or (others if len(others) == 1 else ())), None)


def takes_text(model: Model) -> bool:
    """A recogniser of speech has a tokenizer too, but only for what it writes."""
    name = ids_input(model.graph) if model.graph and tokenizer_of(model) else None
    return bool(name and not is_for_decoder(name))


def is_for_decoder(name: str) -> bool:
    return role_of(name) in ("decoder ids", "decoder mask")


def decoder_start(model: Model, types: Mapping[str, ValueType]) -> dict[str, Sample]:
    """The first token, for those of these inputs that belong to the decoder behind an encoder."""
    if not (tokenizer := tokenizer_of(model)) or (start := tokenizer.decoder_start_id) is None:
        return {}
    rows = {name: [start if role_of(name) == "decoder ids" else 1] for name in filter(is_for_decoder, types)}
    return {name: Sample(_filled(name, types[name], row)) for name, row in rows.items()}


def text_samples(model: Model, text: Text, name: str, types: Mapping[str, ValueType]) -> dict[str, Sample]:
    """For the input `name`, and for those others among `types` that follow from it."""
    if not (tokenizer := tokenizer_of(model)):
        raise InputError(NO_TOKENIZER)
    if (characters := len(text.text) + len(text.pair or "")) > MAX_CHARACTERS:
        raise InputError(f"The text has {characters:,} characters, and the limit is {MAX_CHARACTERS:,}.")
    if len(text.appended) > MAX_APPENDED:
        raise InputError(f"{len(text.appended):,} tokens are appended to the text, and the limit is {MAX_APPENDED:,}.")
    count = tokenizer.count(text.text, text.pair) + len(text.appended)
    length = _length(count, tokenizer, name, types[name])
    encoding = tokenizer.encode(text.text, text.pair, text.appended)
    padding = [0] * (length - count)
    if padding and "mask" not in map(role_of, types):
        raise InputError(f"The text has {count:,} tokens, but '{name}' takes {length:,}, and no mask hides padding.")
    rows = {
        "mask": [1] * count + padding,
        "types": [*encoding.types, *padding],
        "positions": list(range(length)),
        "use cache": [0],
        "lengths": [count],
        **tokenizer.rows,
    }
    if role_of(name) == "decoder ids":
        rows["decoder mask"] = rows.pop("mask")
    ids = _filled(name, types[name], [*encoding.ids, *[tokenizer.pad_id or 0] * len(padding)])
    samples = {**decoder_start(model, types), name: Sample(ids, encoding=encoding)}
    for other, kind in types.items():
        if other != name and (role := role_of(other)) in rows:
            samples[other] = Sample(_filled(other, kind, rows[role]))
        elif other != name and role == "cache" and (cache := _empty_cache(kind)) is not None:
            samples[other] = Sample(cache)
    return samples


def _length(count: int, tokenizer: Tokenizer, name: str, kind: ValueType) -> int:
    """With padding, if the input's length is fixed."""
    fixed = kind.shape[-1] if kind.shape and isinstance(kind.shape[-1], int) else None
    if not count:
        raise InputError("The text has no tokens. Type some.")
    if (most := fixed or tokenizer.max_length) and count > most:
        raise InputError(f"The text has {count:,} tokens, but '{name}' takes at most {most:,}. Shorten it.")
    return fixed or count


def _filled(name: str, kind: ValueType, row: Sequence[float]) -> Array:
    """A fixed batch gets copies."""
    batch = [size if isinstance(size, int) else 1 for size in ((1, 1) if kind.shape is None else kind.shape)[:-1]]
    shape = () if kind.shape == () and len(row) == 1 else (*batch, len(row))
    if len(shape) > 2 or not kind.admits(shape):
        raise InputError(f"'{name}' takes {shape_text(kind.shape)}, which a text of {len(row):,} tokens does not fill.")
    try:
        return converted(np.tile(np.array(row), (*batch, 1)).reshape(shape), kind.dtype or np.dtype(np.int64))
    except ValueError as error:
        raise InputError(f"'{name}' cannot hold the text: {error}.") from error


def _empty_cache(kind: ValueType) -> Array | None:
    """Its free sizes are the batch and the tokens so far. With any others, it has to be given."""
    shape = kind.shape or ()
    free = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
    if not 0 < len(free) <= 2 or free == [0]:
        return None
    sizes = [size if isinstance(size, int) else int(axis != free[-1]) for axis, size in enumerate(shape)]
    return np.zeros(sizes, kind.dtype or np.float32)
