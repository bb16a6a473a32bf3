"""Palettized elements: blocks that each hold a palette, and then a packed index for every element."""

import numpy as np

from netloupe.engine.arrays import Array, DType
from netloupe.io.errors import FormatError

BLOCK_SIZES = {4: 512, 5: 1024, 6: 4096, 7: 8192, 8: 16384}
"""s4nnc's, for each width of index."""
PADDING = {4: 2, 5: 8, 6: 4, 7: 8, 8: 1}
"""s4nnc rounds the number of indices in the last block up to a multiple of this."""
ELEMENTS_AT_ONCE = 1 << 18
ROUNDS = 12


def _padded_length(count: int, bits: int) -> int:
    return (count + -count % PADDING[bits]) * bits // 8


def decode(data: bytes | memoryview, count: int, dtype: DType, bits: int, block: int) -> Array:
    if block <= 0 or block % 8:
        raise FormatError(f"its blocks cannot have {block} elements")
    palette_bytes, (whole, rest) = dtype.itemsize << bits, divmod(count, block)
    stride = palette_bytes + block * bits // 8
    tails = (palette_bytes + -(-rest * bits // 8), palette_bytes + _padded_length(rest, bits)) if rest else (0,)
    if len(data) - whole * stride not in tails:
        raise FormatError(f"it has {len(data)} bytes, but its shape needs {whole * stride + tails[0]}")
    stored, values = np.frombuffer(data, np.uint8), np.empty(count, dtype)

    def look_up(blocks: Array) -> Array:
        palettes = blocks[:, :palette_bytes].copy().view(dtype)
        return np.take_along_axis(palettes, _unpacked(blocks[:, palette_bytes:], bits), axis=1).ravel()

    step = max(1, ELEMENTS_AT_ONCE // block)
    for first in range(0, whole, step):
        last = min(first + step, whole)
        values[first * block : last * block] = look_up(stored[first * stride : last * stride].reshape(-1, stride))
    if rest:
        values[-rest:] = look_up(stored[None, whole * stride :])[:rest]
    return values


def encode(array: Array, bits: int) -> bytearray:
    """The blocks for finite floats, padded as s4nnc needs."""
    values, block, data = array.reshape(-1), BLOCK_SIZES[bits], bytearray()
    whole = values.size - values.size % block
    pieces = [values[:whole][at : at + ELEMENTS_AT_ONCE].reshape(-1, block) for at in range(0, whole, ELEMENTS_AT_ONCE)]
    for blocks in pieces + ([values[None, whole:]] if whole < values.size else []):
        palettes, indices = _clustered(blocks, 1 << bits)
        packed = _packed(indices, bits)[:, : _padded_length(blocks.shape[1], bits)]
        data += np.hstack([palettes.view(np.uint8), packed]).tobytes()
    return data


def _shifts(bits: int) -> Array:
    """Eight indices fill `bits` bytes. These are their places once those bytes lead a big-endian 64-bit word."""
    return np.arange(64 - bits, 63 - 8 * bits, -bits).astype(np.uint64)


def _in_groups(rows: Array, size: int) -> Array:
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % size))).reshape(len(rows), -1, size)


def _unpacked(packed: Array, bits: int) -> Array:
    if bits == 8:
        return packed
    words = np.pad(_in_groups(packed, bits), ((0, 0), (0, 0), (0, 8 - bits))).view(">u8").astype(np.uint64)
    indices: Array = (words >> _shifts(bits)).astype(np.uint8) & ((1 << bits) - 1)
    return indices.reshape(len(packed), -1)


def _packed(indices: Array, bits: int) -> Array:
    words = (_in_groups(indices, 8).astype(np.uint64) << _shifts(bits)).sum(axis=2, keepdims=True)
    packed: Array = words.astype(">u8").view(np.uint8)[:, :, :bits].reshape(len(indices), -1)
    return packed


def _places(ordered: Array, values: Array) -> Array:
    """Row by row, how many of `ordered` are less than each value."""
    return np.stack([row.searchsorted(wanted) for row, wanted in zip(ordered, values, strict=True)])


def _midpoints(centres: Array) -> Array:
    midpoints: Array = centres[:, :-1] / 2 + centres[:, 1:] / 2
    return midpoints


def _clustered(blocks: Array, colours: int) -> tuple[Array, Array]:
    """Each row's palette and indices, by Lloyd's k-means. On sorted values a cluster is a run, so a round is cheap."""
    values = blocks.astype(np.float64)
    ordered = np.sort(values, axis=1)
    with np.errstate(all="ignore"):
        centres, exact = _first_centres(ordered, colours)
        sums = np.pad(ordered.cumsum(axis=1), ((0, 0), (1, 0)))
        for _ in range(ROUNDS):
            cuts = np.pad(_places(ordered, _midpoints(centres)), ((0, 0), (1, 1)))
            cuts[:, -1] = ordered.shape[1]
            means = np.diff(np.take_along_axis(sums, cuts, axis=1)) / np.diff(cuts)
            centres = np.sort(np.where(np.isfinite(means) & ~exact, means, centres), axis=1)
    palettes = centres.clip(ordered[:, :1], ordered[:, -1:]).astype(blocks.dtype)
    return palettes, _places(_midpoints(palettes.astype(np.float64)), values)


def _first_centres(ordered: Array, colours: int) -> tuple[Array, Array]:
    """Spaced by the cube root of the density, which is nearly optimal; and which rows have a centre on every value."""
    gaps = np.diff(ordered / 2, axis=1, prepend=ordered[:, :1] / 2)
    exact = np.count_nonzero(gaps, axis=1, keepdims=True) < colours
    weights = np.cbrt(gaps) ** 2
    weights[:, 0] = weights[np.arange(len(gaps)), (gaps > 0).argmax(axis=1)]  # The least value may be an outlier too.
    # A gap needs one centre however wide it is, so none may weigh more than a centre's share of the rest.
    without_widest = np.sort(weights, axis=1).cumsum(axis=1)[:, : -colours - 1 : -1]
    share = (without_widest / (colours - np.arange(without_widest.shape[1]))).min(axis=1, keepdims=True)
    levels = np.where(exact, gaps > 0, np.minimum(weights, share)).cumsum(axis=1)
    targets = np.where(exact, np.arange(colours), levels[:, -1:] * (np.arange(colours) + 0.5) / colours)
    return np.take_along_axis(ordered, _places(levels, targets).clip(max=ordered.shape[1] - 1), axis=1), exact
