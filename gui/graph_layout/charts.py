"""One figure for each block of a stack: the one that the graph is coloured by, or else its output's range. No Qt."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from netloupe.engine.model.outline import Group
from netloupe.gui.graph_layout.colourings import BY_RANGE, Evidence, NodeColouring, heat_of
from netloupe.gui.graph_layout.display import Display

OUTPUT_RANGE = replace(BY_RANGE, title="Output range")


@dataclass(frozen=True)
class Chart:
    colouring: NodeColouring
    figures: Mapping[Group, float]
    non_finite: Collection[Group] = ()


def chart_of(colouring: NodeColouring | None, evidence: Evidence, display: Display) -> Chart | None:
    if not (blocks := [block for box in display.boxes if box.group for block in box.blocks]):
        return None
    counted = (block.nodes if colouring else block.nodes[-1:] for block in blocks)
    places = {node.name: number for number, nodes in enumerate(counted) for node in nodes}
    heat = heat_of(colouring or OUTPUT_RANGE, evidence, places)
    spoiled = (display.block_of_node.get(name) for name, _, record in evidence.taken if record.has_faults)
    figures = {blocks[number]: figure for number, figure in heat.numbers.items()}
    return Chart(heat.colouring, figures, set(filter(None, spoiled)))
