"""The long tail: operators that are rare or never hot go to onnx.reference, one node at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from netloupe.engine.cancellation import current_control
from netloupe.engine.errors import Stopped
from netloupe.engine.kernels.workers import note_method
from netloupe.engine.model.graph import Primitive, ValueType
from netloupe.engine.operators import registry
from netloupe.engine.operators.protos import attribute_value, inferred_types, node_proto, opset_imports, type_proto
from netloupe.engine.operators.restating import restated
from netloupe.engine.operators.trusted import refusal

Apply = Callable[..., Sequence[Any]]

_evaluators: WeakKeyDictionary[Primitive, dict[object, tuple[ReferenceEvaluator, list[ValueType | None]]]] = (
    WeakKeyDictionary()
)


def apply(primitive: Primitive, inputs: Sequence[Any], apply_own: Apply) -> list[Any]:
    """`apply_own` runs the nodes of subgraphs."""
    note_method("onnx.reference")
    if refused := refusal(primitive):
        raise refused
    if primitive.op == "Scan" and primitive.opset < 9:
        return _scan_each_sample(primitive, inputs, apply_own)
    known = _evaluators.setdefault(primitive, {})
    primitive, inputs = restated(primitive, inputs)
    feeds = {name: each for name, each in zip((*primitive.inputs, *primitive.captures), inputs, strict=True) if name}
    # Some of its operators write to their inputs.
    feeds = {name: np.array(each, order="C") if isinstance(each, np.ndarray) else each for name, each in feeds.items()}
    types = tuple(
        ValueType(each.dtype, each.shape) if isinstance(each, np.ndarray) else ValueType() for each in feeds.values()
    )
    if (key := (types, registry.version())) not in known:
        known.clear()
        kinds = dict(zip(feeds, types, strict=True))
        known[key] = _evaluator(primitive, kinds, apply_own), inferred_types(primitive, kinds, {})
    evaluator, prescribed = known[key]
    try:
        results = iter(evaluator.run(None, feeds))
    except Exception as error:
        current_control().check()
        raise _first_cause(error) from None
    outputs = [next(results) if name else None for name in primitive.outputs]
    return [_typed(*each) for each in zip_longest(outputs, prescribed)]


def _evaluator(primitive: Primitive, types: dict[str, ValueType], apply_own: Apply) -> ReferenceEvaluator:
    graph = helper.make_graph(
        [node_proto(primitive)],
        primitive.op,
        [helper.make_value_info(name, type_proto(kind)) for name, kind in types.items()],
        [helper.make_empty_tensor_value_info(name) for name in primitive.outputs if name],
    )
    nested = any(isinstance(value, onnx.GraphProto) for value in primitive.attributes.values())
    own = [_adapter(op, apply_own) for op in _without_subgraphs()] if nested else None
    try:
        return ReferenceEvaluator(helper.make_model(graph, opset_imports=opset_imports(primitive)), new_ops=own)
    except NotImplementedError as error:
        raise registry.Unknown(primitive, inside=nested) from error


def _typed(value: Any, kind: ValueType | None) -> Any:
    """It lets NumPy choose some types, where ONNX prescribes one."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    return np.asarray(value, np.dtype(object) if value.dtype.kind == "U" else kind.dtype if kind else None)


def _scan_each_sample(primitive: Primitive, inputs: Sequence[Any], apply_own: Apply) -> list[Any]:
    """Opset 8's Scan has a batch axis in front, and each sample's length as its first input."""
    names = {"directions": "scan_input_directions"}
    attributes = {names.get(name, name): value for name, value in primitive.attributes.items()}
    later = replace(primitive, inputs=primitive.inputs[1:], attributes=attributes, opset=9)
    lengths, *batched = inputs[: len(primitive.inputs)]
    states, samples = len(batched) - attributes["num_scan_inputs"], []
    for sample in range(len(batched[0])):
        whole = len(batched[-1][sample])
        length = whole if lengths is None else lengths[sample]
        own = [each[sample] if place < states else each[sample, :length] for place, each in enumerate(batched)]
        found = apply(later, [*own, *inputs[len(primitive.inputs) :]], apply_own)
        padded = (np.pad(each, [(0, whole - length), *[(0, 0)] * (each.ndim - 1)]) for each in found[states:])
        samples.append([*found[:states], *padded])
    return [np.stack(each) for each in zip(*samples, strict=True)]


@cache
def _without_subgraphs() -> set[str]:
    standard = (each for each in onnx.defs.get_all_schemas() if not each.domain)
    graph = onnx.defs.OpSchema.AttrType.GRAPH
    return {each.name for each in standard if all(one.type != graph for one in each.attributes.values())}


def _adapter(op: str, apply_own: Apply) -> type[OpRun]:
    """Inside a loop or a branch too, an operator keeps its opset's meaning, its speed, and a prompt Stop."""

    def initialize(self: Any, node: onnx.NodeProto, parameters: dict[str, Any], schema: Any = None) -> None:
        self.onnx_node, self.run_params, self.has_linked_attribute, self.has_subgraph = node, parameters, False, False
        attributes = {each.name: attribute_value(each) for each in node.attribute}
        self.primitive = Primitive(op, tuple(node.input), tuple(node.output), attributes, parameters["opsets"][""])

    def run(self: Any, *inputs: Any, **_: Any) -> tuple[Any, ...]:
        current_control().check()
        return tuple(apply_own(self.primitive, *inputs))

    return type(op, (OpRun,), {"op_domain": "", "__init__": initialize, "run": run, "_run": run})


def _first_cause(error: BaseException) -> BaseException:
    """It wraps a plain complaint in a dump of types and attributes."""
    while error.__cause__ and not isinstance(error, Stopped | registry.Unknown):
        error = error.__cause__
    return error
