"""Dropout and random numbers. They follow PyTorch's distributions, but not its generator."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import BOOL, FLOAT, Operand, Size, Type, element_type
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.formats.pytorch.aten.views import same
from netloupe.io.lowering.builder import CannotLower


def _drawn(op: str, emit: Emitter, size: Sequence[Size], dtype: Type = None) -> Operand:
    return emit.cast(emit(op, emit.full(size, 0, FLOAT)), element_type(dtype, FLOAT))


def _drawn_like(op: str, emit: Emitter, x: Operand, dtype: Type = None, memory_format: Any = None) -> Operand:
    return _drawn(op, emit, emit.sizes(x), element_type(dtype, x.dtype))


for _name, _op in {"rand": "RandomUniformLike", "randn": "RandomNormalLike"}.items():
    aten(_name)(partial(_drawn, _op))
    aten(f"{_name}_like")(partial(_drawn_like, _op))


def _dropped(emit: Emitter, x: Operand, p: float, sizes: Sequence[Size]) -> tuple[Operand, Operand]:
    """A product with the mask, since ONNX's Dropout has no gradient here."""
    kept = emit.apply("GreaterOrEqual", _drawn("RandomUniformLike", emit, sizes), p)
    return emit("Mul", x, emit.times(emit.cast(kept, x.dtype), 1 / (1 - p) if p < 1 else 0)), kept


@aten("native_dropout")
def _native_dropout(emit: Emitter, x: Operand, p: float, train: bool | None) -> tuple[Operand, Operand]:
    if train is False or not p:
        return x, emit.expand_like(emit.constant(True, BOOL), x)
    return _dropped(emit, x, p, emit.sizes(x))


@aten("dropout")
def dropped(emit: Emitter, x: Operand, p: float = 0.5, train: bool = False) -> Operand:
    return _dropped(emit, x, p, emit.sizes(x))[0] if train and p else same(emit, x)


@aten("feature_dropout")
def _feature_dropout(emit: Emitter, x: Operand, p: float, train: bool) -> Operand:
    return _dropped(emit, x, p, [*emit.sizes(x)[:2], *[1] * (x.rank - 2)])[0] if train and p else same(emit, x)


@aten("alpha_dropout", "feature_alpha_dropout")
def _alpha_dropout(emit: Emitter, x: Operand, p: float, train: bool) -> Operand:
    if train and p:
        raise CannotLower("it is implemented only for a module in eval mode")
    return same(emit, x)
