"""A graph as its file had it. Each node also carries its lowering: what it means, in ONNX's vocabulary."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

from netloupe.engine.arrays import DType, shape_text
from netloupe.engine.errors import EditError, GraphError
from netloupe.engine.model.names import Names
from netloupe.engine.model.traits import gives_sizes

OPSET = 21
"""The ONNX opset in which formats other than ONNX write their lowerings."""
MAX_NODES = 500_000
MAX_RANK = 32
MAX_GRAPH_EDITS = 10_000


def check_node_count(count: int) -> None:
    """Readers call this as soon as they know the count, before they make a node."""
    if count > MAX_NODES:
        raise GraphError(f"the graph has more than {MAX_NODES:,} nodes, which is the limit")


@dataclass(frozen=True)
class ValueType:
    """What is known of a value before a run. A size is a number, a symbol, or None when free and unnamed."""

    dtype: DType | None = None
    shape: tuple[int | str | None, ...] | None = None

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        sizes: Any = self.shape
        for size in sizes or ():
            if not isinstance(size, int):
                return None
        return None if sizes is None else tuple(sizes)

    def admits(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            not isinstance(want, int) or want == size for want, size in zip(self.shape, shape, strict=True)
        )

    def __str__(self) -> str:
        return f"{self.dtype or '?'} {shape_text(self.shape)}"


UNKNOWN = ValueType()


@dataclass(frozen=True, eq=False)
class Primitive:
    """One call of an ONNX operator. An empty name stands for an optional input or output that is left out.

    Attributes are ints, floats, text, arrays, or tuples of those. Type attributes stay ONNX messages.

    A body is an attribute that is a `Graph`. It sees nothing around it: what it needs from there, its own weights
    included, are the primitive's last inputs, and the attribute `captures` has the body's names for those.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    opset: int = OPSET
    domain: str = ""

    @property
    def bodies(self) -> dict[str, "Graph"]:
        if "captures" not in self.attributes:
            return {}
        return {name: each for name, each in self.attributes.items() if isinstance(each, Graph)}

    @property
    def captured(self) -> dict[str, str]:
        """The value behind each name that its bodies capture."""
        names = self.attributes["captures"] if self.bodies else ()
        return dict(zip(names, self.inputs[len(self.inputs) - len(names) :], strict=True))

    @property
    def operands(self) -> tuple[str, ...]:
        """Its inputs, less those that only its bodies capture."""
        return self.inputs[: len(self.inputs) - len(self.captured)]

    def renamed(self, names: Mapping[str, str]) -> "Primitive":
        """With other names for some of its inputs and outputs."""
        inputs, outputs = (tuple(names.get(name, name) for name in each) for each in (self.inputs, self.outputs))
        return replace(self, inputs=inputs, outputs=outputs)


