"""Checking a model's settings, and keeping them in step with the names of its inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from netloupe.engine.model.graph import Graph

BY_NAME = (("inputs", "*"), ("activations",), ("inferred activations",), ("training", "preparations"))
"""The paths to the objects whose keys are such names."""


def renamed_settings(settings: dict[str, Any], old: Graph, new: Graph) -> dict[str, Any]:
    names = new.names_from(old)
    for path in BY_NAME if names else ():
        settings = _renamed(settings, path, names)
    return settings


def _renamed(data: Any, path: Sequence[str], names: Mapping[str, str]) -> Any:
    if not isinstance(data, dict):
        return data
    if not path:
        return {names.get(key, key): each for key, each in data.items()}
    return {key: _renamed(each, path[1:], names) if path[0] in ("*", key) else each for key, each in data.items()}


def is_texts(data: Any) -> bool:
    """Whether it is a dict of dicts of text, as preparations and the choices of inputs are."""
    return isinstance(data, dict) and all(
        isinstance(texts, dict) and all(isinstance(text, str) for text in texts.values()) for texts in data.values()
    )
