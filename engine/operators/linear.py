"""Matrix products: by our own kernel for float32, and by BLAS, shared out among the pool, for the rest."""

import math
import string

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
from netloupe.engine.kernels.frozen import derived, is_frozen
from netloupe.engine.kernels.products import choice
from netloupe.engine.kernels.workers import for_each
from netloupe.engine.operators import flops
from netloupe.engine.operators.elementwise import blockwise, sum_to
from netloupe.engine.operators.packed import PackedMatrix
from netloupe.engine.operators.registry import Unsupported, operator

JOB_PRODUCTS = 1 << 25
NARROWEST_BAND = 192
FEWEST_PRODUCTS, FEWEST_ROWS = 1 << 15, 4
"""For the kernel to be worth starting, and for a right operand that changes to be worth packing."""


def product(
    a: Array, b: Array, bias: Array | None = None, epilogue: Epilogue = NOTHING, *, turned: bool = False
) -> Array:
    """`a @ b`, or with `b` turned. That may be `Unread`. `bias` is a vector."""
    inner = b.shape[-1 if turned or b.ndim == 1 else -2] if b.ndim else None
    if not a.ndim or a.shape[-1] != inner:
        raise ValueError("the inner sizes of its operands differ")
    if epilogue is not NOTHING and min(a.ndim, b.ndim) < 2:
        raise Unsupported
    has_kernel = a.dtype == b.dtype == np.float32 and a.size and b.size
    if has_kernel and turned and isinstance(b, PackedMatrix):
        y = np.concatenate([choice.linear(a, -1, band) for band in b.bands()], -1)
        return epilogue.apply(y if bias is None else y + bias, -1)
    if has_kernel and b.ndim == 2 and _is_worth_packing(a.size // inner, b):
        right = choice.right_operand(b, turned=turned)
        return choice.linear(a, -1, right, bias, epilogue)
    b = _turned(b if isinstance(b, np.ndarray) else derived(b, "whole", lambda: np.array(b)), turned)
    is_large = min(a.ndim, b.ndim) > 1 and a.shape[-2] >= FEWEST_ROWS and a.size * b.shape[-1] >= FEWEST_PRODUCTS
    if has_kernel and is_large and epilogue is not NOTHING:
        raise Unsupported
    y = choice.batched(a, b) if has_kernel and is_large else _by_blas(a, b)
    return epilogue.apply(y if bias is None else y + bias, -1)


def _is_worth_packing(rows: int, b: Array) -> bool:
    return rows * b.size >= FEWEST_PRODUCTS and (rows >= FEWEST_ROWS or is_frozen(b))


def _by_blas(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:
        return _by_blas(a.reshape(math.prod(a.shape[:-1]), a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[1])
    if min(a.ndim, b.ndim) < 2:
        return np.asarray(a @ b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    if math.prod(batch) * rows * depth * columns <= JOB_PRODUCTS // 4:
        return np.asarray(a @ b)
    a, b = np.broadcast_to(a, (*batch, rows, depth)), np.broadcast_to(b, (*batch, depth, columns))
    result = buffers.empty((*batch, rows, columns), np.result_type(a, b))
    longer = max(rows, columns)
    band = -(-longer // max(1, min(longer // NARROWEST_BAND, -(-rows * depth * columns // JOB_PRODUCTS) * 2)))
    jobs = [(index, slice(start, start + band)) for index in np.ndindex(batch) for start in range(0, longer, band)]

    def multiply(job: int) -> None:
        index, part = jobs[job]
        top, left = (part, slice(None)) if rows >= columns else (slice(None), part)
        np.matmul(a[index][top], b[index][:, left], out=result[index][top, left])

    for_each(multiply, len(jobs))
    return result


@operator("MatMul", replayable=True, filters=1, channel_axis=-1, flops=flops.product, contracts=True)
def matmul(a: Array, b: Array, *, epilogue: Epilogue = NOTHING) -> Array:
    return product(a, b, None, epilogue)


def _as_matrices(upstream: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    if b.ndim == 1:
        upstream, b = upstream[..., None], b[:, None]
    if a.ndim == 1:
        upstream, a = upstream[..., None, :], a[None]
    return upstream, a, b


@matmul.gradient("a")
def left_gradient(upstream: Array, a: Array, b: Array) -> Array:
    upstream, _, b = _as_matrices(upstream, a, b)
    return product(upstream, b, turned=True)


@matmul.gradient("b")
def right_gradient(upstream: Array, a: Array, b: Array) -> Array:
    upstream, a, matrix = _as_matrices(upstream, a, b)
    if matrix.ndim > 2:
        return product(a.mT, upstream)
    # A weight that is stored turned gets a gradient that lies as it does.
    found = _outer_sums(upstream, a).T if matrix.flags.f_contiguous else _outer_sums(a, upstream)
    return found.reshape(b.shape)


def _outer_sums(x: Array, y: Array) -> Array:
    if x.dtype == y.dtype == np.float32 and x.size * y.shape[-1] >= FEWEST_PRODUCTS:
        return choice.outer_sums(x, y, -1)
    rows = math.prod(x.shape[:-1])
    return _by_blas(x.reshape(rows, x.shape[-1]).T, y.reshape(rows, y.shape[-1]))


def _turned(matrix: Array, transposed: int) -> Array:
    return matrix.mT if transposed and matrix.ndim > 1 else matrix


@operator("Gemm", replayable=True, since=7, filters=1, channel_axis=-1, flops=flops.product, contracts=True)
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    epilogue: Epilogue = NOTHING,
) -> Array:
    a, columns = _turned(a, transA), b.shape[:1] if transB else b.shape[1:]
    if alpha == 1 and (c is None or (beta == 1 and c.shape == columns and c.dtype == a.dtype)):
        return np.asarray(product(a, b, c, epilogue, turned=bool(transB)), a.dtype)
    if epilogue is not NOTHING:
        raise Unsupported
    y = _scaled(product(a, b, turned=bool(transB)), alpha)
    return np.asarray(y if c is None or not beta else y + _scaled(np.broadcast_to(c, y.shape), beta), a.dtype)


@gemm.gradient("a")
def _(upstream: Array, b: Array, alpha: float, transA: int, transB: int) -> Array:
    return _turned(_scaled(product(upstream, b, turned=not transB), alpha), transA)


@gemm.gradient("b")
def _(upstream: Array, a: Array, alpha: float, transA: int, transB: int) -> Array:
    rows = _turned(a, transA)
    return _scaled(_outer_sums(upstream, rows) if transB else _outer_sums(rows, upstream), alpha)


gemm.gradient("c")(lambda upstream, beta: _scaled(upstream, beta))


def _scaled(array: Array, factor: float) -> Array:
    return array if factor == 1 else blockwise(lambda x: x * factor, array)


@operator("Einsum", grows=True, flops=flops.einsum, contracts=True)
def einsum(*xs: Array, equation: str) -> Array:
    return np.asarray(np.einsum(equation.replace(" ", ""), *xs, optimize=len(xs) > 1), xs[0].dtype)


def _spelled_out(equation: str, xs: tuple[Array, ...]) -> tuple[list[str], str]:
    """The operands' and the result's subscripts, with letters for the ellipsis and the result stated."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    terms = left.split(",")
    hidden = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, xs, strict=True)]
    dots = spare[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    terms = [term.replace("...", dots[len(dots) - count :]) for term, count in zip(terms, hidden, strict=True)]
    return terms, result.replace("...", dots)


@einsum.gradient("xs")
def _(upstream: Array, *xs: Array, equation: str) -> list[Array]:
    terms, result = _spelled_out(equation, xs)
    gradients = []
    for place, (term, x) in enumerate(zip(terms, xs, strict=True)):
        others, operands = [result, *terms[:place], *terms[place + 1 :]], [upstream, *xs[:place], *xs[place + 1 :]]
        letters = "".join(dict.fromkeys(term))
        met = "".join(letter for letter in letters if letter in "".join(others))
        found = np.einsum(f"{','.join(others)}->{met}", *operands, optimize=len(xs) > 1)
        found = np.expand_dims(found, [axis for axis, letter in enumerate(letters) if letter not in met])
        gradients.append(gradient := np.zeros(x.shape, upstream.dtype))
        # For a repeated letter this is a view of the diagonal.
        cells = np.einsum(f"{term}->{letters}", gradient) if len(letters) < len(term) else gradient
        cells[...] = sum_to(np.broadcast_to(found, np.broadcast_shapes(found.shape, cells.shape)), cells.shape)
    return gradients