@dataclass(frozen=True, eq=False)
class Node:
    """What the user sees and steps over. `name` is unique in its graph; `op` and `attributes` are the file's own."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    lowering: tuple[Primitive, ...] = ()
    """Computes `outputs`, in order. Values of its own need names that are unique in the graph."""
    problem: str | None = None
    """Why it cannot run, if it cannot. It still shows, and a run stops there."""
    scope: tuple[str, ...] = ()
    """The modules that it lies in, outermost first."""
    packed: Mapping[str, int] = field(default_factory=dict)
    """For each input whose bytes hold several parameters, how many it holds in all."""
    domain: str = ""
    """Of `op`, in a format whose operators have domains."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """What a weight is to it, such as `kernel`, in a format whose names do not tell."""

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """Every value that it takes from the graph, once each."""
        captured = [name for primitive in self.lowering for name in primitive.captured.values()]
        own = {name for primitive in self.lowering for name in primitive.outputs} if captured else ()
        outer = (name for name in captured if name not in own)
        return Names(name for name in dict.fromkeys((*self.inputs, *outer)) if name)

    @cached_property
    def subgraphs(self) -> Mapping[str, "Graph"]:
        """The bodies in its lowering, by their attributes' names."""
        found: dict[str, Graph] = {}
        for name, body in (each for primitive in self.lowering for each in primitive.bodies.items()):
            found[f"{name} {len(found) + 1}" if name in found else name] = body
        return found

    @cached_property
    def inner_values(self) -> tuple[str, ...]:
        """What it computes on the way, such as an attention's weights: those that its lowering names, or else all.

        Constants and sizes are left out. A value that has no name of its own is called `node/Operator`.
        """
        data, found = set(self.reads), dict[str, bool]()
        for each in self.lowering:
            read = each.inputs[: 1 if each.op == "CastLike" else None]
            if not (gives_sizes(each.domain, each.op) or data.isdisjoint(read)):
                data.update(made := list(filter(None, each.outputs)))
                found |= {name: not name.startswith(f"{self.name}/{each.op}") for name in made}
        inner = [name for name in found if name not in self.outputs]
        return tuple(filter(found.get, inner)) or tuple(inner)

    @cached_property
    def only_measures(self) -> bool:
        """Whether all that it does with what it is given is to take its size."""
        readers = [each for each in self.lowering if not set(self.reads).isdisjoint(each.inputs)]
        return bool(readers) and all(gives_sizes(each.domain, each.op) for each in readers)


Trail = tuple[tuple[Node, str], ...]
"""The way to a body: the nodes around it, outermost first, each with the name of its subgraph."""


@dataclass(frozen=True)
class GraphSource:
    """The graph in its format's own terms, from which `io` can build and lower it again."""

    format: str
    document: Callable[[], Any]
    """Gives JSON data. It is only needed on saving, and costly for a large graph."""


@dataclass(frozen=True)
class Original:
    """A weight as it was before the model was converted."""

    name: str
    interleaved: int = 0
    """In each of so many groups of its rows, the converter has dealt the two halves out in turn."""


class GraphEdit(Protocol):
    """A pure change of a graph. It is a dataclass of JSON data, so that it can be stored and replayed."""

    word: ClassVar[str]
    """Stored in projects and journals: it can never change."""
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def applied(self, graph: "Graph") -> "Graph": ...


