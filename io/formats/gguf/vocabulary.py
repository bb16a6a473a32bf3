"""A file's tokenizer, restated as the `tokenizer.json` that splits a text as llama.cpp does."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from netloupe.io.errors import FormatError
from netloupe.io.formats.gguf.header import Strings
from netloupe.io.processors.tokenizer import TOPIC

UNKNOWN, CONTROL, USER_DEFINED = 2, 3, 4
SPACE, LONGEST_PIECE = "▁", 256

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?(?:{UPPER}*{LOWER}+|{UPPER}+{LOWER}*)"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
WHOLE_WORDS = {"llama3": LLAMA3, "llama-v3": LLAMA3, "llama-bpe": LLAMA3, "falcon3": LLAMA3}
WHOLE_WORDS |= {"tekken": TEKKEN, "pixtral": TEKKEN}
"""These take a word that is in the vocabulary as it is, and by default start a text with a token."""
SPLITS = {
    **{name: (pattern,) for name, pattern in WHOLE_WORDS.items()},
    **dict.fromkeys(("dbrx", "smaug-bpe"), (LLAMA3,)),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen", "stablelm2", "megrez"), (LLAMA3.replace("{1,3}", ""),)),
    **dict.fromkeys(("gpt-2", "phi-2", "mpt", "olmo", "jais", "trillion", "granite-docling"), (GPT2,)),
    **dict.fromkeys(("smollm", "starcoder", "refact", "command-r", "exaone", "minerva-7b"), (r"\p{N}", GPT2)),
    "default": (r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9]{3}"),
    "falcon": (r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"),
    "deepseek-coder": (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff]+", r"\p{N}"),
}
"""By `tokenizer.ggml.pre`: the patterns that cut a text into words, one after another."""


class UnknownTokenizer(FormatError):
    """The model still runs on token ids."""


def tokenizer_settings(metadata: Mapping[str, Any]) -> dict[str, Any]:
    given = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    if not isinstance(given.get("tokens"), Strings) or (kind := str(given.get("model"))) in ("none", "no_vocab"):
        return {}
    if kind not in ("llama", "gpt2"):
        raise UnknownTokenizer(f"its tokenizer is of the unknown kind '{kind:.40}'")
    tokens = list(given["tokens"])
    vocabulary = {token: id for id, token in enumerate(tokens)}
    document = _sentencepiece(given, tokens, vocabulary) if kind == "llama" else _byte_pairs(given, vocabulary)
    types = _for_each_token(given, "token_type", len(tokens))
    special = np.flatnonzero(np.isin(types, (UNKNOWN, CONTROL, USER_DEFINED))).tolist()
    plainly = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    document["added_tokens"] = [{"id": id, "content": tokens[id], "special": True, **plainly} for id in special]
    document["post_processor"] = _ends(given, tokens, is_sentencepiece=kind == "llama")
    return {TOPIC: {"json": json.dumps(document, ensure_ascii=False, separators=(",", ":"))}}


def _byte_pairs(given: Mapping[str, Any], vocabulary: dict[str, int]) -> dict[str, Any]:
    if (name := str(given.get("pre") or "default")) not in SPLITS:
        raise UnknownTokenizer(f"its tokenizer splits words in the unknown way '{name:.40}'")
    if not isinstance(merges := given.get("merges"), Strings):
        raise UnknownTokenizer("its tokenizer has no merges")
    splits = [
        {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False} for each in SPLITS[name]
    ]
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, as_bytes]},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": list(merges), "ignore_merges": name in WHOLE_WORDS},
        "decoder": as_bytes,
    }


def _sentencepiece(given: Mapping[str, Any], tokens: list[str], vocabulary: dict[str, int]) -> dict[str, Any]:
    """It joins the two neighbours that make the token of the highest score. That is a list of merges by score."""
    order = np.argsort(-_for_each_token(given, "scores", len(tokens)), kind="stable").tolist()
    merges = [
        (token[:cut], token[cut:])
        for token in map(tokens.__getitem__, order)
        for cut in range(1, min(len(token), LONGEST_PIECE))
        if token[:cut] in vocabulary and token[cut:] in vocabulary
    ]
    before: list[dict[str, Any]] = [{"type": "Replace", "pattern": {"String": " "}, "content": SPACE}]
    after: list[dict[str, Any]] = [{"type": "Replace", "pattern": {"String": SPACE}, "content": " "}]
    after += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    if given.get("add_space_prefix") is not False:
        before.insert(0, {"type": "Prepend", "prepend": SPACE})
        after.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    unknown = _token(given, tokens, "unknown", 0)
    return {
        "normalizer": {"type": "Sequence", "normalizers": before},
        "model": {
            "type": "BPE",
            "vocab": vocabulary,
            "merges": merges,
            "byte_fallback": True,
            "unk_token": tokens[unknown],
        },
        "decoder": {"type": "Sequence", "decoders": after},
    }


def _ends(given: Mapping[str, Any], tokens: list[str], *, is_sentencepiece: bool) -> dict[str, Any]:
    """The tokens that are put around a text."""
    usual = {"bos": is_sentencepiece or str(given.get("pre")) in WHOLE_WORDS, "eos": False}
    defaults = {"bos": 1, "eos": 2} if is_sentencepiece else {"bos": 11, "eos": 11}
    ids = {
        end: _token(given, tokens, end, defaults[end])
        for end in usual
        if given.get(f"add_{end}_token", usual[end]) is True
    }

    def around(*texts: str) -> list[dict[str, Any]]:
        parts = (part for part in ("bos", *texts, "eos") if part in ids or part in texts)
        return [{"SpecialToken" if part in ids else "Sequence": {"id": part, "type_id": 0}} for part in parts]

    special = {end: {"id": end, "ids": [id], "tokens": [tokens[id]]} for end, id in ids.items()}
    return {"type": "TemplateProcessing", "single": around("A"), "pair": around("A", "B"), "special_tokens": special}


def _token(given: Mapping[str, Any], tokens: list[str], role: str, default: int) -> int:
    if type(id := given.get(f"{role}_token_id", default)) is not int or not 0 <= id < len(tokens):
        raise UnknownTokenizer(f"its tokenizer has no {role} token")
    return id


def _for_each_token(given: Mapping[str, Any], key: str, count: int) -> np.ndarray[Any, Any]:
    if not isinstance(numbers := given.get(key, np.zeros(count)), np.ndarray) or len(numbers) != count:
        raise UnknownTokenizer(f"its tokenizer's '{key}' are not a number for each token")
    with np.errstate(invalid="ignore"):
        return numbers.astype(np.float64)
