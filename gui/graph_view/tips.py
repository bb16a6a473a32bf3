"""What the graph's tooltips say. No Qt."""

from collections import Counter
from collections.abc import Iterable

from netloupe.engine import Node
from netloupe.engine.model.repeats import Stack
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.wording import counted
from netloupe.gui.graph_layout.display import Display
from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.graph_layout.scene import Hit
from netloupe.gui.widgets.wording import attribute_text, joined, time_text

MOST_LINES = 8


def tip_of(hit: Hit, display: Display, marks: Marks) -> str:
    def typed(name: str) -> str:
        return joined(name, str(marks.types.get(name, "")))

    if value := hit.value or (hit.box and hit.box.value):
        return typed(value)
    if hit.group:
        operators = ", ".join(f"{count} {op}" for op, count in operator_counts(hit.group.nodes)[:MOST_LINES])
        lines = [joined(hit.group.name, counted(len(hit.group.nodes), "node")), operators]
        if place := display.identical.get(hit.group):
            lines.append("Block {:,} of {:,} with the same operators, wiring and shapes of weights".format(*place))
        if (chart := marks.chart) and hit.group in chart.figures:
            lines.append(f"{chart.colouring.title}: {chart.colouring.text(chart.figures[hit.group])}")
        verb = "unfold its first block" if isinstance(hit.group, Stack) else "unfold" if hit.box else "fold"
        lines.append(f"Double-click to {verb}")
    elif hit.box and (node := hit.box.node):
        lines = [joined(node.op, node.name), obstacle(node) or ""]
        lines += [f"{name} = {attribute_text(each)}" for name, each in list(node.attributes.items())[:MOST_LINES]]
        lines += [f"→ {typed(name)}" for name in node.outputs[:MOST_LINES] if name]
    else:
        return ""
    if (
        hit.box
        and hit.group is hit.box.group
        and (cost := marks.costs.get(display.box_of_node[hit.box.nodes[-1].name]))
    ):
        times = (("forward", cost.forward), ("backward", cost.backward))
        lines.insert(1, joined(*(f"{phase} {time_text(seconds)}" for phase, seconds in times if seconds), cost.method))
    return "\n".join(filter(None, lines))


def operator_counts(nodes: Iterable[Node]) -> list[tuple[str, int]]:
    return Counter(node.op for node in nodes).most_common()