class Dialect(Protocol):
    """A format's own operators, for edits that are to be saved in its terms."""

    def knows(self, domain: str, op: str) -> bool: ...

    def opset(self, domain: str) -> int:
        """The version of ONNX's operators that new nodes have."""

    def lowered(self, graph: "Graph", node: Node) -> Node:
        """With a lowering for its present operator, inputs and attributes, or else with a `problem`."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes joined by named values. Making one checks it, and puts the nodes in an order in which they can run."""

    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: Mapping[str, str]
    """The name that callers know each output by, and the value that it is."""
    weights: tuple[str, ...] = ()
    """Values that are the model's tensors of the same name, those of its bodies included. One may also be the output of
    a node that only holds it."""
    fixed: frozenset[str] = frozenset()
    """Weights that training leaves alone, such as those of Constant nodes."""
    types: Mapping[str, ValueType] = field(default_factory=dict)
    """What the file declares."""
    strict_shapes: bool = False
    """Whether a result that contradicts `types` is an error. In ONNX they are hints, and often stale."""
    for_inputs: Callable[[Mapping[str, ValueType]], "Graph"] | None = field(default=None, repr=False)
    """Set if the file does not state its inputs' element types and ranks. It lowers the source again for others."""
    optional_inputs: tuple[str, ...] = ()
    """Those that `for_inputs` can add. Until then they have their defaults."""
    declared_inputs: Mapping[str, ValueType] = field(default_factory=dict)
    """What `for_inputs` was given for this graph."""
    source: GraphSource | None = None
    edits: tuple[GraphEdit, ...] = ()
    """What has been done to the source's graph, which is `unedited`."""
    unedited: "Graph | None" = field(default=None, repr=False)
    source_names: Mapping[str, str] = field(default_factory=dict)
    """What the source calls each value and output that has been renamed."""
    dialect: Dialect | None = field(default=None, repr=False)
    originals: Mapping[str, Original] = field(default_factory=dict, repr=False)
    """By weight, where its format's converter follows a rule. A comparison pairs tensors by them."""

    def __post_init__(self) -> None:
        check_node_count(len(self.nodes))
        for name, kind in (
            ("inputs", Names),
            ("outputs", dict),
            ("weights", Names),
            ("fixed", frozenset),
            ("types", dict),
        ):
            object.__setattr__(self, name, kind(getattr(self, name)))
        for name, declared in self.types.items():
            if (rank := len(declared.shape or ())) > MAX_RANK:
                raise GraphError(f"'{name}' has {rank:,} axes, and the limit is {MAX_RANK}")
        if not self._is_in_order():
            self._check_names()
            object.__setattr__(self, "nodes", self._in_running_order())

    @cached_property
    def producers(self) -> Mapping[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def owners(self) -> Mapping[str, Node]:
        """For each value that exists only inside a lowering, its node. A run gives these too."""
        made = ((name, node) for node in self.nodes for each in node.lowering for name in each.outputs)
        return {name: node for name, node in made if name and name not in self.values}

    @cached_property
    def consumers(self) -> Mapping[str, list[Node]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.reads:
                readers[name].append(node)
        return dict(readers)

    @cached_property
    def by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def values(self) -> frozenset[str]:
        return frozenset((*self.inputs, *self.weights, *self.producers))

    @cached_property
    def data(self) -> frozenset[str]:
        """The values that depend on what the inputs hold, and not only on weights and sizes."""
        data = set(self.inputs)
        for node in self.nodes:
            if not data.isdisjoint(node.reads) and not node.only_measures:
                data.update(filter(None, node.outputs))
        return frozenset(data)

    @cached_property
    def bodies(self) -> Mapping["Graph", Trail]:
        """At any depth, each before those inside it."""
        found: dict[Graph, Trail] = {}
        for node in self.nodes:
            for name, body in node.subgraphs.items():
                for each, trail in {body: (), **body.bodies}.items():
                    found.setdefault(each, ((node, name), *trail))
        return found

    @cached_property
    def all_nodes(self) -> Mapping[str, Node]:
        """By name, with those of its bodies."""
        inner = {node.name: node for body in self.bodies for node in body.nodes}
        return {**inner, **self.by_name} if inner else self.by_name

    @cached_property
    def packed(self) -> Mapping[str, int]:
        """That of all its nodes together."""
        return {name: count for node in self.all_nodes.values() for name, count in node.packed.items()}

    def home_of(self, value: str) -> "Graph | None":
        """The graph or body that makes a value or is given it. That of a weight is the first to use it itself."""
        graphs = (self, *self.bodies)
        if value in self.weights:
            readers = ((each, node) for each in graphs for node in each.consumers.get(value, ()))
            users = (each for each, node in readers if value in node.inputs)
            return next((each for each in graphs if value in each.producers), None) or next(users, self)
        return next((each for each in graphs if value in each.values or value in each.owners), None)

    @property
    def fixed_batch(self) -> int | None:
        """The first size that an input declares for its first axis."""
        shapes = (self.types.get(name, UNKNOWN).shape for name in self.inputs)
        return next((shape[0] for shape in shapes if shape and isinstance(shape[0], int)), None)

    def primitive_of(self, value: str) -> Primitive | None:
        """The one that makes a value, which may lie inside a node's lowering."""
        node = self.producers.get(value) or self.owners.get(value)
        return next((each for each in node.lowering if value in each.outputs), None) if node else None

    def readers(self, value: str) -> Iterator[Primitive]:
        """In place of a primitive that only captures it, those of its bodies."""
        for each in (each for node in self.consumers.get(value, ()) for each in node.lowering if value in each.inputs):
            if value in each.operands:
                yield each
            for body in each.bodies.values():
                yield from body.readers(value)

    def upstream(self, values: Iterable[str]) -> set[str]:
        """These values, and all that they are computed from."""
        found = set(values)
        for node in reversed(self.nodes):
            if not found.isdisjoint(node.outputs):
                found.update(node.reads)
        return found

    def with_edits(self, edits: tuple[GraphEdit, ...]) -> "Graph":
        """The source's graph with these edits, in place of its own."""
        if len(edits) > MAX_GRAPH_EDITS:
            raise EditError(f"A graph may have {MAX_GRAPH_EDITS:,} edits. Save it as .onnx, which builds them in.")
        unedited = self.unedited or self
        graph = self if edits[: len(self.edits)] == self.edits else unedited
        for count in range(len(graph.edits) + 1, len(edits) + 1):
            graph = edits[count - 1].applied(graph)
            vars(graph).update(edits=edits[:count], unedited=unedited)  # `replace` would check it all over again.
        return graph

    def resolve(self, name: str) -> str:
        """The value behind a name that may be an output's."""
        return self.outputs.get(name, name)

    def names_from(self, other: "Graph") -> dict[str, str]:
        """This graph's name for each value or output that another edit of the same source calls otherwise."""
        ours, theirs = ({source: name for name, source in each.source_names.items()} for each in (self, other))
        pairs = ((theirs.get(source, source), ours.get(source, source)) for source in {*ours, *theirs})
        return {old: new for old, new in pairs if old != new}

    def _is_in_order(self) -> bool:
        """Whether it holds together as it stands. Most do, and this tells it in one quick pass."""
        known, made = {*self.inputs, *self.weights}, list(self.inputs)
        known.difference_update(self.producers)
        for node in self.nodes:
            if not known.issuperset(node.reads):
                return False
            known.update(node.outputs)
            made += node.outputs
        is_unique = len(made) - made.count("") == len({*made} - {""}) and len(self.by_name) == len(self.nodes)
        return is_unique and all(name in known and name for name in self.outputs.values())

    def _check_names(self) -> None:
        defined, nodes = set(self.inputs), set()
        for node in self.nodes:
            if node.name in nodes:
                raise GraphError(f"two nodes are called '{node.name}'")
            nodes.add(node.name)
            for name in filter(None, node.outputs):
                if name in defined:
                    raise GraphError(f"node '{node.name}' writes '{name}', which is already defined")
                defined.add(name)
        for node in self.nodes:
            for name in node.reads:
                if name not in self.values:
                    raise GraphError(f"node '{node.name}' reads '{name}', which nothing provides")
        for output, name in self.outputs.items():
            if name not in self.values:
                raise GraphError(f"output '{output}' is '{name}', which nothing provides")

    def _in_running_order(self) -> tuple[Node, ...]:
        """The file's order, changed only where a node stands before something that it reads."""
        place = {node.name: index for index, node in enumerate(self.nodes)}
        waiting = [{name for name in node.reads if name in self.producers} for node in self.nodes]
        ready = [index for index, names in enumerate(waiting) if not names]
        ordered = []
        while ready:
            ordered.append(node := self.nodes[heapq.heappop(ready)])
            for name in node.outputs:
                for reader in self.consumers.get(name, ()):
                    waiting[index := place[reader.name]].remove(name)
                    if not waiting[index]:
                        heapq.heappush(ready, index)
        if len(ordered) < len(self.nodes):
            # Walking upstream through stuck nodes must come round to one that is on the cycle, not merely after it.
            index, seen = next(index for index, names in enumerate(waiting) if names), set()
            while index not in seen:
                seen.add(index)
                index = place[self.producers[min(waiting[index])].name]
            raise GraphError(f"the graph has a cycle: node '{self.nodes[index].name}' depends on its own output")
        return tuple(ordered)
