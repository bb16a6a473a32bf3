"""Functions of vectors, as emitters of LLVM IR. NaN stays NaN, and an infinity gives the function's limit.

A result that would be subnormal is zero, since Intel's processors take a hundred times as long over such numbers.
The polynomials are minimax fits, for the least relative error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

WORD = ir.IntType(32)
ROUNDER = 1.5 * 2**23
"""Added to this, a number is rounded to a whole one, which then stands in the sum's lowest bits."""
LN2_HIGH, LN2_LOW = 0.693359375, math.log(2) - 0.693359375
EXP = (0.49999994, 0.16666521, 0.041668389, 0.0083687352, 0.0013814565)
"""(eʳ − 1 − r) / r², for |r| up to ½ ln 2."""
ERF_ABOVE = (1.12837915, 0.190405327, 0.052748561, 0.003765566, 0.000284881258, 2.05009116e-06)
ERF_BELOW = (1.0, 0.502075069, 0.114108631, 0.0149691134, 0.00116252264, 3.80916801e-05)
ERF_REACH = 3.92
"""erf(x) / x is the quotient of the two, in x², up to here. Beyond, float32 has only ±1 for it."""
GELU_SLOPE, GELU_CUBE = math.sqrt(2 / math.pi), 0.044715


@dataclass(frozen=True, eq=False)
class Lanes:
    """A vector of floats of any width, while code is being emitted. Python's numbers mix with it."""

    builder: Any
    value: Any

    def like(self, other: "Lanes | float") -> Any:
        if isinstance(other, Lanes):
            return other.value
        return ir.Constant(self.value.type, [float(np.float32(other))] * self.value.type.count)

    def emit(self, instruction: str, *operands: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, getattr(self.builder, instruction)(*map(self.like, operands)))

    def call(self, intrinsic: str, *operands: "Lanes | float") -> "Lanes":
        kind = ir.FunctionType(self.value.type, [self.value.type] * len(operands))
        function = cgutils.get_or_insert_function(
            self.builder.module, kind, f"llvm.{intrinsic}.v{self.value.type.count}f32"
        )
        return Lanes(self.builder, self.builder.call(function, [*map(self.like, operands)]))

    def choose(self, sign: str, other: "Lanes | float", then: "Lanes | float", otherwise: "Lanes | float") -> "Lanes":
        """`then` where the comparison with `other` holds. Only != holds for NaN."""
        compare = self.builder.fcmp_unordered if sign == "!=" else self.builder.fcmp_ordered
        holds = compare(sign, self.value, self.like(other))
        return Lanes(self.builder, self.builder.select(holds, self.like(then), self.like(otherwise)))

    def on_bits(self, instruction: str, operand: int) -> "Lanes":
        words = ir.VectorType(WORD, self.value.type.count)
        bits = self.builder.bitcast(self.value, words)
        found = getattr(self.builder, instruction)(bits, ir.Constant(words, [operand] * words.count))
        return Lanes(self.builder, self.builder.bitcast(found, self.value.type))

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fadd", self, other)

    def __sub__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fsub", self, other)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fmul", self, other)

    def __truediv__(self, other: "Lanes | float") -> "Lanes":
        return self.emit("fdiv", self, other)

    def __neg__(self) -> "Lanes":
        return self.emit("fneg", self)

    def __abs__(self) -> "Lanes":
        return self.call("fabs", self)


def fma(a: Lanes, b: Lanes | float, c: Lanes | float) -> Lanes:
    return a.call("fmuladd", a, b, c)


def at_least(x: Lanes, low: Lanes | float) -> Lanes:
    return x.choose("<", low, low, x)


def at_most(x: Lanes, high: Lanes | float) -> Lanes:
    return x.choose(">", high, high, x)


def _polynomial(x: Lanes, factors: Sequence[float]) -> Lanes:
    """The constant comes first."""
    result = fma(x, factors[-1], factors[-2])
    for factor in reversed(factors[:-2]):
        result = fma(result, x, factor)
    return result


def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """r and h, such that eˣ = 2h·eʳ. With half the power, the largest results fit, and the smallest become zero."""
    x = at_least(x, -87.5)
    rounded = fma(x, 1 / math.log(2), ROUNDER + 126)
    whole = rounded - (ROUNDER + 126)
    return fma(whole, -LN2_LOW, fma(whole, -LN2_HIGH, x)), rounded.on_bits("shl", 23)


def decay(x: Lanes) -> Lanes:
    """eˣ for an x that is not positive."""
    r, half_power = _reduced(x)
    return _polynomial(r, [2 * each for each in (1, 1, *EXP)]) * half_power


def exp(x: Lanes) -> Lanes:
    return decay(at_most(x, 89))


def expm1(x: Lanes) -> Lanes:
    r, half_power = _reduced(at_most(x, 89))
    return fma(fma(_polynomial(r, EXP) * r, r, r), half_power, half_power - 0.5) * 2


def log(x: Lanes) -> Lanes:
    scaled = x.choose("<", 2.0**-126, x * 2.0**23, x)
    # Moved by the distance from √½ to 1, the bits give the exponent and a mantissa between √½ and √2.
    moved = scaled.on_bits("add", 0x3F800000 - 0x3F3504F3)
    exponent = moved.on_bits("lshr", 23).on_bits("or_", 0x4B000000) - x.choose("<", 2.0**-126, 2**23 + 150, 2**23 + 127)
    mantissa = moved.on_bits("and_", 0x007FFFFF).on_bits("add", 0x3F3504F3)
    ratio = (mantissa - 1) / (mantissa + 1)
    found = fma(exponent, math.log(2), ratio * _polynomial(ratio * ratio, [2 / n for n in range(1, 11, 2)]))
    return x.choose(">", 0, x.choose("<", math.inf, found, x), x.choose("==", 0, -math.inf, math.nan))


def log1p(x: Lanes) -> Lanes:
    """The quotient makes up for what rounding 1 + x has lost."""
    whole = x + 1
    return whole.choose("==", 1, x, x.choose("==", math.inf, x, log(whole) * (x / (whole - 1))))


def tanh(x: Lanes) -> Lanes:
    grown = expm1(at_most(abs(x), 10) * 2)
    return x.call("copysign", grown / (grown + 2), x)


def sigmoid(x: Lanes) -> Lanes:
    small = decay(-abs(x))
    return x.choose("<", 0, small, 1) / (small + 1)


def erf(x: Lanes) -> Lanes:
    square = at_most(x * x, ERF_REACH**2)
    return at_least(at_most(x * (_polynomial(square, ERF_ABOVE) / _polynomial(square, ERF_BELOW)), 1), -1)


def gelu(x: Lanes) -> Lanes:
    return x * fma(erf(x * math.sqrt(0.5)), 0.5, 0.5)


def gelu_by_tanh(x: Lanes) -> Lanes:
    return x * sigmoid(x * fma(x * x, 2 * GELU_SLOPE * GELU_CUBE, 2 * GELU_SLOPE))


def silu(x: Lanes) -> Lanes:
    return x * sigmoid(x)


def hard_swish(x: Lanes) -> Lanes:
    return x * at_least(at_most(fma(x, 1 / 6, 0.5), 1), 0)
