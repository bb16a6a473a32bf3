"""Which operands carry a gradient. Where nothing is known, all do: a missing rule must be an error, not a zero."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import Graph, Primitive
from netloupe.engine.operators import registry

COUNTS_AND_TRUTHS = {"tensor(bool)", "tensor(int64)"}

Link = tuple[Sequence[int], Sequence[int]]
"""The places of some inputs, and of outputs that each of them has a gradient from."""

_paths: WeakKeyDictionary[Primitive, list[frozenset[int]]] = WeakKeyDictionary()


def gradient_links(primitive: Primitive) -> list[Link]:
    """One for most operators. The outputs of a body each have their own inputs."""
    if primitive.bodies:
        from netloupe.engine.operators.control_flow import kind_of, misfit

        if (kind := kind_of(primitive)) and not misfit(primitive):
            paths = gradient_paths(primitive)[kind.hidden :][: len(primitive.outputs)]
            return [(sorted(each), [place]) for place, each in enumerate(paths)]
        return [(range(len(primitive.inputs)), range(len(primitive.outputs)))]
    return [([*gradient_inputs(primitive)], [*gradient_outputs(primitive)])]


def gradient_paths(primitive: Primitive) -> list[frozenset[int]]:
    """For each result of its bodies, the places of the inputs that its gradient reaches, over any number of turns."""
    from netloupe.engine.operators.control_flow import kind_of

    if primitive not in _paths and (kind := kind_of(primitive)):
        own, carried, found = len(primitive.operands), kind.carried(primitive), []
        for body in (primitive.bodies[name] for name in kind.bodies):
            parameters, sources = body.inputs[: kind.parameters(primitive)], _sources(body)
            places = [*enumerate(parameters[kind.steering :], kind.steering), *enumerate(primitive.captured, own)]
            reach, before = {name: frozenset([place]) for place, name in places}, None
            while reach != before:
                before = reach
                paths = [frozenset[int]().union(*(reach.get(name, ()) for name in each)) for each in sources]
                state = {parameters[place]: paths[k] for k, place in enumerate(carried)}
                reach = {name: each.union(state.get(name, ())) for name, each in reach.items()}
            found.append([*(reach.get(parameters[place], frozenset()) for place in carried), *paths[len(carried) :]])
        _paths[primitive] = [frozenset[int]().union(*each) for each in zip(*found, strict=False)]
    return _paths[primitive]


def _sources(body: Graph) -> list[list[str]]:
    """For each result, the inputs and weights that its gradient reaches in one turn."""
    names = (*body.inputs, *body.weights)
    bits = {name: 1 << place for place, name in enumerate(names)}
    for node in body.nodes:
        links = [(node.reads, node.outputs)] if node.problem else []
        for each in node.lowering:
            links += [
                (tuple(each.inputs[place] for place in inputs), tuple(each.outputs[place] for place in outputs))
                for inputs, outputs in gradient_links(each)
            ]
        for reads, writes in links:
            reached = 0
            for name in reads:
                reached |= bits.get(name, 0)
            bits |= dict.fromkeys(filter(None, writes), reached)
    results = (bits.get(name, 0) for name in body.outputs.values())
    return [[name for place, name in enumerate(names) if each >> place & 1] for each in results]


def gradient_inputs(primitive: Primitive) -> Iterable[int]:
    count = len(primitive.inputs)
    if (operator := registry.find(primitive)) and operator.knows_gradients:
        rules = operator.rules_for(primitive)
        return [place for rule in rules for name in rule.operands for place in operator.places(name, count)]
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
