"""What the engine may assume of an operator. Each trait is a keyword of `registry.operator`."""

from collections.abc import Callable
from dataclasses import dataclass

from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.flops import Flops


@dataclass(frozen=True, kw_only=True)
class Traits:
    computes: bool = True
    """False for one that only moves data. One that computes does so in float32 when given narrower floats."""
    elementwise: bool = False
    """Its output has the inputs' broadcast shape, so it needs no shape rule."""
    view: bool = False
    """Its output takes no memory of its own."""
    passthrough: bool = False
    """It hands its first input's numbers on unchanged."""
    random: bool | Callable[[Primitive], bool] = False
    """Its result is never folded or evicted. A keyword `seed`, if it has one, is set when two runs are compared."""
    control_flow: bool = False
    """It runs a subgraph, which may be random."""
    grows: bool = False
    """Its output can be far larger than its inputs."""
    measures: bool = False
    """It reads only its input's shape."""
    shape_arithmetic: bool = False
    """Models compute sizes with it, so shape inference runs it on small values."""
    sized_by_floats: bool = False
    """The shape of its output depends on what a float input holds."""
    adds: bool = False
    """It is the sum of its two inputs, so that it can be the addend of an epilogue."""
    activation: str | None = None
    """Which of softmax and sigmoid it is, if it gives probabilities."""
    filters: int | None = None
    """The place of an input that it only reads packed."""
    exponent: int | None = None
    """The place of an input that is no parameter if it is a single stored number."""
    running_statistics: tuple[int, ...] = ()
    """The places of inputs whose new values are its further outputs when `training_mode` is set."""
    flops: Flops | None = None
    """By default one for each element, or none if it does not compute."""

    def draws(self, primitive: Primitive) -> bool:
        return self.random(primitive) if callable(self.random) else self.random


NO_TRAITS = Traits()
