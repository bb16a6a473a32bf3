"""An operator is a function: its positional parameters are the inputs, its keywords the attributes.

    @operator("Elu")
    def elu(x: Array, *, alpha: float = 1.0) -> Array: ...

    @elu.gradient("x")
    def _(upstream: Array, x: Array, output: Array, alpha: float) -> Array: ...

A rule asks by name for what it needs: any input or attribute, `output`, or `**attributes` for all of those. Only
that is kept for the backward pass. It may return the output's shape; broadcasting is undone for it. An input without
a rule has no gradient by nature.

A shape rule, `@elu.shape`, asks in the same way. It gets a `ValueType` for each input and gives one for each output.
Without one, the operator's ONNX schema tells, if it has any. A rule such as `@relu.epilogue` gives the `Epilogue`
that does the operator's work, so that it can be fused. It gets None for the input that comes from the kernel, and
the others flattened. All else that is known of an operator is in its `Traits`.

Some keywords are not attributes. `outputs` is the number of outputs wanted, and `epilogue` is what has been fused on.
A gradient rule may ask for the names of the operands that are `wanted`. One whose first parameter is `upstreams` gets
one gradient for each output, None where none arrives. A rule for a single operand may ask for `operand_shape` in its
place, so that the operand need not be kept.
"""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from netloupe.engine.model.graph import Primitive
from netloupe.engine.model.traits import graph_traits
from netloupe.engine.operators.traits import NO_TRAITS, Traits
from netloupe.engine.plugins import load_plugins, undo_on_failure

Function = TypeVar("Function", bound=Callable[..., Any])

OWN_DOMAIN = "netloupe"
MODULES = (
    "activations",
    "arithmetic",
    "attention",
    "bits",
    "control_flow",
    "convolution",
    "delegated",
    "detection",
    "fourier",
    "gradients",
    "grids",
    "heads",
    "indexing",
    "integers",
    "layouts",
    "linear",
    "multinomial",
    "normalization",
    "pooling",
    "quantization",
    "recurrent",
    "reductions",
    "resizing",
    "sampling",
    "sequences",
    "shaping",
    "strings",
    "transformers",
)


class Unsupported(Exception):
    """Raised by a forward function or a rule for a rare variant that it leaves to onnx.reference."""


class Unknown(Exception):
    """An operator that nothing can run."""

    def __init__(self, primitive: Primitive, variant: str = "") -> None:
        name = f"{primitive.domain}.{primitive.op}" if primitive.domain else primitive.op
        what = f"the operator {name} (opset {primitive.opset})"
        super().__init__(f"{what}{variant and ' '}{variant} is not one that Netloupe can run")


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    operands: tuple[str, ...] = ()
    """Those whose gradients it gives: one array, or a tuple if there are several or they are variadic."""
    when: Callable[[Primitive], bool] | None = None
    """If it does not always apply."""
    replayable: bool = False
    """As in `Traits`."""

    @cached_property
    def parameters(self) -> list[str]:
        """What it asks for. Those that it has a value for already are not among them."""
        return [
            name for name, each in inspect.signature(self.function).parameters.items() if each.default is each.empty
        ]


