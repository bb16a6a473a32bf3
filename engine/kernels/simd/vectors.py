"""A SIMD register of float32 as a Numba value. It has `+ - *`, `abs`, and comparisons whose masks `where` takes."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.functions import WORD, Lanes
from netloupe.engine.kernels.simd.pointers import FLOATS, Address, define_operator
from netloupe.engine.kernels.simd.target import LANES

Vec = Any
VECTOR, MASK, WORDS = (ir.VectorType(element, LANES) for element in (ir.FloatType(), ir.IntType(1), WORD))
ZERO = ir.Constant(VECTOR, None)


class _VecType(types.Type):  # type: ignore[misc]
    pass


class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VecType) -> None:
        super().__init__(manager, kind, VECTOR if kind is vec else MASK)


extending.register_model(_VecType)(_VectorModel)
vec, mask = _VecType("Vec"), _VecType("Mask")


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def emit_splat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, WORD(0)), empty, ir.Constant(WORDS, None))


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, a, b, c)


def _vector_at(address: Address, count: Any) -> Any:
    return address.builder.bitcast(address.checked(count), VECTOR.as_pointer())


def _first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.Constant(WORDS, list(range(LANES)))
    return builder.icmp_signed("<", numbers, emit_splat(builder, builder.trunc(count, WORD)))


def emit_load(address: Address, count: Any = None) -> Any:
    """A whole vector or, if `count` is less than that, so many lanes and then zeros."""
    builder = address.builder
    if count is None:
        return builder.load(_vector_at(address, LANES), align=4)
    result = cgutils.alloca_once(builder, VECTOR)
    with builder.if_else(builder.icmp_signed(">=", count, INDEX(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(emit_load(address), result)
        with part:
            operands = _vector_at(address, count), WORD(4), _first_lanes(builder, count), ZERO
            builder.store(_call(builder, f"llvm.masked.load.v{LANES}f32.p0", VECTOR, *operands), result)
    return builder.load(result)


def emit_store(address: Address, value: Any, count: Any = None) -> None:
    builder = address.builder
    if count is None:
        builder.store(value, _vector_at(address, LANES), align=4)
        return
    with builder.if_else(builder.icmp_signed(">=", count, INDEX(LANES)), likely=True) as (whole, part):
        with whole:
            emit_store(address, value)
        with part:
            _store_in_pieces(address, value, count)


def _store_in_pieces(address: Address, value: Any, count: Any) -> None:
    """Half a vector, a quarter, and so on, as the bits of `count` say. AMD's masked store is several times slower."""
    builder = address.builder
    rest = cgutils.alloca_once_value(builder, value)
    for size in (LANES >> halvings for halvings in range(1, LANES.bit_length())):
        with builder.if_then(builder.icmp_signed("!=", builder.and_(count, INDEX(size)), INDEX(0))):
            vector, place = builder.load(rest), (address + builder.and_(count, INDEX(-2 * size))).checked(size)
            piece = builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(WORD, size), list(range(size))))
            builder.store(piece, builder.bitcast(place, piece.type.as_pointer()), align=4)
            builder.store(
                builder.shuffle_vector(vector, vector, ir.Constant(WORDS, list(range(size, size + LANES)))), rest
            )


@intrinsic
def load(_: Any, at: Any) -> Any:
    return vec(FLOATS), lambda c, b, _, args: emit_load(Address(c, b, args[0]))


@intrinsic
def load_part(_: Any, at: Any, count: Any) -> Any:
    return vec(FLOATS, types.int64), lambda c, b, _, args: emit_load(Address(c, b, args[0]), args[1])


@intrinsic
def store(_: Any, at: Any, value: Any) -> Any:
    return types.void(FLOATS, vec), lambda c, b, _, args: emit_store(Address(c, b, args[0]), args[1])


@intrinsic
def store_part(_: Any, at: Any, value: Any, count: Any) -> Any:
    return types.void(FLOATS, vec, types.int64), lambda c, b, _, args: emit_store(Address(c, b, args[0]), *args[1:])


