"""A run's steps as a graph. As in ccv, minimizing extends the model: gradient nodes, then an update for each weight."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.running.run import Run


@dataclass(frozen=True)
class ExtendedGraph:
    graph: Graph
    """For looking at. The model's own nodes and values keep their names."""
    keys: Mapping[str, Key]
    """What to `read` for each of its values."""
    steps: Mapping[str, int]
    """For each of its nodes, the number of the step."""


def extended_graph(run: Run) -> ExtendedGraph:
    """The run's planned steps as one graph, with the loss, backward and update nodes."""
    forward, steps, minimizer = run.graph, run.steps, run.minimizer
    keys, nodes = {name: Key(name) for name in forward.values}, dict[str, Node]()
    names = {key: name for name, key in keys.items()}
    value_names, node_names = UniqueNames(keys), UniqueNames(forward.by_name)

    def named(found: Iterable[Key]) -> tuple[str, ...]:
        # What a lowering keeps to itself is not shown.
        shown = [key for key in found if key.name in forward.values or not key.name]
        for key in shown:
            if key not in names:
                names[key] = value_names.fresh(str(key))
                keys[names[key]] = key
        return tuple(names[key] for key in shown)

    for step in steps:
        if step.node and step.phase is Phase.FORWARD:
            nodes[step.name] = step.node
            continue
        name = node_names.fresh({Phase.BACKWARD: "∂ ", Phase.UPDATE: "update "}.get(step.phase, "") + step.name)
        added = Node(name, step.op, named(step.reads), named(step.results))
        if step.node:
            added = replace(added, op=f"∂ {step.op}", attributes=step.node.attributes, scope=step.node.scope)
        elif minimizer and step.phase is Phase.UPDATE:
            added = replace(
                added, attributes={key: each for key, each in minimizer.describe().items() if key != "name"}
            )
        nodes[name] = added

    made = {name for node in nodes.values() for name in node.outputs}
    given = [name for name in keys if name not in made and name not in forward.values]
    targets = [name for name in given if keys[name].kind == "target"]
    stored = [name for name in given if keys[name].kind != "target"]
    graph = Graph(
        tuple(nodes.values()),
        (*forward.inputs, *targets),
        forward.outputs,
        (*forward.weights, *stored),
        types=forward.types,
    )
    return ExtendedGraph(graph, keys, {name: number for number, name in enumerate(nodes)})
