"""From a row of scores to probabilities, and the likeliest of them."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import Graph
from netloupe.engine.probabilities import log_softmax, sigmoid

TOLERANCE = 2e-3
"""Half-precision probabilities add up to 1 within this."""


def mapped_labels(graph: Graph, value: str) -> list[str]:
    """Those of the ZipMap that makes this value, as at the end of a classifier from skl2onnx."""
    node = graph.producers.get(value)
    given = next((each.attributes for each in node.lowering if each.op == "ZipMap"), {}) if node else {}
    return [str(each) for key in ("classlabels_strings", "classlabels_int64s") for each in given.get(key, ())]


def are_probabilities(row: Array) -> bool:
    """As those of a forest are, which no softmax makes."""
    return bool(len(row) > 1 and row.min() >= 0 and abs(row.sum(dtype=np.float64) - 1) <= TOLERANCE)


def probabilities(row: Array, activation: str | None) -> Array:
    """None takes the scores as they are. A NaN among them leaves a softmax no number."""
    row = row.astype(np.float64)
    with np.errstate(invalid="ignore"):
        found: Array = np.exp(log_softmax(row, 0)) if activation == "softmax" else sigmoid(row) if activation else row
    return found


def best(row: Array, count: int) -> list[int]:
    """The places of the highest scores. NaN comes first, as for `argmax`, and of equal ones the earlier."""
    order = np.where(np.isnan(row := row.astype(np.float64)), -np.inf, -row)
    count = min(count, len(row))
    near = np.flatnonzero(order <= np.partition(order, count - 1)[count - 1])
    return [int(each) for each in near[np.argsort(order[near], kind="stable")[:count]]]
