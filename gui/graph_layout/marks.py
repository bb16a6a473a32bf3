"""The marks that a run, the selection and a search put on a scene. No Qt."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from netloupe.engine import Graph, Model, Phase, ValueType
from netloupe.engine.model.graph_edits import changes
from netloupe.engine.model.outline import Group
from netloupe.engine.model.records import Record
from netloupe.engine.running.steps import Step
from netloupe.engine.surgery.differences import graph_changes
from netloupe.gui.graph_layout.charts import Chart
from netloupe.gui.graph_layout.colourings import Heat
from netloupe.gui.graph_layout.display import Display


@dataclass(slots=True)
class BoxCost:
    """What the steps of one box took and gave."""

    forward: float = 0.0
    backward: float = 0.0
    method: str = ""
    non_finite: bool = False


@dataclass(frozen=True)
class Marks:
    types: Mapping[str, ValueType] = field(default_factory=dict)
    edited: Collection[str] = ()
    changed: Mapping[int, str] = field(default_factory=dict)
    """By box, a word for what has been done to it since the last save."""
    missing: Collection[str] = ()
    altered: Mapping[int, str] = field(default_factory=dict)
    """By box, a word for what the run does otherwise there."""
    breakpoints: Mapping[int, bool] = field(default_factory=dict)
    """By box, whether it is enabled."""
    costs: Mapping[int, BoxCost] = field(default_factory=dict)
    slowest: float = 0.0
    non_finite: frozenset[int] = frozenset()
    heat: Heat | None = None
    matches: Mapping[int, int] = field(default_factory=dict)
    """How many of the nodes that were found each box holds."""
    traced: Collection[int] | None = None
    """If given, all other boxes are dimmed."""
    selected_box: int | None = None
    also_selected: Collection[int] = ()
    selected_group: Group | None = None
    selected_value: str | None = None
    next_box: int | None = None
    next_row: str | None = None
    next_label: str = ""
    chart: Chart | None = None
    """This and the rest are of the blocks in stacks."""
    selected_block: Group | None = None
    next_block: Group | None = None
    block_breakpoints: Mapping[Group, bool] = field(default_factory=dict)


def known_types(model: Model, inferred: Mapping[str, ValueType]) -> dict[str, ValueType]:
    stored = {name: ValueType(tensor.dtype, tensor.shape) for name, tensor in model.tensors.items()}
    return {**(model.graph.types if model.graph else {}), **inferred, **stored}


def changes_by_box(saved: Graph, graph: Graph, display: Display) -> dict[int, str]:
    """What was removed shows in what read it."""
    if changes(saved.edits) == changes(graph.edits):
        return {}
    words = defaultdict[int, list[str]](list)
    for each in graph_changes(saved, graph):
        boxes = {"node": display.box_of_node, "input": display.box_of_input, "output": display.box_of_output}
        name = graph.outputs.get(each.name, "") if each.subject == "output" else each.name
        if name in boxes[each.subject]:
            words[boxes[each.subject][name]].append(each.how)
    return {box: f"{len(each)} edited" if display.boxes[box].group else each[0] for box, each in words.items()}


def costs_of(
    taken: Iterable[tuple[str, Step, Record]], display: Display, helpers: Collection[str]
) -> dict[int, BoxCost]:
    """From the steps taken, each with the name of its node. Helpers count in a folded group, once that has begun."""
    costs, begun = dict[int, BoxCost](), set[int]()
    for name, step, record in taken:
        box = display.boxes[number := display.box_of_node[name]]
        own = box.node is not None and box.node.name == name
        if not (own or box.group):
            continue
        if own or name not in helpers:
            begun.add(number)
        cost = costs.get(number) or costs.setdefault(number, BoxCost())
        if step.phase is Phase.FORWARD:
            cost.forward += record.seconds
            cost.method = record.method if own else ""
        else:
            cost.backward += record.seconds
        cost.non_finite |= record.has_faults
    return {number: costs[number] for number in begun}
