"""The table of rules.

    @aten("leaky_relu")
    def _(emit: Emitter, x: Operand, negative_slope: float = 0.01) -> Operand:
        return emit("LeakyRelu", x, alpha=float(negative_slope))

After the emitter, a rule's parameters are those of the operator's schema, with its names and defaults; only the first
may have another name. It gives operands and Python values, alone or in a list or tuple. A view marks its result with
`view` and `strides`. The in-place form needs no rule, nor does the `_copy` form of a view.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class AtenRule:
    function: Callable[..., Any]
    keeps_layout: bool = False
    """Whether the result's axes lie in memory as those of the first argument do."""

    @cached_property
    def parameters(self) -> list[str]:
        """The names of those that may be given by place."""
        found = list(inspect.signature(self.function).parameters.values())[1:]
        return [each.name for each in found if each.kind == each.POSITIONAL_OR_KEYWORD]


RULES: dict[str, AtenRule] = {}


def aten(*names: str, keeps_layout: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names, AtenRule(function, keeps_layout)))
        return function

    return register
