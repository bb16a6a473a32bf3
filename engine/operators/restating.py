"""Rewrites of the nodes that onnx.reference gets wrong, into equivalent ones that it gets right."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.model.graph import Primitive

Restated = tuple[Primitive, Sequence[Any]]

IN_FLOATS = ("Linear", "Normalizer", "SVM", "Scaler", "TreeEnsemble")
"""Operators whose names begin so take integers, but compute in floats."""
SPELLINGS = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}


def restated(primitive: Primitive, inputs: Sequence[Any]) -> Restated:
    if primitive.domain == "ai.onnx.ml" and primitive.op.startswith(IN_FLOATS):
        inputs = [each if is_float(each.dtype) else each.astype(np.float32) for each in inputs]
    return RULES[primitive.op](primitive, inputs) if primitive.op in RULES else (primitive, inputs)


def _with(primitive: Primitive, **attributes: Any) -> Primitive:
    return replace(primitive, attributes={**primitive.attributes, **attributes})


def _cast(primitive: Primitive, inputs: Sequence[Array]) -> Restated:
    """It spells numbers as Python does."""
    x = inputs[0]
    if primitive.attributes["to"] == TensorProto.STRING and (is_float(x.dtype) or x.dtype == bool):
        words = (f"{each:.8g}" for each in x.astype(np.float64).flat)
        x = np.array([SPELLINGS.get(word, word) for word in words], object).reshape(x.shape)
    return primitive, [x]


def _cast_like(primitive: Primitive, inputs: Sequence[Array]) -> Restated:
    """It takes no `round_mode`."""
    cast = replace(primitive, op="Cast", inputs=primitive.inputs[:1])
    return _cast(_with(cast, to=helper.np_dtype_to_tensor_dtype(inputs[1].dtype)), inputs)


def _sequence_insert(primitive: Primitive, inputs: Sequence[Any]) -> Restated:
    """It takes the position after the last for the first."""
    if len(inputs) > 2 and inputs[2] is not None and inputs[2] == len(inputs[0]):
        return replace(primitive, inputs=primitive.inputs[:2]), inputs[:2]
    return primitive, inputs


def _tf_idf(primitive: Primitive, inputs: Sequence[Array]) -> Restated:
    """It needs weights, and reads them in the order of the output, not of the pool."""
    places = list(primitive.attributes["ngram_indexes"])
    weights = np.ones(max(places) + 1)
    weights[places] = primitive.attributes.get("weights") or 1
    return _with(primitive, weights=tuple(weights.tolist())), inputs


def _regressor(primitive: Primitive, inputs: Sequence[Array]) -> Restated:
    """Without intercepts it gives NaN."""
    given = primitive.attributes
    return _with(primitive, intercepts=given.get("intercepts") or (0.0,) * given.get("targets", 1)), inputs


def _trees(primitive: Primitive, inputs: Sequence[Array]) -> Restated:
    """It has no default way for a NaN, and does not count one as unequal."""
    name, given = "nodes_missing_value_tracks_true", primitive.attributes
    ways = zip_longest(given["nodes_modes"], given.get(name, ()), fillvalue=0)
    return _with(primitive, **{name: tuple(int(way or mode == "BRANCH_NEQ") for mode, way in ways)}), inputs


def _classifier(primitive: Primitive, inputs: Sequence[Array]) -> Restated:
    """It may take the margin that two classes share for a probability. So each class gets a score of its own."""
    given = primitive.attributes
    weights = given["class_weights"]
    if len(given.get("classlabels_int64s") or given["classlabels_strings"]) != 2 or min(weights) >= 0:
        return _trees(primitive, inputs)
    [base] = given.get("base_values") or [0.0]
    both = _with(
        primitive,
        class_ids=(0,) * len(weights) + (1,) * len(weights),
        class_weights=(*(-each for each in weights), *weights),
        base_values=(-base, base),
        **{name: tuple(given[name]) * 2 for name in ("class_treeids", "class_nodeids")},
    )
    return _trees(both, inputs)


RULES: dict[str, Callable[[Primitive, Sequence[Any]], Restated]] = {
    "Cast": _cast,
    "CastLike": _cast_like,
    "LinearRegressor": _regressor,
    # It would wrap the value in a list, which nothing unwraps.
    "Optional": lambda primitive, inputs: (replace(primitive, op="Identity"), inputs),
    # In RE2, classes such as \w hold only ASCII.
    "RegexFullMatch": lambda p, inputs: (_with(p, pattern=f"(?a){p.attributes.get('pattern', '')}"), inputs),
    "SequenceInsert": _sequence_insert,
    "TfIdfVectorizer": _tf_idf,
    "TreeEnsembleClassifier": _classifier,
    "TreeEnsembleRegressor": _trees,
}
