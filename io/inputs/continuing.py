"""Going on with a text, token by token."""

from dataclasses import replace

from netloupe.engine import InputError, Model
from netloupe.io.inputs.text import NO_TOKENIZER, Text
from netloupe.io.processors.tokenizer import tokenizer_of


def continued(model: Model, text: Text, kept: int, token: int) -> Text:
    """Its first `kept` tokens, exactly, and then this one."""
    if not (tokenizer := tokenizer_of(model)):
        raise InputError(NO_TOKENIZER)
    typed = tokenizer.encode(text.text, text.pair)
    ids = (*typed.ids, *text.appended)[:kept]
    # Cut short, a text may be split otherwise. Then less of it stays as text, and the rest as ids.
    for start in (
        text,
        Text(text.text[: typed.offsets[min(kept, len(typed.ids)) - 1][1]] if typed.ids else ""),
        Text(""),
    ):
        own = tokenizer.encode(start.text, start.pair).ids
        if own == ids[: len(own)]:
            return replace(start, appended=(*ids[len(own) :], token))
    raise InputError("This tokenizer closes every text with a token of its own, so none can be appended.")
