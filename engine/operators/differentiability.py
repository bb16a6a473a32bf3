"""Which operands carry a gradient. Where nothing is known, all do: a missing rule must be an error, not a zero."""

from collections.abc import Iterable

from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators import registry

COUNTS_AND_TRUTHS = {"tensor(bool)", "tensor(int64)"}


def gradient_inputs(primitive: Primitive) -> Iterable[int]:
    count = len(primitive.inputs) + len(primitive.captures)
    if (operator := registry.find(primitive)) and operator.knows_gradients:
        return [place for rule in operator.rules for name in rule.operands for place in operator.places(name, count)]
    return () if registry.traits_of(primitive).measures else range(count)


def gradient_outputs(primitive: Primitive) -> Iterable[int]:
    places = range(len(primitive.outputs))
    if primitive.op == "Cast" and registry.find(primitive):
        from onnx.helper import tensor_dtype_to_np_dtype

        return places if is_float(tensor_dtype_to_np_dtype(primitive.attributes["to"])) else ()
    if registry.find(primitive) and len(places) == 1:
        return places
    from netloupe.engine.operators.protos import schema_of

    if not (schema := schema_of(primitive)):
        return places
    formal = [schema.outputs[min(place, len(schema.outputs) - 1)] for place in places]
    return [place for place in places if not set(formal[place].types) <= COUNTS_AND_TRUTHS]
