"""What the engine may assume of an operator. Each trait is a keyword of `registry.operator`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.flops import Flops


@dataclass(frozen=True, kw_only=True)
class Traits:
    computes: bool = True
    """False for one that only moves data. One that computes does so in float32 when given narrower floats."""
    uniform: bool = False
    """All its outputs have its first input's type, so all are narrowed again, and not only the first."""
    elementwise: bool = False
    """Its output has the inputs' broadcast shape, so it needs no shape rule."""
    view: bool = False
    """Its output takes no memory of its own."""
    passthrough: bool = False
    """It hands its first input's numbers on unchanged."""
    reshapes: bool = False
    """It keeps the elements and their order, so a converter may write one such operator for another."""
    picks: bool = False
    """Its results are elements of its first input, or else constants."""
    rearranges: bool = False
    """The axes of its output are not those of its input."""
    joins: bool = False
    """It lays its inputs end to end along `axis`."""
    channels_first: bool = False
    """Its first input and its output have the batch, then the channels, then the spatial axes."""
    windows: Literal["sliding", "transposed"] | None = None
    """It has ONNX's strides, pads and dilations, and a `kernel_shape` unless its weight tells that."""
    axes: Callable[[Primitive], Sequence[tuple[str, ...]]] | None = None
    """The names of the axes of each output, where they would be guessed wrongly."""
    keeps_rank: bool = False
    """Its output has as many axes as its input, though it is not elementwise."""
    random: bool | Callable[[Primitive], bool] = False
    """Its result is never folded or evicted. A keyword `seed`, if it has one, is set when two runs are compared."""
    control_flow: bool = False
    """It runs a body."""
    containers: bool = False
    """It may take and give sequences and optional values."""
    grows: bool = False
    """Its output can be far larger than its inputs."""
    measures: bool = False
    """It reads only its input's shape. For ONNX's operators, `model/traits.py` sets this and the next."""
    fills: bool = False
    """It makes a whole tensor from sizes."""
    shape_arithmetic: bool = False
    """Models compute sizes with it, so shape inference runs it on small values."""
    sized_by_floats: bool = False
    """The shape of its output depends on what a float input holds."""
    adds: bool = False
    """It is the sum of its two inputs, so that it can be the addend of an epilogue."""
    replayable: bool = False
    """It works nothing out in NumPy from an operand that it hands to a kernel, so the launch can be recorded."""
    channel_axis: int = 1
    """The axis of its output along which an epilogue's scale and shift lie."""
    contracts: bool = False
    """It sums products, as a convolution or a matrix product does."""
    cancels: bool = False
    """Its result may be far smaller than its operands, and then all rounding error."""
    normalises: bool = False
    """It is part of scaling features to a set size, as is done to embeddings and not to class scores."""
    rectifies: bool = False
    """It gives zero for a whole range of inputs, so a channel can die in it."""
    compares: bool = False
    """It holds its inputs against each other, so a huge one may stand for no bound."""
    selects: bool = False
    """It ignores a score that is low enough, so a huge negative one may be a mask."""
    over_classes: bool = False
    """It makes the scores along an axis compete, as a softmax does."""
    quantises: bool = False
    """It makes bytes that stand for magnitudes."""
    dequantises: bool = False
    """It turns those back into the magnitudes."""
    foldable: bool = False
    """A converter may fold it into the weights of the node before it."""
    activation: str | None = None
    """Which of softmax and sigmoid it is, if it gives probabilities."""
    filters: int | None = None
    """The place of an input that it only reads packed."""
    looks_up: bool = False
    """It takes rows from its first input, which may be a `PackedMatrix`."""
    levels: int | None = None
    """The place of a quantised weight. If it `quantises`, its scale and zero point follow; else the zero point is 3."""
    shaped_by: int | None = None
    """The place of an input that holds the shape of its output."""
    same_size: tuple[tuple[int, int], tuple[int, int]] | None = None
    """Two axes that must be equally long, each as the place of an input and an axis of that."""
    lazy: bool = False
    """It gives filters that are `Unread`, and so reads none of its inputs until they are packed."""
    exponent: int | None = None
    """The place of an input that is no parameter if it is a single stored number."""
    running_statistics: tuple[int, ...] = ()
    """The places of inputs whose new values are its further outputs when `training_mode` is set."""
    tables: Mapping[int, int] = field(default_factory=dict)
    """By the place of an input of indices, that of the table that they index."""
    mask: int | None = None
    """The place of an input in which ones hide nothing."""
    lengths: tuple[int, str] | None = None
    """The place of the lengths of its first input's sequences, and the attribute that gives their axis."""
    flops: Flops | None = None
    """By default one for each element, or none if it does not compute."""

    @property
    def convolves(self) -> bool:
        return self.filters is not None and self.channel_axis == 1

    @property
    def keeps_numbers(self) -> bool:
        """If the type stays, its output has just the numbers of its first input, or of all that it joins."""
        return self.joins or (self.passthrough and (self.view or self.reshapes))

    @property
    def weight(self) -> int | None:
        """The place of the second factor of a convolution or a matrix product."""
        return self.levels if self.filters is None else self.filters

    def draws(self, primitive: Primitive) -> bool:
        return self.random(primitive) if callable(self.random) else self.random


NO_TRAITS = Traits()
