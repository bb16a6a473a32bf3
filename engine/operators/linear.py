"""Matrix products. BLAS multiplies; the pool shares the work out."""

import math
import string

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.workers import for_each
from netloupe.engine.operators import flops
from netloupe.engine.operators.elementwise import sum_to
from netloupe.engine.operators.registry import Unsupported, operator

JOB_PRODUCTS = 1 << 25
NARROWEST_BAND = 192


def product(a: Array, b: Array) -> Array:
    """`a @ b`"""
    if min(a.ndim, b.ndim) < 1 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError("the inner sizes of its operands differ")
    if a.ndim > 2 and b.ndim == 2:
        return product(a.reshape(math.prod(a.shape[:-1]), a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[1])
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


@operator("MatMul", flops=flops.product, contracts=True)
def matmul(a: Array, b: Array) -> Array:
    return product(a, b)


def _as_matrices(upstream: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    if b.ndim == 1:
        upstream, b = upstream[..., None], b[:, None]
    if a.ndim == 1:
        upstream, a = upstream[..., None, :], a[None]
    return upstream, a, b


@matmul.gradient("a")
def _(upstream: Array, a: Array, b: Array) -> Array:
    upstream, _, b = _as_matrices(upstream, a, b)
    return product(upstream, b.mT)


@matmul.gradient("b")
def _(upstream: Array, a: Array, b: Array) -> Array:
    upstream, a, matrix = _as_matrices(upstream, a, b)
    if matrix.ndim == 2:
        upstream, a = upstream.reshape(-1, upstream.shape[-1]), a.reshape(-1, a.shape[-1])
    return product(a.mT, upstream)[..., 0] if b.ndim == 1 else product(a.mT, upstream)


def _turned(matrix: Array, transposed: int) -> Array:
    return matrix.mT if transposed and matrix.ndim > 1 else matrix


@operator("Gemm", since=7, flops=flops.product, contracts=True)
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    y = _scaled(product(_turned(a, transA), _turned(b, transB)), alpha)
    return np.asarray(y if c is None or not beta else y + _scaled(np.broadcast_to(c, y.shape), beta), a.dtype)


@gemm.gradient("a")
def _(upstream: Array, b: Array, alpha: float, transA: int, transB: int) -> Array:
    return _turned(_scaled(product(upstream, _turned(b, not transB)), alpha), transA)


@gemm.gradient("b")
def _(upstream: Array, a: Array, alpha: float, transA: int, transB: int) -> Array:
    rows = _turned(a, transA)
    rows, upstream = rows.reshape(-1, rows.shape[-1]), upstream.reshape(-1, upstream.shape[-1])
    return _scaled(product(upstream.T, rows) if transB else product(rows.T, upstream), alpha)


gemm.gradient("c")(lambda upstream, beta: _scaled(upstream, beta))


def _scaled(array: Array, factor: float) -> Array:
    return array if factor == 1 else array * factor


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


@operator("MatMulInteger", computes=False, flops=flops.product, contracts=True)
def integer_matmul(a: Array, b: Array, a_zero: Array | int | None = None, b_zero: Array | int | None = None) -> Array:
    # float64 holds these sums exactly, and has BLAS.
    a_zero = 0 if a_zero is None else np.reshape(a_zero, (-1, 1)) if np.ndim(a_zero) == 1 < a.ndim else a_zero
    return product(a.astype(np.float64) - a_zero, b.astype(np.float64) - (0 if b_zero is None else b_zero)).astype(
        np.int32
    )


@integer_matmul.gradient("a", "b")
def _(upstream: Array) -> Array:
    raise Unsupported("since it works on integers")
