"""Where the tiles of a treemap go. No Qt."""

from collections.abc import Iterator, Sequence

Box = tuple[float, float, float, float]
"""Left, top, width and height."""


def squarified(sizes: Sequence[float], box: Box) -> Iterator[Box]:
    """A box for each size, of an area in proportion and as square as may be. Sizes are positive and descend."""
    x, y, width, height = box
    start, left = 0, sum(sizes)
    while start < len(sizes) and min(width, height) > 0:
        side, scale = min(width, height), width * height / left
        end, total, best = start, 0.0, float("inf")
        while end < len(sizes):
            square = ((total + sizes[end]) * scale / side) ** 2
            if (aspect := max(sizes[start] * scale / square, square / (sizes[end] * scale))) > best:
                break
            end, total, best = end + 1, total + sizes[end], aspect
        thickness, along = total * scale / side, 0.0
        for size in sizes[start:end]:
            length = side * size / total
            yield (x, y + along, thickness, length) if width >= height else (x + along, y, length, thickness)
            along += length
        if width >= height:
            x, width = x + thickness, width - thickness
        else:
            y, height = y + thickness, height - thickness
        start, left = end, left - total
