"""What a narrow model and its wide original have in common: values that are partners, and the layers between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from netloupe.engine.arrays import DType
from netloupe.engine.errors import InputError
from netloupe.engine.model.model import Model
from netloupe.engine.repairing.forms import Form


class Mismatch(InputError):
    def __init__(self, narrow: Model, wide: Model, why: str) -> None:
        super().__init__(
            f"The layers of {title_of(narrow, 'the narrow model')} are not those of {title_of(wide)}: {why}."
        )


def title_of(model: Model, nameless: str = "the wide model") -> str:
    return model.path.name if model.path else nameless


@dataclass(frozen=True, eq=False)
class ValuePair:
    """A value of the wide model, and the forms in which the narrow one has it."""

    name: str
    dtype: DType
    forms: list[Form]


@dataclass(eq=False)
class NarrowLayer:
    """Nodes of the narrow model that stand for some of the wide one, and are restored together."""

    name: str
    op: str
    """Both are those of its main node in the wide model."""
    narrow_nodes: list[str] = field(default_factory=list)
    wide_nodes: list[str] = field(default_factory=list)
    results: list[ValuePair] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Correspondence:
    narrow: Model
    wide: Model
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    """Both give the wide model's name for each of the narrow one's."""
    partners: list[ValuePair]
    layers: Mapping[str, NarrowLayer]
    """By name, in running order."""
    notes: tuple[str, ...] = ()
