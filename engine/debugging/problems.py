"""What looks wrong with a model and its run. Each finder works from what is known already, and changes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine.arrays import is_float
from netloupe.engine.cancellation import Control
from netloupe.engine.debugging.breakpoints import LIMITS
from netloupe.engine.debugging.drift import FAR, drift
from netloupe.engine.debugging.masks import LARGEST_HALF, Masks, is_huge
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.model import Model
from netloupe.engine.model.records import Record
from netloupe.engine.model.statistics import Statistics, tensor_statistics
from netloupe.engine.operators.obstacles import obstacles
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.steps import Step
from netloupe.engine.viewing.channels import channel_axis

VANISHING, EXPLODING = LIMITS["vanishing"], 1e5
MOST_NAMED = 6

KINDS = {
    "unrunnable": "Cannot run",
    "missing": "Missing weight",
    "nan": "NaN or Inf",
    "drift": "Not normalised",
    "silent": "Dead layer",
    "exploding": "Exploding gradient",
    "range": "Beyond float16",
    "vanishing": "Vanishing gradient",
    "unused": "Unused weight",
    "dead": "Dead channels",
}
"""The gravest first."""
ERRORS = ("unrunnable", "missing", "nan")
NOTES = ("dead",)
"""Healthy networks have these too."""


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
    """What the Problems panel lists, for a model and the steps that `run` has taken."""
    control = control or Control()
    if summaries is None:
        summaries = {}
        for done, (name, tensor) in enumerate(model.tensors.items()):
            control.report(done, len(model.tensors), name)
            summaries[name] = tensor_statistics(tensor)
    masks = Masks(model.graph or Graph((), (), {}), model.tensors, summaries)
    found = [*_in_weights(model, summaries, masks), *(_in_graph(model, model.graph) if model.graph else ())]
    if run:
        found += [*_in_run(run, masks, control), *_drifting(run, control), *_dead(run, control)]
    return sorted(found, key=lambda problem: list(KINDS).index(problem.kind))


def _in_weights(model: Model, summaries: Mapping[str, Statistics], masks: Masks) -> Iterator[Problem]:
    for name, summary in summaries.items():
        if name in model.tensors and is_float(model.tensors[name].dtype) and name not in masks.constants:
            if summary.has_faults:
                yield Problem("nan", f"The weight holds {_faults(summary)}", Key(name))
            elif summary.magnitude > LARGEST_HALF:
                yield Problem("range", f"The weight reaches {summary.magnitude:.4g}", Key(name))


def _in_graph(model: Model, graph: Graph) -> Iterator[Problem]:
    needed = graph.upstream(graph.outputs.values())
    for node, reason in obstacles(graph):
        yield Problem("unrunnable", reason[0].upper() + reason[1:].rstrip("."), node=node.name)
    for name in model.missing_weights:
        yield Problem("missing", "No file has given it", Key(name))
    for name in model.tensors:
        if name not in needed and name not in graph.fixed:
            why = "No output depends on it" if name in graph.consumers else "No node reads it"
            yield Problem("unused", why, Key(name))


def _in_run(run: Run, masks: Masks, control: Control) -> Iterator[Problem]:
    """What a step only hands on is left out: the place where it begins is listed."""
    steps, records, weights, fixed = run.steps, run.records, run.model.tensors, graph_of(run.model).fixed
    known = {key: summary for record in records.values() for key, summary in record.statistics.items()}
    for number, record in sorted(records.items()):
        control.check()
        step = steps[number]
        reads = [key for key in step.reads if key in known and not (key.kind == "value" and key.name in masks.values)]
        given, arriving = [known[key] for key in reads], [known[key] for key in reads if key.kind == "gradient"]
        # A sequence has no figures of its own. If a fault showed where it was made, that is listed already.
        if faulty := next((each for each in (*given, *record.statistics.values()) if each.has_faults), None):
            known |= {key: faulty for key in step.results if key not in known}
        node = step.name if step.node else None
        scales_a_mask = step.node and not masks.constants.isdisjoint(step.node.reads)
        for key, summary in record.statistics.items():
            if key.kind == "value":
                if key.name in weights or key not in record.floats:
                    continue
                may_be_masked = is_huge(summary) and masks.may_carry(key.name)
                if may_be_masked and masks.admit(key.name, run.read(key, control), given):
                    continue
            if summary.has_faults:
                if not any(each.has_faults for each in given) and not (scales_a_mask and key.kind != "value"):
                    where = "output" if key.kind == "value" else key.kind
                    yield Problem("nan", f"{_faults(summary)} first show in its {where}", key, node)
            elif key.kind == "value":
                if summary.magnitude > LARGEST_HALF and not any(each.magnitude > LARGEST_HALF for each in given):
                    yield Problem("range", f"Its output reaches {summary.magnitude:.4g}", key, node)
            elif key.kind == "gradient" and key.name not in fixed and not scales_a_mask:
                if summary.norm > EXPLODING and not any(each.norm > EXPLODING for each in arriving):
                    yield Problem("exploding", f"The norm of {key} is {summary.norm:.3g}", key, node)
                elif summary.norm < VANISHING and not any(each.norm < VANISHING for each in arriving):
                    if key.name in weights and _is_bias(step, key.name):
                        continue
                    yield Problem("vanishing", f"The norm of {key} is {summary.norm:.3g}", key, node)


def _is_bias(step: Step, weight: str) -> bool:
    """Its gradient is a sum, which cancels by nature before a normalisation, and for an attention's keys."""
    lowering = step.node.lowering if step.node else ()
    return any(weight in each.inputs[0 if traits_of(each).adds else 2 :] for each in lowering)


