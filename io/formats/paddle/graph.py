"""From a program to a `Graph`. ARM files reuse a few names for all activations, so each write gets one of its own."""

from collections.abc import Mapping

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import UNKNOWN, GraphSource
from netloupe.engine.model.names import UniqueNames
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.paddle.operators import RULES, lower_node
from netloupe.io.formats.paddle.program import PaddleOp, PaddleProgram
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import NodeBuilder

SIDE_OUTPUTS = frozenset({"XShape", "Mask", "MeanOut", "VarianceOut", "SavedMean", "SavedVariance", "Mean", "Variance"})


def build_graph(source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
    program = PaddleProgram.of_document(source.document())
    namesakes, types = _namesakes(program), dict(program.weights)
    names = UniqueNames(namesakes)
    builder, nodes, fed, fetched = NodeBuilder(lower_node, names), [], [], []
    latest = {name: name for name in types}  # The value that each variable holds by now.
    for name, type in types.items():
        builder.declare(name, type)
    for index, op in enumerate(program.ops):
        if op.type == "feed":
            column, name = _end(op)
            if name in builder.types:
                raise FormatError(f"its graph has two inputs or weights called '{name}'. {FETCH_AGAIN}")
            latest[name], types[name] = name, program.inputs.get(name, UNKNOWN)
            builder.declare(name, types[name])
            fed.append((column, name))
        elif op.type == "fetch":
            column, name = _end(op)
            if name not in latest:
                raise FormatError(f"its output '{name}' is never computed. {FETCH_AGAIN}")
            fetched.append((column, name, latest[name]))
        else:
            name, written = names.fresh(f"{op.type}_{index}"), []
            unwritten = [each for variables in op.inputs.values() for each in variables if each not in latest]
            order = sorted(op.inputs, key=_reading_order)
            roles = {role: [latest[each] for each in op.inputs[role] if each in latest] for role in order}
            for variable in _results(op):
                keeps_name = namesakes[variable] == index and latest.get(variable) != variable
                latest[variable] = variable if keeps_name else names.fresh(variable)
                written.append(latest[variable])
            if op.type == "max_pool2d_with_index":
                # Its indices are not computed, so their variable must not pass for an earlier value of that name.
                for variable in op.outputs.get("Mask", ()):
                    latest.pop(variable, None)
            node = NodeContext(name, op.type, (), tuple(written), op.attributes, roles, record=unwritten)
            nodes.append(builder.node(node))
    output_names = UniqueNames()
    outputs = {output_names.fresh(name): value for _, name, value in sorted(fetched)}
    read = {*outputs.values(), *(name for node in nodes for name in node.inputs)}
    inputs, weights = tuple(name for _, name in sorted(fed)), tuple(name for name in program.weights if name in read)
    fixed, types = frozenset(builder.fixed.intersection(weights)), {name: types[name] for name in (*inputs, *weights)}
    return Graph(tuple(nodes), inputs, outputs, weights, fixed, types, source=source)


def _results(op: PaddleOp) -> list[str]:
    ignored = SIDE_OUTPUTS if op.type in RULES else ()
    return [name for role, names in op.outputs.items() if role not in ignored for name in names]


def _end(op: PaddleOp) -> tuple[int, str]:
    """The place of a feed among the inputs or of a fetch among the outputs, and its variable."""
    match op.attributes.get("col", 0), op.outputs.get("Out") if op.type == "feed" else op.inputs.get("X"):
        case int(column), [str(name)]:
            return column, name
    raise FormatError(f"a {op.type} of its graph is malformed. {FETCH_AGAIN}")


def _namesakes(program: PaddleProgram) -> dict[str, int]:
    """For each variable, the operator whose result keeps its name: the one that is fetched, or else the first."""
    keepers: dict[str, int] = {}
    latest: dict[str, int] = {}
    for index, op in enumerate(program.ops):
        if op.type == "fetch" and (name := _end(op)[1]) in latest:
            keepers[name] = latest[name]
        for name in _results(op):
            keepers.setdefault(name, index)
            latest[name] = index
    given = {*program.weights, *(_end(op)[1] for op in program.ops if op.type == "feed")}
    return keepers | dict.fromkeys(given, -1)


def _reading_order(role: str) -> int:
    """The file sorts roles by the alphabet. People expect the data, then the weight, then the bias."""
    return {"X": 0, "Input": 0, "Y": 1, "Filter": 1, "W": 1, "Scale": 1}.get(role, 2)