@dataclass(eq=False)
class Operator:
    name: str
    since: int
    forward: Callable[..., Any]
    traits: Traits
    rules: list[Rule] = field(default_factory=list)
    shape_rule: Rule | None = None
    epilogue_rule: Rule | None = None

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        return self.forward(*inputs, **attributes)

    def gradient(self, *operands: str, **options: Any) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.rules.append(Rule(function, operands, **options))
            _changes.append(self)
            undo_on_failure(self.rules.pop)
            return function

        return register

    def rules_for(self, primitive: Primitive) -> list[Rule]:
        return [rule for rule in self.rules if not rule.when or rule.when(primitive)]

    def shape(self, function: Function) -> Function:
        undo_on_failure(partial(setattr, self, "shape_rule", self.shape_rule))
        self.shape_rule = Rule(function)
        return function

    def epilogue(self, function: Function) -> Function:
        self.epilogue_rule = Rule(function)
        return function

    @cached_property
    def is_built_in(self) -> bool:
        return str(getattr(self.forward, "__module__", "")).startswith("netloupe.engine.")

    @property
    def knows_gradients(self) -> bool:
        """A plug-in's operator without any rule may lack them by neglect, and not by nature."""
        return self.is_built_in or bool(self.rules)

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
        first, is_variadic = self._inputs.get(name, (count, False))
        return range(first, count if is_variadic else min(first + 1, count))

    @cached_property
    def _inputs(self) -> dict[str, tuple[int, bool]]:
        return {
            name: (place, each.kind is each.VAR_POSITIONAL)
            for place, (name, each) in enumerate(self.parameters.items())
            if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
        }

    def takes(self, *attributes: str) -> bool:
        return "attributes" in self.parameters or all(map(self.parameters.__contains__, attributes))

    def is_variadic(self, name: str) -> bool:
        return self._inputs.get(name, (0, False))[1]

    def bound(self, rule: Rule, primitive: Primitive, *others: str) -> Callable[..., Any]:
        """The rule as a function of a list of the inputs. `others` are the parameters that its caller passes on."""
        attributes, count = self.defaults | dict(primitive.attributes), len(primitive.inputs)
        variadic, named, fixed = list[int](), dict[str, int](), dict[str, Any]()
        for name in (each for each in rule.parameters if each not in others):
            places = self.places(name, count)
            if self.is_variadic(name):
                variadic += places
            elif name == "attributes":
                fixed |= {key: value for key, value in attributes.items() if not self.places(key, 1 << 8)}
            elif places:
                named[name] = places[0]
            elif name in attributes:
                fixed[name] = attributes[name]

        def function(inputs: Sequence[Any], *first: Any, **keywords: Any) -> Any:
            keywords |= {name: inputs[place] for name, place in named.items()}
            return rule.function(*first, *(inputs[place] for place in variadic), **fixed, **keywords)

        return function


_operators: dict[tuple[str, str], list[Operator]] = {}
"""By domain and name. The first that serves an opset is the one."""
_changes: list[Operator] = []
_declared: dict[tuple[str, str], Traits] = {}


def operator(name: str, *, domain: str = "", since: int = 1, **traits: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Register a forward function. It serves its domain's opsets from `since` up to the next entry of the same name.

    It takes the place of an earlier or a built-in one with the same `since`.
    """
    key = "" if domain == "ai.onnx" else domain, name

    def register(forward: Callable[..., Any]) -> Operator:
        entry = Operator(name, since, forward, Traits(**graph_traits(*key) | traits))
        _operators[key] = sorted([entry, *_operators.get(key, ())], key=lambda each: (-each.since, each.is_built_in))
        _changes.append(entry)
        undo_on_failure(lambda: _operators[key].remove(entry))
        return entry

    return register


def declare(*names: str, **traits: Any) -> None:
    """Give traits to standard operators that have no function here."""
    _declared.update({("", name): Traits(**graph_traits("", name) | traits) for name in names})


@cache
def _load() -> None:
    """Not before the first lookup, since the operators bring Numba with them."""
    for module in MODULES:
        importlib.import_module(f"netloupe.engine.operators.{module}")
    load_plugins()


def version() -> int:
    """It grows with each registration, so that whatever has bound operators can tell when to bind them again."""
    _load()
    return len(_changes)


def operators() -> Mapping[str, list[Operator]]:
    """Those of ONNX's own domain."""
    _load()
    return {name: entries for (domain, name), entries in _operators.items() if entries and not domain}


def find(primitive: Primitive) -> Operator | None:
    """The registered function, unless it would have to ignore one of the attributes."""
    _load()
    for each in _operators.get((primitive.domain, primitive.op), ()):
        if each.since <= primitive.opset:
            return each if each.takes(*primitive.attributes) else None
    return None


def traits_of(primitive: Primitive) -> Traits:
    """They hold too for the opsets and attributes that are left to onnx.reference."""
    if found := find(primitive):
        return found.traits
    key = primitive.domain, primitive.op
    return _operators[key][-1].traits if _operators.get(key) else _declared.get(key, NO_TRAITS)
