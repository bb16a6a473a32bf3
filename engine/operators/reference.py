"""The long tail: operators that are rare or never hot go to onnx.reference, one node at a time."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from netloupe.engine.cancellation import current_control
from netloupe.engine.errors import Stopped
from netloupe.engine.kernels.settings import note_method
from netloupe.engine.model.graph import Primitive, ValueType
from netloupe.engine.operators import registry
from netloupe.engine.operators.protos import inferred_types, node_proto, opset_imports, type_proto
from netloupe.engine.operators.restating import restated
from netloupe.engine.operators.trusted import refusal

_evaluators: WeakKeyDictionary[Primitive, dict[object, tuple[ReferenceEvaluator, list[ValueType | None]]]] = (
    WeakKeyDictionary()
)


def apply(primitive: Primitive, inputs: Sequence[Any]) -> list[Any]:
    note_method("onnx.reference")
    if refused := refusal(primitive):
        raise refused
    known = _evaluators.setdefault(primitive, {})
    primitive, inputs = restated(primitive, inputs)
    feeds = {name: each for name, each in zip(primitive.inputs, inputs, strict=True) if name}
    # Some of its operators write to their inputs.
    feeds = {name: np.array(each, order="C") if isinstance(each, np.ndarray) else each for name, each in feeds.items()}
    types = tuple(
        ValueType(each.dtype, each.shape) if isinstance(each, np.ndarray) else ValueType() for each in feeds.values()
    )
    if (key := (types, registry.version())) not in known:
        known.clear()
        kinds = dict(zip(feeds, types, strict=True))
        known[key] = _evaluator(primitive, kinds), inferred_types(primitive, kinds, {})
    evaluator, prescribed = known[key]
    try:
        results = iter(evaluator.run(None, feeds))
    except Exception as error:
        current_control().check()
        raise _first_cause(error) from None
    outputs = [next(results) if name else None for name in primitive.outputs]
    return [_typed(*each) for each in zip_longest(outputs, prescribed)]


def _evaluator(primitive: Primitive, types: dict[str, ValueType]) -> ReferenceEvaluator:
    graph = helper.make_graph(
        [node_proto(primitive)],
        primitive.op,
        [helper.make_value_info(name, type_proto(kind)) for name, kind in types.items()],
        [helper.make_empty_tensor_value_info(name) for name in primitive.outputs if name],
    )
    try:
        return ReferenceEvaluator(helper.make_model(graph, opset_imports=opset_imports(primitive)))
    except NotImplementedError as error:
        raise registry.Unknown(primitive) from error


def _typed(value: Any, kind: ValueType | None) -> Any:
    """It lets NumPy choose some types, where ONNX prescribes one."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    return np.asarray(value, np.dtype(object) if value.dtype.kind == "U" else kind.dtype if kind else None)


def _first_cause(error: BaseException) -> BaseException:
    """It wraps a plain complaint in a dump of types and attributes."""
    while error.__cause__ and not isinstance(error, Stopped | registry.Unknown):
        error = error.__cause__
    return error
