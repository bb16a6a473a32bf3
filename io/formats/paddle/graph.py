"""From a program to a `Graph`. ARM files reuse a few names for all activations, so each write gets one of its own."""

from typing import Any

from netloupe.engine import Graph, Node, ValueType
from netloupe.engine.model.graph import GraphSource, Primitive
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.formats.paddle.kernel import Kernel
from netloupe.io.formats.paddle.operators import RULES, lower_kernel
from netloupe.io.formats.paddle.program import PaddleOp, PaddleProgram
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.names import UniqueNames

SIDE_OUTPUTS = frozenset({"XShape", "Mask", "MeanOut", "VarianceOut", "SavedMean", "SavedVariance", "Mean", "Variance"})


def build_graph(document: Any, source: GraphSource) -> Graph:
    program = PaddleProgram.of_document(document)
    builder = _Builder(program)
    for index, op in enumerate(program.ops):
        builder.add(index, op)
    outputs: dict[str, str] = {}
    output_names = UniqueNames()
    for _, name, value in sorted(builder.fetched):
        outputs[output_names.fresh(name)] = value
    read = {*outputs.values(), *(name for node in builder.nodes for name in node.inputs)}
    inputs, weights = [name for _, name in sorted(builder.fed)], [name for name in program.weights if name in read]
    return Graph(
        tuple(builder.nodes),
        inputs=tuple(inputs),
        outputs=outputs,
        weights=tuple(weights),
        fixed=frozenset(builder.fixed.intersection(weights)),
        types={name: builder.types[name] for name in (*inputs, *weights)},
        source=source,
    )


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


class _Builder:
    def __init__(self, program: PaddleProgram) -> None:
        self.program, self.namesakes = program, _namesakes(program)
        self.names = UniqueNames(self.namesakes)
        self.latest = {name: name for name in program.weights}
        """The value that each variable holds by now."""
        self.types = dict(program.weights)
        self.nodes: list[Node] = []
        self.fed: list[tuple[int, str]] = []
        self.fetched: list[tuple[int, str, str]] = []
        self.fixed: set[str] = set()

    def add(self, index: int, op: PaddleOp) -> None:
        if op.type == "feed":
            column, name = _end(op)
            if name in self.types:
                raise FormatError(f"its graph has two inputs or weights called '{name}'. {FETCH_AGAIN}")
            self.latest[name], self.types[name] = name, self.program.inputs.get(name, ValueType())
            self.fed.append((column, name))
        elif op.type == "fetch":
            column, name = _end(op)
            if name not in self.latest:
                raise FormatError(f"its output '{name}' is never computed. {FETCH_AGAIN}")
            self.fetched.append((column, name, self.latest[name]))
        else:
            self.nodes.append(self._node(index, op))

    def _node(self, index: int, op: PaddleOp) -> Node:
        name, variables = self.names.fresh(f"{op.type}_{index}"), _results(op)
        unwritten = [each for names in op.inputs.values() for each in names if each not in self.latest]
        operands = {
            role: [self.latest[each] for each in names if each in self.latest]
            for role, names in sorted(op.inputs.items(), key=lambda entry: _reading_order(entry[0]))
        }
        outputs = tuple(self._written(variable, index) for variable in variables)
        kernel = Kernel(op, operands, len(outputs), self.types, Lowering(name, self.names))
        lowering: tuple[Primitive, ...] = ()
        problem = None
        try:
            if unwritten and op.type in RULES:
                raise CannotLower(f"it reads {listed(unwritten)}, which nothing before it provides")
            lowering = kernel.emit.finish(lower_kernel(kernel), outputs)
        except CannotLower as error:
            problem = str(error)
        self.types.update(dict.fromkeys(outputs, kernel.result))
        self.fixed.update(kernel.fixed)
        inputs = tuple(value for values in operands.values() for value in values)
        attributes = {key: tuple(value) if isinstance(value, list) else value for key, value in op.attributes.items()}
        return Node(name, op.type, inputs, outputs, attributes, lowering, problem)

    def _written(self, variable: str, index: int) -> str:
        keeps_name = self.namesakes[variable] == index and self.latest.get(variable) != variable
        self.latest[variable] = variable if keeps_name else self.names.fresh(variable)
        return self.latest[variable]


def _reading_order(role: str) -> int:
    """The file sorts roles by the alphabet. People expect the data, then the weight, then the bias."""
    return {"X": 0, "Input": 0, "Y": 1, "Filter": 1, "W": 1, "Scale": 1}.get(role, 2)
