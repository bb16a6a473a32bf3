"""The files beside a model that name its classes, split its text and prepare its inputs. They are read as data."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from netloupe.engine.memory import MB, size_text
from netloupe.io.binary.files import head_of, side_file
from netloupe.io.errors import FormatError, about
from netloupe.io.format import Contents
from netloupe.io.formats.hugging_face import vocabularies
from netloupe.io.formats.hugging_face.layout import CONFIG, home_of
from netloupe.io.limits import parse_object
from netloupe.io.processors import classes, preprocessor, tokenizer
from netloupe.io.processors.voice import voice_settings

MAX_BYTES = 64 * MB
LABELS = "labels.txt", "labels.json", "classes.txt", "imagenet_classes.txt", "synset.txt"
POSITIONS = "max_position_embeddings", "n_positions", "max_target_positions"
COUNT_FROM_PADDING = "roberta", "xlm-roberta", "camembert", "mpnet", "longformer"
"""The first rows of their tables of positions are not for tokens."""
NO_LIMIT = 1 << 31
OPTIONS = "tokenizer_config.json"


class Beside:
    """The files in a model's own folder, and then in that of its configuration."""

    def __init__(self, model: Path) -> None:
        self.model, self._anchors = model, (model, home_of(model) / CONFIG)

    def find(self, name: str) -> Path | None:
        return next((side_file(each, name) for each in self._anchors if (each.parent / name).is_file()), None)

    def text(self, name: str) -> str | None:
        return _text_in(path) if (path := self.find(name)) else None

    def json(self, name: str) -> dict[str, Any]:
        return json_in(path) if (path := self.find(name)) else {}

    def integers(self, name: str, *keys: str) -> list[int | None]:
        """Other tools write 6 as 6.0 or "6" too."""
        table = self.json(name)
        with about(self.find(name) or self.model):
            return [None if table.get(key) is None else _integer(key, table[key]) for key in keys]


def _integer(key: str, value: Any) -> int:
    if type(value) is int:
        return value
    with suppress(ValueError):
        number = float(value) if isinstance(value, float | str) else math.nan
        if number == math.inf and not key.endswith("_id"):
            return NO_LIMIT
        if number.is_integer():
            return int(number)
    raise FormatError(f"its {key} is {value!r:.40}, and must be a whole number")


def with_configuration(contents: Contents, model: Path) -> Contents:
    """What the file itself says comes first. A damaged file beside it does not keep the model from opening."""
    beside, settings, notes = Beside(model), dict[str, Any](), list[str]()
    parts: dict[str, Callable[[Beside], Mapping[str, Any]]] = {
        "classes": _classes,
        "tokenizer": _tokenizer,
        "preprocessing": _preprocessor,
        "voice": lambda beside: voice_settings(beside.json(f"{model.name}.json")),
    }
    for title, read in parts.items():
        try:
            with about(model):
                settings |= read(beside)
        except FormatError as error:
            notes.append(f"The model is open without its {title}. {error}")
    return replace(contents, settings={**settings, **contents.settings}, notes=(*contents.notes, *notes))


def json_in(path: Path) -> dict[str, Any]:
    with about(path):
        return parse_object(_text_in(path).encode(), "it")


def _text_in(path: Path) -> str:
    with about(path):
        head_of(path)  # It names what a failed download leaves in place of a large file.
        if path.stat().st_size > MAX_BYTES:
            raise FormatError(f"it may have at most {size_text(MAX_BYTES)}")
        return path.read_text("utf-8-sig")


def _classes(beside: Beside) -> Mapping[str, Any]:
    config = beside.json(CONFIG)
    names = classes.names_in(config.get("id2label"))
    if all(name == f"LABEL_{index}" for index, name in enumerate(names)):  # What transformers makes up.
        file = next(filter(None, map(beside.find, (f"{beside.model.stem}.labels.txt", *LABELS))), None)
        is_classifier = "Classification" in str(config.get("architectures"))
        names = classes.read_class_names(file) if file else names if is_classifier else []
    overlap = config.get("problem_type") == "multi_label_classification" or len(names) == 1
    return classes.class_settings(names, overlap=overlap)


def _tokenizer(beside: Beside) -> Mapping[str, Any]:
    if not any(map(beside.find, ("tokenizer.json", OPTIONS, "vocab.txt", "vocab.json"))):
        return {}
    config, options = beside.json(CONFIG), beside.json(OPTIONS)
    keys = "vocab_size", "pad_token_id", "decoder_start_token_id", *POSITIONS
    config["vocab_size"], pad, start, *positions = beside.integers(CONFIG, *keys)
    text = beside.text("tokenizer.json") or vocabularies.tokenizer_json(beside.text, beside.json, config, options)
    unused = 2 if config.get("model_type") in COUNT_FROM_PADDING else 0
    lengths = [size - unused for size in positions if size and size < NO_LIMIT]
    lengths += filter(None, beside.integers(OPTIONS, "model_max_length"))
    most = min((each for each in lengths if 0 < each < NO_LIMIT), default=None)
    data = {"json": text, "max_length": most, "pad_id": pad, "decoder_start_id": start}
    return {tokenizer.TOPIC: data}


def _preprocessor(beside: Beside) -> Mapping[str, Any]:
    processor = beside.json("processor_config.json")
    nested = (processor.get(key) for key in ("image_processor", "feature_extractor"))
    found = next((each for each in nested if isinstance(each, dict)), None) or beside.json("preprocessor_config.json")
    found.pop("mel_filters", None)  # They follow from the rest.
    return {preprocessor.TOPIC: found} if found else {}
