"""A part that may be shared: its operators and shapes, with other names, weights and inputs.

Nothing is scrubbed from a copy. A new message is built of what is known to be harmless, and the rest is refused.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import count

import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, inliner, numpy_helper

from netloupe.engine import InputError, ValueType
from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.operators.protos import type_proto, value_type
from netloupe.io.cutting.parts import Part
from netloupe.io.cutting.stand_ins import StandIns
from netloupe.io.formats.onnx.contrib import DOMAIN, RULES
from netloupe.io.formats.onnx.graph import build_graph
from netloupe.io.formats.onnx.protos import constant_slot, domain_of, initializers, is_constant
from netloupe.io.formats.onnx.scopes import remove_clashes
from netloupe.io.formats.onnx.tensors import slot_array

SINGLE = (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.STRING)
LISTED_SETTINGS = ("activations", "activation_alpha", "activation_beta", "activation_params", "scales")
"""Any other list of words or floats is a table, such as a vocabulary."""
ON_TEXT = ("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer")


class Anonymous:
    def __init__(self, message: ModelProto, part: Part) -> None:
        """`message` is that of the part, and its tensors need not hold their values."""
        values, sizes = count(), count()
        self._names = defaultdict[str, str](lambda: f"v{next(values)}", {"": ""})
        self._sizes, self._nodes = defaultdict[str, str](lambda: f"d{next(sizes)}"), count()
        remove_clashes(message.graph)
        message = inliner.inline_local_functions(message) if message.functions else message
        graph = build_graph(message, GraphSource("onnx", dict))
        if stuck := next((node for node in graph.all_nodes.values() if node.problem), None):
            raise _refusal(f"the node '{stuck.name}' ({stuck.op}) is not understood: {stuck.problem}")
        self._tensors, self._stand_ins = part.model.tensors, StandIns(graph, part.measured)
        opsets = [(domain_of(each.domain), each.version) for each in message.opset_import]
        self.message = helper.make_model(
            self._graph(message.graph),
            ir_version=max(4, message.ir_version),
            opset_imports=[helper.make_opsetid(*each) for each in opsets if each[0] in ("", DOMAIN)],
        )

    def inputs(self, real: Mapping[str, Array]) -> dict[str, Array]:
        return {self._names[name]: self._stand_ins.for_input(name, each) for name, each in real.items()}

    def _graph(self, graph: GraphProto) -> GraphProto:
        stored = initializers(graph)
        inputs = [self._declared(each) for each in graph.input if each.name not in stored]
        weights = [
            numpy_helper.from_array(self._weight(name, slot), self._names[name]) for name, slot in stored.items()
        ]
        nodes = list(map(self._node, graph.node))
        return helper.make_graph(nodes, "part", inputs, list(map(self._declared, graph.output)), weights)

    def _declared(self, value: ValueInfoProto) -> ValueInfoProto:
        if value.type.WhichOneof("value") not in (None, "tensor_type"):
            raise _refusal(f"'{value.name}' is no tensor")
        kind = value_type(value.type)
        shape = kind.shape and tuple(self._sizes[size] if isinstance(size, str) else size for size in kind.shape)
        return helper.make_value_info(self._names[value.name], type_proto(ValueType(kind.dtype, shape)))

    def _weight(self, name: str, slot: onnx.TensorProto | onnx.SparseTensorProto | AttributeProto) -> Array:
        real = self._tensors[name].read() if name in self._tensors else slot_array(name, slot)
        return self._stand_ins.for_weight(name, real)

    def _node(self, node: NodeProto) -> NodeProto:
        domain, title = domain_of(node.domain), f"the node '{node.name or node.output[0]}' ({node.op_type})"
        is_known = (domain, node.op_type) in RULES or (not domain and onnx.defs.has(node.op_type))
        if not is_known or node.op_type in ON_TEXT:
            raise _refusal(f"{title} may hold weights or names in its attributes")
        inputs, outputs = ([self._names[name] for name in names] for names in (node.input, node.output))
        new = helper.make_node(node.op_type, inputs, outputs, f"n{next(self._nodes)}", domain=domain)
        if is_constant(node):
            value = numpy_helper.from_array(self._weight(node.output[0], constant_slot(node)))
            new.attribute.append(helper.make_attribute("value", value))
            return new
        declared = {name for schema in _schemas().get(node.op_type, ()) for name in schema.attributes}
        for each in node.attribute:
            if each.name.startswith("__"):  # ONNX lets tools keep notes under such names.
                continue
            if (domain, node.op_type) not in RULES and each.name not in declared:
                raise _refusal(f"{title} has the unknown attribute '{each.name}'")
            if each.type == AttributeProto.GRAPH:
                new.attribute.append(helper.make_attribute(each.name, self._graph(each.g)))
            elif each.type == AttributeProto.TENSOR and math.prod(each.t.dims) == 1:
                value = numpy_helper.from_array(self._stand_ins.for_fill(node.output[0], slot_array(each.name, each.t)))
                new.attribute.append(helper.make_attribute(each.name, value))
            elif each.type in SINGLE or each.name in LISTED_SETTINGS:
                new.attribute.append(
                    helper.make_attribute(each.name, helper.get_attribute_value(each), attr_type=each.type)
                )
            else:
                raise _refusal(f"{title} holds a table in its attribute '{each.name}'")
        return new


@cache
def _schemas() -> dict[str, list[onnx.defs.OpSchema]]:
    """Every version of each standard operator."""
    found = defaultdict[str, list[onnx.defs.OpSchema]](list)
    for each in onnx.defs.get_all_schemas_with_history():
        found[each.name] += [] if each.domain else [each]
    return dict(found)


def _refusal(reason: str) -> InputError:
    return InputError(f"The weights and names cannot be replaced, since {reason}. Cut a part without it.")
