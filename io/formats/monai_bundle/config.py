"""A bundle's configuration. MONAI runs it as a program; here references are followed, and nothing is evaluated."""

import re
from dataclasses import dataclass
from itertools import count
from typing import Any

from netloupe.io.binary.trees import Tree
from netloupe.io.errors import FormatError
from netloupe.io.limits import parse_object

SEPARATOR = re.compile("#|::")
REFERENCE = re.compile(r"[@%]((?:#|::)*)(\w+(?:(?:#|::)\w+)*)")
"""To an entry of the same file. Each separator in front leads one level up from where it stands."""
MAX_YAML_BYTES, MAX_VALUES, MAX_DEPTH = 1 << 20, 100_000, 100
Place = tuple[str, ...]


@dataclass(frozen=True)
class Unresolved:
    """What only MONAI could work out: Python, a macro from another file, or a reference to nothing."""

    text: str

    def __repr__(self) -> str:
        return self.text[:80]


def parsed(tree: Tree, name: str) -> dict[str, Any]:
    text = tree.text(name)
    if name.endswith(".json"):
        return parse_object(text, name)
    try:
        document = _yaml(text)
    except ValueError as error:
        raise FormatError(f"{name} cannot be read ({' '.join(str(error).split()):.200})") from error
    if not isinstance(document, dict):
        raise FormatError(f"{name} must hold named entries")
    return document


def _yaml(text: bytes) -> Any:
    try:
        import yaml
    except ImportError as error:
        raise FormatError(
            "its configuration is YAML, which needs PyYAML. Install it with: pip install PyYAML"
        ) from error

    class Loader(yaml.SafeLoader):
        def flatten_mapping(self, node: Any) -> None:
            """Merges of merges would double at every line."""
            super().flatten_mapping(node)
            if len(node.value) > MAX_VALUES:
                raise ValueError(f"an entry has more than {MAX_VALUES:,} parts")

    if len(text) > MAX_YAML_BYTES:
        raise ValueError(f"YAML may have at most {MAX_YAML_BYTES >> 20} MB")
    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _is_index(text: str, items: list[Any]) -> bool:
    return bool(re.fullmatch("[0-9]{1,9}", text)) and int(text) < len(items)


class Config:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document, self._visits = dict[str, Any](), count()
        for name, value in document.items():
            self._set(str(name), value)

    def _set(self, name: str, value: Any) -> None:
        """`a#b` replaces a part of an earlier entry, and `+a` adds to one."""
        *outer, last = place = SEPARATOR.split(name.removeprefix("+"))
        match self._at(tuple(place), None) if name.startswith("+") else None, value:
            case (list(old), list()):
                value = old + value
            case (dict(old), dict()):
                value = old | value
        match self._at(tuple(outer), None):
            case dict(holder):
                holder[last] = value
            case list(holder) if _is_index(last, holder):
                holder[int(last)] = value
            case _ if outer[0] in self._document:
                raise FormatError(f"its configuration sets '{name:.80}', for which that entry has no place")

    def get(self, *names: str) -> Any:
        """The first of these entries that there is, with its references replaced by what they refer to."""
        name = next((name for name in names if name in self._document), None)
        return name and self._resolved(self._document[name], (name,), 0)

    def _resolved(self, value: Any, place: Place, depth: int) -> Any:
        if depth > MAX_DEPTH or next(self._visits) > MAX_VALUES:
            raise FormatError(
                f"'{'#'.join(place):.80}' in its configuration refers to itself, "
                f"or comes to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels"
            )
        match value:
            case dict():
                return {key: self._resolved(each, (*place, str(key)), depth + 1) for key, each in value.items()}
            case list():
                return [self._resolved(each, (*place, str(at)), depth + 1) for at, each in enumerate(value)]
            case str() if found := REFERENCE.fullmatch(value):
                ups, parts = len(SEPARATOR.findall(found[1])), SEPARATOR.split(found[2])
                target = (*(place[:-ups] if ups else ()), *parts)
                return self._resolved(self._at(target, Unresolved(value)), target, depth + 1)
            case str() if value.startswith(("$", "@", "%")):
                return Unresolved(value)
        return value

    def _at(self, place: Place, default: Unresolved | None) -> Any:
        value: Any = self._document
        for part in place:
            if isinstance(value, list) and _is_index(part, value):
                value = value[int(part)]
            else:
                value = value.get(part, default) if isinstance(value, dict) else default
        return value
