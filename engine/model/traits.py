"""The two operator traits that opening and drawing a graph need. The registry would load Numba."""

from typing import Any

_LIKE = ("EyeLike", "RandomNormalLike", "RandomUniformLike")
_HAVING = {"measures": {"Shape", "Size", *_LIKE}, "fills": {"ConstantOfShape", "Expand", "Range", "Tile", *_LIKE}}


def graph_traits(domain: str, op: str) -> dict[str, Any]:
    return {trait: not domain and op in ops for trait, ops in _HAVING.items()}


def gives_sizes(domain: str, op: str) -> bool:
    return not domain and op in _HAVING["measures"] and op not in _HAVING["fills"]


def fills(domain: str, op: str) -> bool:
    return not domain and op in _HAVING["fills"]
