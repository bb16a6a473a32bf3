"""Inferring the types of a file's inputs from what the operators that read them require."""

import re
from collections.abc import Sequence
from typing import Any

from netloupe.engine.arrays import is_float
from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.script.builder import ScriptBuilder
from netloupe.io.formats.pytorch.script.values import Stop

CONVOLUTIONS = re.compile(r"conv(_transpose)?\dd|_?convolution")
SPATIAL = re.compile(r"_?(?:adaptive_|upsample_|max_pool|avg_pool).*?(\d)d(?:_aa|_with_indices)?")
RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


class Misfit(Stop):
    """PyTorch would refuse these operands."""

    def __init__(self, op: str, problem: str, operand: Value) -> None:
        super().__init__(op, problem)
        self.operand = operand


class Demands:
    def __init__(self, builder: ScriptBuilder) -> None:
        self.guessed: set[str] = set()
        """The inputs whose types are being tried."""
        self.sizes: dict[str, dict[int, int]] = {}
        """For each input, the sizes that a layer which always reads it insists on."""
        self._builder = builder

    def check(self, op: str, arguments: Sequence[Any]) -> None:
        match op, *arguments:
            case ("embedding", _, Value() as places, *_) | ("index_select" | "gather", _, _, Value() as places, *_):
                self._need(places.dtype.name in ("int64", "int32"), op, places, "integers")
            case ("masked_fill" | "masked_fill_" | "masked_select", _, Value() as mask, *_) | (
                "where",
                Value() as mask,
                _,
                _,
            ):
                self._need(mask.dtype.name in ("bool", "uint8"), op, mask, "truth values")
            case ("bitwise_not" | "__and__" | "__or__" | "__xor__", Value() as x, *others):
                for each in (x, *others):
                    if isinstance(each, Value):
                        self._need(not is_float(each.dtype), op, each, "truth values or integers")
            case ("linear", Value(shape=tuple(shape)) as x, Value(shape=(_, int(features))) as weight, *_):
                self._need(bool(shape), op, x, "an axis")
                self._need(shape[-1] in (None, features), op, x, f"{features} features")
                self._layer(op, x, weight, len(shape) - 1, features)
            case (_, Value(shape=tuple(shape)) as x, Value(shape=(int(a), int(b), *kernel)) as weight, *rest) if (
                CONVOLUTIONS.fullmatch(op)
            ):
                self._batched(op, x, len(kernel))
                is_general = op.endswith("convolution")
                groups = next(iter(rest[6 if is_general else 4 :]), 1)
                if isinstance(groups, int):
                    is_transposed = rest[4:5] == [True] if is_general else "transpose" in op
                    self._layer(op, x, weight, len(shape) - len(kernel) - 1, a if is_transposed else b * groups)
            case (_, Value(shape=tuple()) as x, *_) if found := SPATIAL.fullmatch(op):
                self._batched(op, x, int(found[1]))
            case (_, Value(shape=tuple(shape)) as x, list() | Value(shape=(_, _, _)), *_) if op in RECURRENT:
                self._need(len(shape) == 3, op, x, "3 axes")

    def _batched(self, op: str, x: Value, axes: int) -> None:
        """PyTorch takes a single sample too, but a guess should have a batch."""
        ranks = (axes + 2,) if self.guessed and not self._builder.problems else (axes + 1, axes + 2)
        self._need(len(x.shape or ()) in ranks, op, x, f"{axes + 2} axes")

    def _layer(self, op: str, x: Value, weight: Value, axis: int, size: int) -> None:
        if self.guessed:
            self._need(x.dtype == weight.dtype, op, x, f"to be {weight.dtype}")
        if not self._builder.in_body:
            self.sizes.setdefault(x.first.name, {})[axis] = size

    def _need(self, holds: bool, op: str, operand: Value, what: str) -> None:
        # After a node with a problem, the types are only assumed.
        if not holds and not self._builder.problems:
            has = f"{operand.dtype} with {len(operand.shape or ())} axes"
            raise Misfit(op, f"its operand '{operand.first.name}' is {has}, and needs {what}", operand)