@intrinsic
def stream(_: Any, at: Any, value: Any) -> Any:
    """Store on a vector's boundary, past the caches. An ordinary store would first read what it overwrites."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = builder.store(args[1], _vector_at(Address(context, builder, args[0]), LANES), align=4 * LANES)
        stored.set_metadata("nontemporal", builder.module.add_metadata([WORD(1)]))

    return types.void(FLOATS, vec), emit


@intrinsic
def lanes_to_boundary(_: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = builder.lshr(builder.ptrtoint(Address(context, builder, args[0]).raw, INDEX), INDEX(2))
        return builder.and_(builder.neg(floats), INDEX(LANES - 1))

    return types.int64(FLOATS), emit


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    return vec(types.float32), lambda c, b, _, args: emit_splat(b, args[0])


@intrinsic
def lane(_: Any, vector: Any, place: Any) -> Any:
    return types.float32(vec, types.int64), lambda c, b, _, args: b.extract_element(*args)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return vec(vec, vec, vec), lambda c, b, _, args: emit_fma(b, *args)


@intrinsic
def where(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return vec(mask, vec, vec), lambda c, b, _, args: b.select(*args)


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """If either is NaN, `b`."""
    return vec(vec, vec), lambda c, b, _, args: b.select(b.fcmp_ordered(">", *args), *args)


def _across_lanes(combine: Callable[[Lanes, Lanes], Lanes]) -> Any:
    """The result stands in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for distance in (1 << bit for bit in range(LANES.bit_length() - 1)):
            other = builder.shuffle_vector(value, value, ir.Constant(WORDS, [n ^ distance for n in range(LANES)]))
            value = combine(Lanes(builder, value), Lanes(builder, other)).value
        return value

    return intrinsic(lambda _, vector: (vec(vec), emit))


greatest_lane, sum_of_lanes = _across_lanes(lambda a, b: a.choose(">", b, a, b)), _across_lanes(operator.add)


def for_kernels(function: Callable[[Lanes], Lanes]) -> Any:
    """One of `functions`, for a `Vec`."""
    return intrinsic(lambda _, x: (vec(vec), lambda c, b, _, args: function(Lanes(b, args[0])).value))


@intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    return mask(types.int64), lambda c, b, _, args: _first_lanes(b, args[0])


def emit_wide_load(address: Address, vectors: int) -> Lanes:
    """Several vectors as one. LLVM interleaves the work on them, which hides the latency of a long function."""
    wide = address.builder.bitcast(
        address.checked(vectors * LANES), ir.VectorType(ir.FloatType(), vectors * LANES).as_pointer()
    )
    return Lanes(address.builder, address.builder.load(wide, align=4))


def emit_wide_store(address: Address, lanes: Lanes) -> None:
    kind = lanes.value.type
    address.builder.store(lanes.value, address.builder.bitcast(address.checked(kind.count), kind.as_pointer()), align=4)


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    bits = ir.IntType(LANES)
    return types.boolean(mask), lambda c, b, _, args: b.icmp_unsigned("!=", b.bitcast(args[0], bits), bits(0))


def _arithmetic(instruction: str) -> Any:
    return lambda c, b, _, args: getattr(b, instruction)(*args)


def _comparison(sign: str) -> Any:
    return lambda c, b, _, args: (b.fcmp_unordered if sign == "!=" else b.fcmp_ordered)(sign, *args)


for _name in ("add", "sub", "mul"):
    for _spelling in (_name, f"i{_name}"):
        define_operator(getattr(operator, _spelling), [vec(vec, vec)], _arithmetic(f"f{_name}"))
define_operator(operator.truediv, [vec(vec, vec)], _arithmetic("fdiv"))
for _name, _sign in {"lt": "<", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    define_operator(getattr(operator, _name), [mask(vec, vec)], _comparison(_sign))
define_operator(abs, [vec(vec)], lambda c, b, _, args: _call(b, f"llvm.fabs.v{LANES}f32", VECTOR, *args))
define_operator(operator.or_, [mask(mask, mask)], _arithmetic("or_"))
