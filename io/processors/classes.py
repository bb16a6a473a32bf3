"""The names of a model's classes."""

import ast
import csv
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from netloupe.engine import Model
from netloupe.engine.memory import MB, size_text
from netloupe.io.binary.files import head_of
from netloupe.io.errors import FormatError, about
from netloupe.io.limits import parse_json

TOPIC = "classes"
"""Holds `names`, a list, and `overlap`, which is true if each class has a probability of its own."""
MAX_BYTES, MAX_LITERAL_BYTES = 16 * MB, MB
FORMS = "Give a name on each line, a JSON list, or names by index from 0"
METADATA_KEYS = "id2label", "names", "labels", "classes", "class_names"
SYNSET = re.compile(r"^n\d{8}\s+(?=\S)")
NUMBERED = re.compile(r'"?(\d{1,7})"?(?: - |[\s,;:]+)(\S.*)')
STRUCTURED = re.compile(r"""^[\[{]\s*(\[?\s*["']\w|\d+:)""", re.MULTILINE)
"""The start of a list or a table of names. A model that reads characters has a line with a lone bracket too."""
HEADING_LINES = 4
COLUMNS = (
    ("index", "idx", "id", "class_id", "class_index", "label_id"),
    ("display_name", "name", "class_name", "label_name", "label", "class"),
)
"""What a header may call the indices, and the names."""


def class_settings(names: Sequence[str], *, overlap: bool = False) -> dict[str, Any]:
    return {TOPIC: {"names": list(names), "overlap": overlap}} if names else {}


def class_names(model: Model, count: int | None = None) -> Sequence[str]:
    """Empty if it has none, or if they are not `count`."""
    match model.settings.get(TOPIC):
        case {"names": list(names)} if count in (None, len(names)):
            return [str(each) for each in names]
    return ()


def classes_overlap(model: Model) -> bool:
    """Whether the probabilities are sigmoids, and not a softmax."""
    return isinstance(data := model.settings.get(TOPIC), dict) and data.get("overlap") is True


def name_classes(model: Model, path: Path) -> None:
    model.remember(TOPIC, class_settings(read_class_names(path), overlap=classes_overlap(model))[TOPIC])


def read_class_names(path: Path) -> list[str]:
    with about(path):
        head_of(path)
        if path.stat().st_size > MAX_BYTES:
            raise FormatError(f"a labels file may have at most {size_text(MAX_BYTES)}")
        if not (names := parse_labels(text := path.read_text("utf-8-sig"))):
            raise FormatError(f"it names no classes{_json_fault(text)}. {FORMS}")
        if "" in names and names == _plain_lines(text):
            raise FormatError(f"line {names.index('') + 1} is empty. Remove it, or give that class a name")
        return names


def parse_labels(text: str) -> list[str]:
    """A name on each line, perhaps after its index; or a list or a table by index, in JSON or as Python prints it."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return names_in(parse_json(text.encode()))
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return names_in(ast.literal_eval(text.strip()[:MAX_LITERAL_BYTES]))
    if not text.strip() or _is_structured(text):
        return []
    if (names := _in_columns(lines := _plain_lines(text))) is not None:
        return names
    return _by_index(lines) or lines


def _is_structured(text: str) -> bool:
    return text.lstrip().startswith("{") or bool(STRUCTURED.search(text))


def _in_columns(lines: Sequence[str]) -> list[str] | None:
    """None unless a header names a column of indices and one of names."""
    for start, separator in product(range(HEADING_LINES), ",;\t"):
        with suppress(csv.Error):
            rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
            header = [each.strip().lower().replace(" ", "_") for each in next(rows, ())]
            indices, names = ([header.index(each) for each in known if each in header] for known in COLUMNS)
            if indices and names:
                cells = [dict(enumerate(map(str.strip, row))) for row in rows if any(row)]
                if any(each >= len(header) and cell for row in cells for each, cell in row.items()):
                    return None  # Its names hold the separator, without quotes.
                table = {row.get(indices[0], "").removesuffix(".0"): row.get(names[0]) or None for row in cells}
                return names_in(table) if len(table) == len(cells) else []
    return None


def _plain_lines(text: str) -> list[str]:
    return [SYNSET.sub("", line.strip()) for line in re.split(r"\r\n?|\n", text.rstrip())]


def _by_index(lines: Sequence[str]) -> list[str]:
    """If, below any title and header, they are numbered from 0 in some order."""
    rows = [NUMBERED.fullmatch(row) for line in lines if (row := line.rstrip(",;"))]
    rows = rows[next((number for number, row in enumerate(rows[: HEADING_LINES + 1]) if row), 0) :]
    names = {int(row[1]): row[2].removeprefix('"').removesuffix('"') for row in rows if row}
    is_numbered = len(rows) > 1 and sorted(names) == list(range(len(rows)))
    return [names[index] for index in range(len(rows))] if is_numbered else []


def _json_fault(text: str) -> str:
    try:
        parse_json(text.encode())
    except json.JSONDecodeError as error:
        return f", as line {error.lineno} is not valid JSON" * _is_structured(text)
    return ""


def names_in(data: Any) -> list[str]:
    if isinstance(data, dict):
        table = data["id2label"] if isinstance(data.get("id2label"), dict) else data
        by_index = {str(index): name for index, name in table.items()}
        data = [by_index.get(str(index)) for index in range(len(by_index))]
    # Keras lists ImageNet's classes as a synset and a name.
    names = [each[-1] if isinstance(each, list) and each else each for each in data] if isinstance(data, list) else []
    return names if all(isinstance(each, str) for each in names) else []


def names_in_metadata(metadata: Mapping[str, Any]) -> list[str]:
    for text in (metadata.get(key) for key in METADATA_KEYS):
        if isinstance(text, str) and (names := parse_labels(text)):
            is_one_line = len(names) == 1 and not text.lstrip().startswith(("{", "["))
            return [each.strip() for each in text.split(",")] if is_one_line else names
    return []
