"""An operator is a function: its positional parameters are the inputs, its keywords the attributes.

    @operator("Elu")
    def elu(x: Array, *, alpha: float = 1.0) -> Array: ...

    @elu.gradient("x")
    def _(upstream: Array, x: Array, output: Array, alpha: float) -> Array: ...

A rule asks by name for what it needs: any input or attribute, `output`, or `**attributes` for all of those. Only
that is kept for the backward pass. It may return the output's shape; broadcasting is undone for it. An input without
a rule has no gradient by nature.

Three keywords are not attributes. `outputs` is the number of outputs wanted, `epilogue` is what has been fused on,
and a rule whose first parameter is `upstreams` gets one gradient for each output, None where none arrives.
"""

import importlib
import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from netloupe.engine.model.graph import Primitive

Function = TypeVar("Function", bound=Callable[..., Any])

OWN_DOMAIN = "netloupe"
MODULES = (
    "activations",
    "arithmetic",
    "convolution",
    "indexing",
    "linear",
    "normalization",
    "pooling",
    "quantization",
    "reductions",
    "resizing",
    "shaping",
)


class Unsupported(Exception):
    """Raised by a forward function or a rule for a rare variant that it leaves to onnx.reference."""


class Unknown(Exception):
    """An operator that nothing can run."""

    def __init__(self, primitive: Primitive, *, inside: bool = False) -> None:
        name = f"{primitive.domain}.{primitive.op}" if primitive.domain else primitive.op
        what = "an operator in its subgraph" if inside else f"the operator {name} (opset {primitive.opset})"
        super().__init__(f"{what} is not one that Netloupe can run")


@dataclass(frozen=True)
class Rule:
    """Gives the gradients of `operands`: one array, or a tuple if there are several or they are variadic."""

    operands: tuple[str, ...]
    function: Callable[..., Any]

    @cached_property
    def parameters(self) -> list[str]:
        """What it asks for. Those that it has a value for already are not among them."""
        return [
            name for name, each in inspect.signature(self.function).parameters.items() if each.default is each.empty
        ]


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    since: int
    forward: Callable[..., Any]
    computes: bool
    """False for one that only moves data. One that computes does so in float32 when given narrower floats."""
    rules: list[Rule] = field(default_factory=list)

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        return self.forward(*inputs, **attributes)

    def gradient(self, *operands: str) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.rules.append(Rule(operands, function))
            return function

        return register

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.forward).parameters)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        given = (
            each for each in self.parameters.values() if each.default is not each.empty and each.name != "epilogue"
        )
        return {each.name: each.default for each in given}

    def places(self, name: str, count: int) -> range:
        """Which of `count` inputs a parameter stands for: one, several if it is variadic, or none."""
        parameter = self.parameters.get(name)
        if parameter is None or parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            return range(0)
        first = list(self.parameters).index(name)
        return range(first, count if parameter.kind is parameter.VAR_POSITIONAL else min(first + 1, count))

    def is_variadic(self, name: str) -> bool:
        return name in self.parameters and self.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL


_operators: dict[str, list[Operator]] = defaultdict(list)
_own: dict[str, Operator] = {}


def operator(name: str, *, since: int = 1, computes: bool = True) -> Callable[[Callable[..., Any]], Operator]:
    """Register a forward function. It serves the opsets from `since` up to the next entry of the same name."""

    def register(forward: Callable[..., Any]) -> Operator:
        _operators[name].append(entry := Operator(name, since, forward, computes))
        _operators[name].sort(key=lambda each: -each.since)
        return entry

    return register


def own_operator(name: str) -> Callable[[Callable[..., Any]], Operator]:
    """Register one that is no part of ONNX, for the primitives that the engine adds itself."""
    return lambda forward: _own.setdefault(name, Operator(name, 1, forward, computes=False))


@cache
def operators() -> dict[str, list[Operator]]:
    for module in MODULES:
        importlib.import_module(f"netloupe.engine.operators.{module}")
    return dict(_operators)


def find(primitive: Primitive) -> Operator | None:
    """Our own implementation, unless it would have to ignore one of the attributes."""
    if primitive.domain:
        return _own.get(primitive.op) if primitive.domain == OWN_DOMAIN else None
    found = next((each for each in operators().get(primitive.op, ()) if each.since <= primitive.opset), None)
    if found and ("attributes" in found.parameters or primitive.attributes.keys() <= found.parameters.keys()):
        return found
    return None
