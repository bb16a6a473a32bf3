"""One call of a layer as its rule sees it. The layer's settings and the call's plain arguments are its attributes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netloupe.engine.arrays import DType, is_float, shape_text
from netloupe.engine.model.names import UniqueNames
from netloupe.io.formats.keras.config import KerasLayer, leaves
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT, InferredType, NodeContext
from netloupe.io.lowering.spatial import channels_first, channels_last

HIDDEN = re.compile(r"name|.*(initializer|regularizer|constraint)|seed|batch_input_shape|input_shape")
"""Settings that are neither shown nor of any effect on a run."""


class TensorName(str):
    """Among a call's arguments, a tensor."""


def values_in(tree: Any) -> list[str]:
    return [str(each) for each in leaves(tree) if isinstance(each, TensorName)]


def shown(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """As attributes. An object stands as its class's name, and a layer has its own settings after that."""
    for key, value in settings.items():
        match value:
            case _ if HIDDEN.fullmatch(key) or values_in(value):
                pass
            case {"config": {"name": str(policy)}} if key == "dtype":
                yield prefix + key, policy
            case _ if key == "function":
                yield prefix + key, "Python code, which is not loaded"
            case {"class_name": "function", "config": str(function)}:
                yield prefix + key, f"{function} (custom)"
            case {"class_name": str(kind), "config": config}:
                yield prefix + key, kind
                if isinstance(config, dict) and "layers" not in config and "code" not in config:
                    yield from shown({k: v for k, v in config.items() if k != "dtype"}, f"{prefix}{key}.")
            case _:
                yield prefix + key, _plain(value)


def _plain(value: Any) -> Any:
    match value:
        case np.ndarray():
            return _plain(value.tolist())
        case list():
            return tuple(map(_plain, value))
        case {"start": start, "stop": stop, "step": step}:
            return ":".join("" if each is None else str(each) for each in (start, stop, step)).removesuffix(":")
        case dict():
            return str(value)
    return "..." if value is ... else value


@dataclass(eq=False)
class LayerContext(NodeContext):
    """Its `inputs` are the tensors of the first argument. Those of the others, and the weights, have roles."""

    names: UniqueNames = field(default_factory=UniqueNames)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    computes_in: DType | None = None
    """The type that Keras converts floats to on their way in."""
    is_turned_round: bool = False
    """Whether it is the half of a Bidirectional whose sequence is reversed afterwards."""

    @property
    def layer(self) -> KerasLayer:
        layer: KerasLayer = self.record
        return layer

    def fresh(self, title: str) -> str:
        return self.names.fresh(f"{self.name}/{title}")

    def declare(self, value: str, dtype: DType | None, rank: int | None) -> TensorName:
        """An inner value that is to be another rule's input."""
        assert isinstance(self._types, dict)
        self._types[value] = InferredType(dtype, None if rank is None else (None,) * rank)
        return TensorName(value)

    def start_within(self, outer: "LayerContext") -> None:
        self.names = outer.names
        self.start(outer.emit, outer._types)

    def converted(self, value: str, dtype: DType) -> str:
        if (found := self.type_of(value).dtype) is None or found == dtype:
            return value
        return self.declare(self.emit.cast(value, dtype.name), dtype, self.rank_of(value))

    def autocast(self, value: str) -> str:
        found = self.type_of(value).dtype
        if self.computes_in is None or found is None or not is_float(found):
            return value
        return self.converted(value, self.computes_in)

    @property
    def x(self) -> str:
        return self.autocast(super().x)

    @property
    def floats(self) -> str:
        """The input, converted even if it holds integers."""
        self.gives(dtype=FLOAT if self.computes_in is None else self.computes_in)
        return self.converted(super().x, self.dtype)

    def argument(self, role: str) -> str:
        """A further tensor of the call, or an empty name."""
        return self.autocast(self.optional(role, None))

    def weight(self, role: str, rank: int | None = None) -> str:
        """In the result's type. The name is empty if the layer has none."""
        self.ignore("use_bias", "center", "scale")
        if (name := self.optional(role, None)) and rank is not None and len(shape := self.shape_of(role)) != rank:
            raise CannotLower(f"its {role} is {shape_text(shape)}, but should have {rank} axes")
        return name and self.converted(name, self.dtype)

    def shape_of(self, role: str) -> tuple[int, ...]:
        if (shape := self.type_of(name := self.operand(role, None)).static_shape) is None:
            raise CannotLower(f"its weight '{name}' is not in the file")
        return shape

    def biased(self, y: str, role: str = "bias") -> str:
        return self.plus(y, self.weight(role))

    def numbers(self, value: Any, dtype: DType | None = None) -> str:
        """A number of the configuration, or nested lists of them, as a constant."""
        try:
            if (array := np.array(value)).dtype.kind in "biuf" or is_float(array.dtype):
                return self.emit.constant(array, self.dtype if dtype is None else dtype)
        except ValueError:
            pass
        raise CannotLower(f"it needs numbers in place of {value!r:.60}")

    def axes(self, name: str, default: tuple[int, ...] = ()) -> list[int]:
        """Of the input, from the front and in order."""
        self.gives(rank=self.needed_rank(self.inputs[0]))
        return sorted({self.checked_axis(each) for each in self.integers(name) or default})

    @property
    def n(self) -> int:
        """The number of spatial axes, which the class's name tells. Resizing has two."""
        return int(digit[1]) if (digit := re.search("([123])D", self.op)) else 2

    @property
    def is_channels_last(self) -> bool:
        return self.choice("data_format", {"channels_last": True, "channels_first": False}, "channels_last")

    @property
    def spatial_axes(self) -> range:
        return range(1, self.n + 1) if self.is_channels_last else range(2, self.n + 2)

    def to_onnx(self, x: str) -> str:
        return channels_first(self.emit, x, self.n) if self.is_channels_last else x

    def from_onnx(self, y: str) -> str:
        self.gives(rank=self.n + 2)
        return channels_last(self.emit, y, self.n) if self.is_channels_last else y
