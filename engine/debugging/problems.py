"""What looks wrong with a model and its run. Each finder works from what is known already, and changes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import is_float, limits
from netloupe.engine.control import Control
from netloupe.engine.debugging.breakpoints import LIMITS
from netloupe.engine.model.channels import channel_axis
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.model import Model
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.steps import Key, Phase, Step
from netloupe.engine.summary import Statistics, tensor_statistics

LARGEST_HALF = limits(np.dtype(np.float16))[1]
VANISHING, EXPLODING = LIMITS["vanishing"], 1e5
RECTIFIERS = ("Relu", "Clip", "ThresholdedRelu", "HardSigmoid", "HardSwish")
MOST_NAMED = 6

KINDS = {
    "unrunnable": "Cannot run",
    "missing": "Missing weight",
    "nan": "NaN or Inf",
    "exploding": "Exploding gradient",
    "range": "Beyond float16",
    "vanishing": "Vanishing gradient",
    "dead": "Dead channels",
    "unused": "Unused weight",
}
"""The gravest first."""
ERRORS = ("unrunnable", "missing", "nan")


@dataclass(frozen=True)
class Problem:
    kind: str
    text: str
    key: Key | None = None
    node: str | None = None
    element: tuple[int, ...] | None = None
    """In the middle of the first dead channel."""

    @property
    def subject(self) -> str:
        return self.node or str(self.key)


def find_problems(
    model: Model,
    run: Run | None = None,
    *,
    summaries: Mapping[str, Statistics] | None = None,
    control: Control | None = None,
) -> list[Problem]:
    """Those of the model, and of the steps that `run` has taken. Given `summaries`, no tensor is read for its own."""
    control = control or Control()
    if summaries is None:
        summaries = {}
        for done, (name, tensor) in enumerate(model.tensors.items()):
            control.report(done, len(model.tensors), name)
            summaries[name] = tensor_statistics(tensor)
    found = [*_in_weights(model, summaries), *(_in_graph(model, model.graph) if model.graph else ())]
    found += _in_run(run, control) if run else ()
    return sorted(found, key=lambda problem: list(KINDS).index(problem.kind))


def obstacle(node: Node) -> str | None:
    """Why a node cannot run, as far as that is known without trying."""
    from netloupe.engine.operators import registry
    from netloupe.engine.operators.protos import schema_of

    unknown = (each for each in node.lowering if not registry.find(each) and schema_of(each) is None)
    return node.problem or next((str(registry.Unknown(each)) for each in unknown), None)


def _in_weights(model: Model, summaries: Mapping[str, Statistics]) -> Iterator[Problem]:
    for name, summary in summaries.items():
        if name in model.tensors and is_float(model.tensors[name].dtype):
            if summary.finite < summary.count:
                yield Problem("nan", f"The weight holds {_faults(summary)}", Key(name))
            elif summary.magnitude > LARGEST_HALF:
                yield Problem("range", f"The weight reaches {summary.magnitude:.4g}", Key(name))


def _in_graph(model: Model, graph: Graph) -> Iterator[Problem]:
    needed = set(graph.outputs.values())
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads)
    for node in graph.nodes:
        if reason := obstacle(node):
            yield Problem("unrunnable", reason[0].upper() + reason[1:].rstrip("."), node=node.name)
    for name in model.missing_weights:
        yield Problem("missing", "No file has given it", Key(name))
    for name in model.tensors:
        if name not in needed and name not in graph.fixed:
            why = "No output depends on it" if name in graph.consumers else "No node reads it"
            yield Problem("unused", why, Key(name))


def _in_run(run: Run, control: Control) -> Iterator[Problem]:
    """What a step only hands on is left out: the place where it begins is listed."""
    steps, records, weights = run.steps, run.records, run.model.tensors
    known = {key: summary for record in records.values() for key, summary in record.statistics.items()}
    for number, record in sorted(records.items()):
        control.check()
        step = steps[number]
        given = [known[key] for key in step.reads if key in known]
        arriving = [known[key] for key in step.reads if key in known and key.kind == "gradient"]
        node = step.name if step.node else None
        for key, summary in record.statistics.items():
            if key.kind == "value" and key.name in weights:
                continue
            if summary.finite < summary.count:
                if all(each.finite == each.count for each in given):
                    yield Problem(
                        "nan",
                        f"{_faults(summary)} first show in its {'output' if key.kind == 'value' else key.kind}",
                        key,
                        node,
                    )
            elif key.kind == "value":
                if summary.magnitude > LARGEST_HALF and not any(each.magnitude > LARGEST_HALF for each in given):
                    if is_float(run.read(key, control).dtype):
                        yield Problem("range", f"Its output reaches {summary.magnitude:.4g}", key, node)
                elif summary.zeros and _rectifies(step):
                    yield from _dead_channels(run, key, step, control)
            elif key.kind == "gradient" and key.name not in graph_of(run.model).fixed:
                if summary.norm > EXPLODING and not any(each.norm > EXPLODING for each in arriving):
                    yield Problem("exploding", f"The norm of {key} is {summary.norm:.3g}", key, node)
                elif summary.norm < VANISHING and not any(each.norm < VANISHING for each in arriving):
                    yield Problem("vanishing", f"The norm of {key} is {summary.norm:.3g}", key, node)


def _rectifies(step: Step) -> bool:
    """Or computes channels, which a filter of zeros leaves dead too."""
    ops = {each.op for each in step.node.lowering} if step.node and step.phase is Phase.FORWARD else set()
    return not ops.isdisjoint((*RECTIFIERS, "Conv", "ConvTranspose"))


def _dead_channels(run: Run, key: Key, step: Step, control: Control) -> Iterator[Problem]:
    array = run.read(key, control)
    if array.ndim < 3:
        return
    axis = channel_axis(graph_of(run.model), key.name, array.ndim)
    # Of a single cell for each channel, half are zero after a ReLU in any healthy network.
    if array.size < 16 * array.shape[axis]:
        return
    dead = np.flatnonzero(~(array != 0).any(tuple(each for each in range(array.ndim) if each != axis))).tolist()
    if dead:
        named = ", ".join(map(str, dead[:MOST_NAMED])) + ", …" * (len(dead) > MOST_NAMED)
        text = f"{len(dead)} of {array.shape[axis]} are all zero for this input: {named}"
        middle = tuple(dead[0] if each == axis else size // 2 for each, size in enumerate(array.shape))
        yield Problem("dead", text, key, step.name, middle)


def _faults(summary: Statistics) -> str:
    counts = {"NaN": summary.nans, "Inf": summary.infinities}
    return " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
