"""What a debugger takes along when the graph is edited: its what-ifs, and its place among the steps."""

from dataclasses import replace

from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import Phase
from netloupe.engine.running.alterations import Alterations, Precision
from netloupe.engine.running.run import Run


def carried_alterations(old: Alterations, before: Graph, graph: Graph) -> Alterations:
    """Those whose nodes and values are still there."""
    names, precision = graph.names_from(before), old.precision
    overrides = (replace(each, value=names.get(each.value, each.value)) for each in old.overrides)
    nodes = {name: each for name, each in precision.nodes.items() if name in graph.all_nodes}
    return Alterations(
        Precision(precision.default, nodes), tuple(each for each in overrides if graph.home_of(each.value))
    )


def same_place(old: Run, new: Run) -> int:
    """The cursor after the steps that were taken, and before the next one. An update is never taken again."""
    cursor = min(old.cursor, old.end_of(Phase.BACKWARD))
    if not cursor:
        return 0
    if cursor == old.end_of(phase := old.steps[cursor - 1].phase):
        return new.end_of(phase)
    numbers = {step.name: number for number, step in enumerate(new.steps) if step.phase is phase}
    ahead = (numbers[step.name] for step in old.steps[cursor : old.end_of(phase)] if step.name in numbers)
    return next(ahead, new.end_of(phase))
