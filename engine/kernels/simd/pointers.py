"""A pointer can be moved (`p + n`), indexed (`p[n]`) and tested (`if p`). `pointer(table)` makes one of a dense array.

With NUMBA_BOUNDSCHECK=1 a pointer carries its array's bounds, and an access outside them raises an IndexError.
"""

import operator
from dataclasses import dataclass
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates
from numpy.lib.array_utils import byte_bounds

from netloupe.engine.kernels.simd.compiler import INDEX, inlined, intrinsic

Pointer = Any
CACHE_LINE = 16
"""In floats."""
CHECKED = bool(numba.config.BOUNDSCHECK)


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer({dtype})")


class _PointerModel(extending.models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: PointerType) -> None:
        names = ("at", "first", "end") if CHECKED else ("at",)
        super().__init__(manager, kind, [(name, types.CPointer(kind.dtype)) for name in names])


extending.register_model(PointerType)(_PointerModel)
FLOATS, INDICES = PointerType(types.float32), PointerType(types.int64)


@dataclass(frozen=True)
class Address:
    """A pointer while code is being emitted."""

    context: Any
    builder: Any
    value: Any

    def __add__(self, offset: Any) -> "Address":
        moved = self.builder.gep(self.raw, [INDEX(offset) if isinstance(offset, int) else offset])
        return Address(self.context, self.builder, self.builder.insert_value(self.value, moved, 0))

    @property
    def raw(self) -> Any:
        return self.builder.extract_value(self.value, 0)

    def checked(self, count: Any) -> Any:
        """The machine address, for an access to `count` elements."""
        if CHECKED:
            builder, first, end = self.builder, *(self.builder.extract_value(self.value, place) for place in (1, 2))
            before, after = (
                builder.icmp_unsigned("<", self.raw, first),
                builder.icmp_unsigned(">", (self + count).raw, end),
            )
            with builder.if_then(builder.or_(before, after), likely=False):
                self.context.call_conv.return_user_exc(builder, IndexError, ("a kernel left its array",))
        return self.raw

    def read(self) -> Any:
        return self.builder.load(self.checked(1))

    def prefetch(self, *, level: int) -> None:
        """Start bringing the line into the cache of this level. It cannot fault."""
        word, byte_pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        self.builder.call(function, [self.builder.bitcast(self.raw, byte_pointer), word(0), word(4 - level), word(1)])


def _spanning(builder: Any, at: Any, first: Any, end: Any) -> Any:
    return cgutils.pack_struct(builder, [at, first, end] if CHECKED else [at])


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        return _spanning(builder, source.data, source.data, builder.gep(source.data, [source.nitems]))

    return PointerType(array.dtype)(array), emit


def _pointer_from_address(kind: PointerType) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = builder.inttoptr(args[0], context.get_value_type(types.CPointer(kind.dtype)))
        return _spanning(builder, at, at, builder.gep(at, [args[1]]))

    return intrinsic(lambda _, address, count: (kind(types.int64, types.int64), emit))


floats_at, indices_at = map(_pointer_from_address, (FLOATS, INDICES))


def _unbox(kind: PointerType, value: Any, c: Any) -> Any:
    builder, api = c.builder, c.pyapi
    result = cgutils.alloca_once(builder, c.context.get_value_type(kind), zfill=True)
    failed = cgutils.alloca_once_value(builder, cgutils.false_bit)
    with builder.if_then(builder.icmp_unsigned("!=", value, api.borrow_none())):
        # There is room for the most axes that NumPy allows.
        array = c.context.make_array(types.Array(types.float32, 64, "A"))(c.context, builder)
        code = api.numba_array_adaptor(value, builder.bitcast(array._getpointer(), api.voidptr))
        wrong = builder.or_(cgutils.is_not_null(builder, code), builder.icmp_signed("!=", array.itemsize, INDEX(4)))
        with builder.if_else(wrong, likely=False) as (refused, taken):
            with refused:
                api.err_set_string("PyExc_TypeError", "a kernel was given something else for an array of float32")
                builder.store(cgutils.true_bit, failed)
            with taken:
                builder.store(_spanning(builder, array.data, *_bounds(c, value, array.data)), result)
    return extending.NativeValue(builder.load(result), is_error=builder.load(failed))


def _bounds(c: Any, array: Any, data: Any) -> list[Any]:
    if not CHECKED:
        return [data, data]
    pair = c.pyapi.call_function_objargs(c.pyapi.unserialize(c.pyapi.serialize_object(byte_bounds)), [array])
    ends = [c.builder.inttoptr(c.pyapi.long_as_longlong(c.pyapi.tuple_getitem(pair, n)), data.type) for n in (0, 1)]
    c.pyapi.decref(pair)
    return ends


extending.unbox(PointerType)(_unbox)


@intrinsic
def prefetch(_: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        Address(context, builder, args[0]).prefetch(level=2)

    return types.void(at), emit


@inlined
def prefetch_run(at: Pointer, floats: int) -> None:
    for place in range(0, floats, CACHE_LINE):
        prefetch(at + place)


def define_operator(function: Any, signatures: list[Any], emit: Any) -> None:
    """Teach Numba a Python operator on our own types."""
    template = type(f"Simd_{function.__name__}", (templates.ConcreteTemplate,), {"cases": signatures, "key": function})
    templates.infer_global(function)(template)
    for signature in signatures:
        extending.lower_builtin(function, *signature.args)(emit)


def _moved(context: Any, builder: Any, args: Any) -> Address:
    moved: Address = Address(context, builder, args[0]) + args[1]
    return moved


_KINDS = (FLOATS, INDICES)
for _add in (operator.add, operator.iadd):
    define_operator(_add, [kind(kind, types.int64) for kind in _KINDS], lambda c, b, _, args: _moved(c, b, args).value)
define_operator(bool, [types.boolean(FLOATS)], lambda c, b, _, args: cgutils.is_not_null(b, Address(c, b, args[0]).raw))
define_operator(
    operator.getitem,
    [kind.dtype(kind, types.int64) for kind in _KINDS],
    lambda c, b, _, args: _moved(c, b, args).read(),
)
define_operator(
    operator.setitem,
    [types.void(kind, types.int64, kind.dtype) for kind in _KINDS],
    lambda c, b, _, args: b.store(args[2], _moved(c, b, args).checked(1)),
)
