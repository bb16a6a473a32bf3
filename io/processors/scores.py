"""What an output's scores are of, and what makes probabilities of them. The window and `run --top` both ask here."""

from collections.abc import Callable
from typing import NamedTuple

from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.model import Model
from netloupe.engine.objectives.activations import final_activation
from netloupe.engine.viewing.ranking import are_probabilities, mapped_labels
from netloupe.io.processors.classes import class_names, classes_overlap
from netloupe.io.processors.tokenizer import tokenizer_of

ROWS_TRIED = 8


class ScoreNames(NamedTuple):
    of: Callable[[int], str]
    is_vocabulary: bool


def names_of(model: Model, graph: Graph, value: str, count: int) -> ScoreNames | None:
    """Of `count` classes, or else of as many tokens."""
    if len(names := class_names(model, count) or mapped_labels(graph, value)) == count:
        return ScoreNames(names.__getitem__, False)
    if (tokenizer := tokenizer_of(model)) and tokenizer.is_vocabulary(count):
        return ScoreNames(tokenizer.token, True)
    return None


def are_final(graph: Graph, value: str, rows: Array) -> bool:
    """Whether these rows are probabilities already."""
    return bool(final_activation(graph, value)) or all(map(are_probabilities, rows[:ROWS_TRIED]))


def activation_for(model: Model, graph: Graph, value: str, rows: Array, told: str | None) -> str | None:
    """`told` is what the user or a target has said. None if they are final, or are a forest's margins."""
    if are_final(graph, value, rows):
        return None
    if told or mapped_labels(graph, value):
        return told
    count = rows.shape[-1]
    return "sigmoid" if count == 1 or (classes_overlap(model) and class_names(model, count)) else "softmax"
