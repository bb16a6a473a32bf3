"""Frozen dataclasses to JSON data and back, by their annotations. What is read is checked, as it comes from a file."""

from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin


def encoded(value: Any, kind: Any) -> Any:
    """Defaults are left out. Where several classes may stand, `kind` names the one that does."""
    if isinstance(value, tuple | list):
        return [encoded(each, get_args(kind)[0]) for each in value]
    if not is_dataclass(value):
        return value
    named = {"kind": type(value).__name__} if isinstance(kind, UnionType) else {}
    changed = (each for each in fields(value) if getattr(value, each.name) != each.default)
    return named | {each.name: encoded(getattr(value, each.name), each.type) for each in changed}


def decoded(data: Any, kind: Any, name: str = "it") -> Any:
    """Raises a ValueError that names the entry which does not fit."""
    options = get_args(kind)
    if isinstance(kind, UnionType):
        if type(None) in options:
            return None if data is None else decoded(data, options[0], name)
        for option in options:
            if isinstance(data, dict) and data.get("kind") == option.__name__:
                return decoded({key: each for key, each in data.items() if key != "kind"}, option, option.__name__)
    elif get_origin(kind) is tuple and isinstance(data, list):
        return tuple(decoded(each, options[0], name) for each in data)
    elif is_dataclass(kind) and isinstance(data, dict):
        return _instance(data, kind, name)
    elif type(data) is kind or (get_origin(kind) is Literal and data in options):
        return data
    elif kind is float and type(data) is int and abs(data) < 1e300:
        return float(data)
    raise ValueError(f"{name} cannot be {data!r:.60}")


def _instance(data: dict[str, Any], kind: Any, name: str) -> Any:
    known = {each.name: each for each in fields(kind)}
    for key in data.keys() - known.keys():
        raise ValueError(f"{name} has the unknown entry {key!r:.60}")
    for key in (key for key, each in known.items() if each.default is MISSING and key not in data):
        raise ValueError(f"{name} lacks '{key}'")
    return kind(**{key: decoded(each, known[key].type, f"'{key}'") for key, each in data.items()})
