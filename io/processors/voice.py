"""A Piper voice's `.onnx.json`. Its tokens are phonemes, which Piper's own package finds for a text."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from netloupe.engine import InputError
from netloupe.engine.installation import how_to_install
from netloupe.io.processors import preprocessor, tokenizer
from netloupe.io.processors.tokenizer import Encoding, Tokenizer

START, PAD, END = "^", "_", "$"
SCALES = {"noise_scale": 0.667, "length_scale": 1.0, "noise_w": 0.8}
"""In the order of the input, with Piper's defaults."""
PHONEME_TYPES = ("espeak", "text")
"""Piper may download a model for the others."""
MAX_IDS, MAX_SPOKEN_CHARACTERS = 4096, 10_000


def voice_settings(config: Any) -> dict[str, Any]:
    """Empty unless it is a voice's."""
    match config:
        case {"audio": {"sample_rate": rate}, "phoneme_id_map": dict()}:
            return {preprocessor.TOPIC: {"sampling_rate": rate}, tokenizer.TOPIC: {"piper": json.dumps(config)}}
    return {}


@dataclass(frozen=True)
class Voice(Tokenizer):
    max_length: int | None = MAX_IDS

    @property
    def size(self) -> int:
        return max(self._phonemes, default=-1) + 1

    @property
    def rows(self) -> dict[str, list[Any]]:
        match self._config.get("inference", {}):
            case dict(given) if all(_is_number(given.get(name, 0)) for name in SCALES):
                return {"scales": [given.get(name, usual) for name, usual in SCALES.items()], "speaker": [0]}
        raise InputError("The voice's configuration has scales that are no numbers.")

    def count(self, text: str, pair: str | None = None) -> int:
        return len(self.encode(text, pair).ids)

    def encode(self, text: str, pair: str | None = None, appended: Sequence[int] = ()) -> Encoding:
        """The encoding's text is the phonemes. As in Piper, those that the voice lacks are left out."""
        if pair is not None or appended:
            raise InputError("A voice takes one text, and no further tokens.")
        if len(text) > MAX_SPOKEN_CHARACTERS:
            raise InputError(f"The text has {len(text):,} characters, and a voice takes {MAX_SPOKEN_CHARACTERS:,}.")
        spoken = [each for each in self._phonemize(text) if each in self._ids]
        if not "".join(spoken).strip():
            raise InputError("The text has nothing that this voice can say. Type some words.")
        ids, offsets, at = list[int](), list[tuple[int, int]](), 0
        padded = (pair for each in spoken for pair in ((each, len(each)), (PAD, 0)))
        for phoneme, width in ((START, 0), (PAD, 0), *padded, (END, 0)):
            ids += self._ids[phoneme]
            offsets += [(at, at := at + width)] * len(self._ids[phoneme])
        return Encoding("".join(spoken), tuple(ids), tuple(map(self.token, ids)), tuple(offsets), (0,) * len(ids))

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(map(self.token, ids))

    def token(self, id: int) -> str:
        return self._phonemes.get(id, f"<{id}>")

    @cached_property
    def _config(self) -> Mapping[str, Any]:
        try:
            return dict(json.loads(self.json))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError("The voice's configuration cannot be read.") from error

    @cached_property
    def _ids(self) -> Mapping[str, list[int]]:
        match self._config.get("phoneme_id_map"):
            case dict(table) if {START, PAD, END} <= table.keys() and all(map(_are_ids, table.values())):
                return table
        raise InputError(
            f"The voice's phoneme_id_map must list ids for each phoneme, and for {START}, {PAD} and {END}."
        )

    @cached_property
    def _phonemes(self) -> Mapping[int, str]:
        return {id: phoneme for phoneme, ids in self._ids.items() for id in ids}

    def _phonemize(self, text: str) -> list[str]:
        """Piper runs each sentence alone. Here they are one run, parted by spaces."""
        if (kind := self._config.get("phoneme_type", "espeak")) not in PHONEME_TYPES:
            raise InputError(f"This voice has phonemes of the type '{kind!s:.40}'. Give their ids in a .npy file.")
        try:
            from piper import PiperConfig, PiperVoice
        except ImportError as error:
            raise InputError(f"Text for a Piper voice needs its phonemes. {how_to_install('piper-tts')}") from error
        try:
            config = PiperConfig.from_dict(dict(self._config))
            if not re.fullmatch(r"[\w+-]{0,39}", config.espeak_voice):  # eSpeak would take it for a path.
                raise ValueError(f"'{config.espeak_voice:.40}' is no language")
            sentences = PiperVoice(None, config).phonemize(text.replace("\0", " "))
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"Piper cannot find phonemes with this voice's configuration: {error!s:.200}.") from error
        return [each for sentence in sentences for each in (" ", *sentence)][1:]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < math.inf


def _are_ids(ids: Any) -> bool:
    return (
        isinstance(ids, list) and 0 < len(ids) <= 8 and all(type(each) is int and 0 <= each < 1 << 31 for each in ids)
    )