def _forward(run: Run, control: Control) -> Iterator[tuple[Step, Node, Record]]:
    steps = run.steps
    for number, record in sorted(run.records.items()):
        control.check()
        if (step := steps[number]).phase is Phase.FORWARD and step.node:
            yield step, step.node, record


def _drifting(run: Run, control: Control) -> Iterator[Problem]:
    """Only the first batch norm that is given values unlike those of its training: the later ones follow from it."""
    advice = "Normalise the input as it was in training"
    for step, node, record in _forward(run, control):
        for each in (call.primitive for call in step.calls if call.primitive):
            if each.op == "BatchNormalization" and not each.attributes.get("training_mode") and not record.has_faults:
                if (distance := drift(run, each, control)) > FAR:
                    text = f"Values lie {distance:,.0f} deviations from this batch norm's stored statistics. {advice}"
                    yield Problem("drift", text, Key(node.inputs[0]), node.name)
                    return
                advice = "Check the weights before it, and how the input is normalised"


def _dead(run: Run, control: Control) -> Iterator[Problem]:
    """The first layer that passes nothing on, and one note for all that have some dead channels."""
    layers = [
        layer
        for step, node, record in _forward(run, control)
        if any(call.traits.rectifies or call.traits.convolves for call in step.calls)
        for key, summary in record.statistics.items()
        if summary.zeros and key.name in graph_of(run.model).data
        if (layer := _dead_channels(run, key, node, control))
    ]
    if silent := next((problem for share, problem in layers if share == 1), None):
        yield replace(silent, kind="silent", text="Its whole output is zero for this input")
    if partly := [layer for layer in layers if layer[0] < 1]:
        worst = max(partly, key=lambda layer: layer[0])[1]
        several = f"Some in {len(partly):,} layers, as is usual. Most here: " if len(partly) > 1 else ""
        yield replace(worst, text=several + worst.text)


def _dead_channels(run: Run, key: Key, node: Node, control: Control) -> tuple[float, Problem] | None:
    """With their share of the layer's channels."""
    array = run.read(key, control)
    if array.ndim < 3:
        return None
    axis = channel_axis(graph_of(run.model), key.name, array.ndim)
    # Of a single cell for each channel, half are zero after a ReLU in any healthy network.
    if array.size < 16 * array.shape[axis]:
        return None
    dead = np.flatnonzero(~(array != 0).any(tuple(each for each in range(array.ndim) if each != axis))).tolist()
    if not dead:
        return None
    named = ", ".join(map(str, dead[:MOST_NAMED])) + ", …" * (len(dead) > MOST_NAMED)
    text = f"{len(dead)} of {array.shape[axis]} are all zero for this input: {named}"
    middle = tuple(dead[0] if each == axis else size // 2 for each, size in enumerate(array.shape))
    return len(dead) / array.shape[axis], Problem("dead", text, key, node.name, middle)


def _faults(summary: Statistics) -> str:
    counts = {"NaN": summary.nans, "Inf": summary.infinities}
    return " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
