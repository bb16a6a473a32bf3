"""A `tokenizer.json` for an older folder, which has only BERT's vocabulary, or GPT-2's with its merges."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.processors.tokenizer import VOCABULARY_SLACK

Json = Mapping[str, Any]
KINDS = {
    **dict.fromkeys(("bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert"), "bert"),
    **dict.fromkeys(("gpt2", "gpt_neo", "gptj"), "gpt2"),
    **dict.fromkeys(("roberta", "bart", "longformer"), "roberta"),
}
"""By the tokenizer's class, or else the model's type. Others have files of the same names, but split otherwise."""
SPECIAL = {
    "bert": {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"},
    "gpt2": {"eos": "<|endoftext|>", "bos": "<|endoftext|>"},
    "roberta": {"unk": "<unk>", "sep": "</s>", "pad": "<pad>", "cls": "<s>", "mask": "<mask>"},
}
CONVERT = (
    "it has no tokenizer.json, and its tokenizer is not one that Netloupe can build. To make that file, run "
    "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"
)


def tokenizer_json(text: Callable[[str], str | None], table: Callable[[str], Json], config: Json, options: Json) -> str:
    """`text` and `table` read the folder's files."""
    title = str(options.get("tokenizer_class") or config.get("model_type"))
    kind = KINDS.get(title.removesuffix("Fast").removesuffix("Tokenizer").lower())
    lines = text(name := "vocab.txt" if kind == "bert" else "merges.txt")
    if not kind or lines is None or options.get("add_bos_token"):
        raise FormatError(CONVERT)
    rows = [row.rstrip(" ") for row in lines.removesuffix("\n").split("\n")]
    if not lines.endswith("\n") and type(size := config.get("vocab_size")) is int and _is_short(len(rows), size):
        raise FormatError(f"{name} ends in line {len(rows):,}, and the model has {size:,} tokens. {FETCH_AGAIN}")
    vocabulary = {token: index for index, token in enumerate(rows)} if kind == "bert" else table("vocab.json")
    named = {**table("special_tokens_map.json"), **options}
    special = {role: _content(named.get(f"{role}_token") or usual) for role, usual in SPECIAL[kind].items()}
    ids = {**vocabulary, **(added := table("added_tokens.json"))}
    if lacking := [token for token in special.values() if token not in ids]:
        raise FormatError(f"{name if kind == 'bert' else 'vocab.json'} lacks the token '{lacking[0]:.60}'")
    ends: Json = {role: [special[role], ids[special[role]]] for role in ("cls", "sep") if role in special}
    if kind == "bert":
        parts = _word_pieces(vocabulary, options, special["unk"], ends)
    else:
        parts = _byte_pairs(vocabulary, rows, options, ends)
    tokens = [
        {"id": ids[token], "content": token, "single_word": False, "lstrip": token == "<mask>", "rstrip": False}
        | {"normalized": token not in special.values(), "special": token in special.values()}
        for token in dict.fromkeys((*special.values(), *sorted(added, key=lambda each: str(added[each]).zfill(12))))
    ]
    return json.dumps({"version": "1.0", "added_tokens": tokens, **parts})


def _is_short(lines: int, tokens: int) -> bool:
    """Each of the 256 bytes is a token without a merge."""
    return lines + 256 < tokens * (1 - VOCABULARY_SLACK)


def _content(token: Any) -> str:
    return str(token.get("content") if isinstance(token, dict) else token)


def _word_pieces(vocabulary: Json, options: Json, unknown: str, ends: Json) -> dict[str, Any]:
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": options.get("tokenize_chinese_chars", True),
            "strip_accents": options.get("strip_accents"),
            "lowercase": options.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **ends},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": unknown,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    }


def _byte_pairs(vocabulary: Json, merges: Iterable[str], options: Json, ends: Json) -> dict[str, Any]:
    level = {"type": "ByteLevel", "add_prefix_space": options.get("add_prefix_space", False), "trim_offsets": False}
    pairs = [each for each in merges if each and not each.startswith("#version")]
    return {
        "pre_tokenizer": level,
        "post_processor": level | {"type": "RobertaProcessing", **ends} if ends else level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": pairs},
    }
