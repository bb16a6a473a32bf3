"""Where a run's time, arithmetic and memory go."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netloupe.engine.model.keys import Phase
from netloupe.engine.running.costs import Cost
from netloupe.engine.running.run import Run


@dataclass(frozen=True)
class ProfileRow:
    """Of one node, or of all the nodes of one operator."""

    name: str
    op: str
    nodes: int
    forward: float
    backward: float
    """Seconds."""
    flops: int | None
    """Of the forward pass, counted as a direct computation would need them."""
    nbytes: int
    """Of the outputs."""
    kernels: tuple[str, ...]

    @property
    def flops_a_second(self) -> float | None:
        return self.flops / self.forward if self.flops and self.forward else None


def profile(run: Run, costs: Mapping[str, Cost]) -> list[ProfileRow]:
    """The time and cost of each node that has run. `costs` is what `node_costs` gives."""
    steps, records = run.steps, sorted(run.records.items())
    backward = {steps[number].name: each.seconds for number, each in records if steps[number].phase is Phase.BACKWARD}
    return [
        ProfileRow(
            step.name,
            step.op,
            1,
            record.seconds,
            backward.get(step.name, 0.0),
            costs[step.name].flops if step.name in costs else None,
            record.nbytes,
            (record.method,) if record.method else (),
        )
        for number, record in records
        if (step := steps[number]).phase is Phase.FORWARD
    ]


def by_operator(nodes: Iterable[ProfileRow]) -> list[ProfileRow]:
    groups = defaultdict(list)
    for each in nodes:
        groups[each.op].append(each)
    return [
        ProfileRow(
            op,
            op,
            len(group),
            sum(each.forward for each in group),
            sum(each.backward for each in group),
            None if any(each.flops is None for each in group) else sum(each.flops or 0 for each in group),
            sum(each.nbytes for each in group),
            tuple(dict.fromkeys(kernel for each in group for kernel in each.kernels)),
        )
        for op, group in groups.items()
    ]
