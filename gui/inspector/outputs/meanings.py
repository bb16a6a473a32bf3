"""What a value is to the user, where that can be told: scores, attention, tokens or a sound. No Qt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.attention import AttentionLayer
from netloupe.gui.inspector.outputs.tokens import Token


@dataclass(frozen=True, eq=False)
class Meaning:
    title: str
    """Of its page."""
    is_certain: bool
    """Whether the page opens by itself. Otherwise it is only offered."""


@dataclass(frozen=True, eq=False)
class Scores(Meaning):
    rows: Array
    """The classes, or the vocabulary, run across."""
    axis: int
    """Where those are in the value."""
    activation: str | None
    """What makes probabilities of them, if anything has to."""
    has_probabilities: bool
    name_of: Callable[[int], str] | None = None
    tokens: Sequence[Token] = ()
    """Those of the rows; or, if there is one row, all that lead to it."""
    is_vocabulary: bool = False
    predicts_next: bool = False
    """Whether a row is about the token after its own."""


@dataclass(frozen=True, eq=False)
class Attention(Meaning):
    heads: Array
    """Batch × heads × queries × keys."""
    layer: AttentionLayer
    layers: Sequence[AttentionLayer]
    are_weights: bool
    """Or else they are a stage such as the scores."""
    queries: Sequence[Token]
    keys: Sequence[Token]


@dataclass(frozen=True, eq=False)
class Words(Meaning):
    tokens: Sequence[Token]
    saliency: Array | None = None
    explains: str = ""


@dataclass(frozen=True, eq=False)
class Sound(Meaning):
    channels: Array
    rate: int | None
    peak: float
    faults: int
    """How many samples are NaN or Inf."""

    @property
    def length(self) -> int:
        return int(self.channels.shape[1])
