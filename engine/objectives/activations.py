"""Whether an output's classes compete (softmax) or may overlap (sigmoid). Views and losses ask here, and so agree."""

from collections.abc import Callable, Mapping

import numpy as np

from netloupe.engine.errors import InputError
from netloupe.engine.model.graph import Graph, Primitive
from netloupe.engine.model.model import Model
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.probabilities import ACTIVATIONS, check_activation
from netloupe.engine.wording import suggestion

SETTLED = "activations"
"""The topic of those that the user chose, or that a training used."""
INFERRED = "inferred activations"
"""That of what the last target showed, which still holds for a case that has none."""


def final_activation(graph: Graph, value: str) -> str | None:
    """The one that the model applies itself, so that the value holds probabilities."""
    last = graph.primitive_of(graph.resolve(value))
    while last and (traits_of(last).passthrough or _only_rounds(graph, last)):
        last = graph.primitive_of(last.inputs[0])
    return traits_of(last).activation if last else None


def _only_rounds(graph: Graph, primitive: Primitive) -> bool:
    """Quantising and back, with the factor near 1 by which a format may settle its ties."""
    if primitive.op == "Mul":
        factor = graph.primitive_of(primitive.inputs[1])
        value = factor.attributes.get("value") if factor and factor.op == "Constant" else None
        return isinstance(value, np.ndarray) and value.size == 1 and abs(value.item() - 1) < 1e-6
    return primitive.op in ("QuantizeLinear", "DequantizeLinear") or (primitive.op, len(primitive.inputs)) == ("Sum", 1)


def activation_of(model: Model, output: str, loss: str | None, of_target: Callable[[], str | None]) -> str | None:
    """None if nothing tells. The target is only asked last, since that may mean reading a data set."""
    final = final_activation(model.graph, output) if model.graph else None
    if loss == "binary_cross_entropy" and not final:
        return "sigmoid"
    return remembered(model).get(output) or final or of_target() or remembered(model, INFERRED).get(output)


def remembered(model: Model, topic: str = SETTLED) -> dict[str, str]:
    """By output."""
    stored = model.settings.get(topic)
    return {name: each for name, each in stored.items() if each in ACTIVATIONS} if isinstance(stored, dict) else {}


def remember(model: Model, activations: Mapping[str, str | None], topic: str = SETTLED) -> None:
    """None forgets an output's."""
    before = remembered(model, topic)
    if (after := {name: each for name, each in {**before, **activations}.items() if each}) != before:
        model.remember(topic, after)


def by_output(graph: Graph, chosen: str | Mapping[str, str] | None) -> dict[str, str]:
    """A lone activation, or that of the empty name, is for all outputs."""
    named = {"": chosen} if isinstance(chosen, str) else dict(chosen or {})
    for name, each in named.items():
        check_activation(each)
        if name and name not in graph.outputs and name not in graph.producers:
            raise InputError(f"The model has no output '{name:.200}'.{suggestion(name[:200], graph.outputs)}")
    return dict.fromkeys(graph.outputs, named.pop("")) | named if "" in named else named
