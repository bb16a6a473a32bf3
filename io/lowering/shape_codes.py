"""The shapes that MXNet and TVM write in codes. Sizes are taken at run time, so any input will do."""

from collections.abc import Sequence

from netloupe.io.lowering.builder import CannotLower, Lowering

KEEP, INFER, REST, MERGE, DIVIDE = 0, -1, -2, -3, -4


def coded_shape(emit: Lowering, x: str, codes: Sequence[int], *, literal_zero: bool = False) -> str:
    """0 keeps an axis, -1 infers one, -2 keeps the rest, -3 merges two, and -4 splits one into the next two sizes."""
    sizes, axis, remaining, spent = [], 0, iter(codes), False
    for code in remaining:
        keeps = code == KEEP and not literal_zero
        if code < DIVIDE or (spent and (keeps or code < INFER)):
            raise CannotLower(f"its shape cannot be {tuple(codes)}")
        if code == REST:
            sizes.append(emit("Shape", x, start=axis))
            spent = True
        elif code == MERGE:
            sizes.append(emit("Mul", emit.size(x, axis), emit.size(x, axis + 1)))
            axis += 1
        elif code == DIVIDE:
            parts = next(remaining, 0), next(remaining, 0)
            if 0 in parts or min(parts) < INFER or max(parts) < 1:
                raise CannotLower("-4 in its shape must be followed by two sizes, of which one may be -1")
            other = emit("Div", emit.size(x, axis), emit.integers([max(parts)]))
            sizes += [other if part == INFER else emit.integers([part]) for part in parts]
        else:
            sizes.append(emit.size(x, axis) if keeps else emit.integers([code]))
        axis += 1
    return emit("Concat", *sizes, axis=0)
