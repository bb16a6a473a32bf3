"""Sequences of tensors, maps and optional values. An optional value is what it holds, or None."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from netloupe.engine.arrays import Array, widened
from netloupe.engine.model.sequences import SequenceGradient, TensorSequence, is_tensor
from netloupe.engine.operators.attributes import ints
from netloupe.engine.operators.registry import operator

_operator = partial(operator, computes=False, containers=True)


def sequence_of(value: TensorSequence | Iterable[Array]) -> TensorSequence:
    """One that is fed to the model comes as an array."""
    return value if isinstance(value, TensorSequence) else TensorSequence(map(np.asarray, value))


def zero_gradient(value: Any) -> Any:
    if isinstance(value, TensorSequence):
        return SequenceGradient(len(value))
    return np.zeros_like(widened(value)) if is_tensor(value) else None


def _place(position: Array | None, sequence: TensorSequence, last: int) -> int:
    """From the front. By default it is the `last` that is allowed."""
    place = last if position is None else int(position.item())
    if not -len(sequence) <= place <= last:
        raise ValueError(f"a sequence of {len(sequence)} has no position {place}")
    return place + len(sequence) * (place < 0)


def _part(gradient: SequenceGradient, place: int, tensor: Array) -> Array:
    found: Array = gradient.parts[place] if place in gradient.parts else zero_gradient(tensor)
    return found


@_operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> TensorSequence:
    return TensorSequence()


@_operator("SequenceConstruct")
def sequence_construct(*tensors: Array) -> TensorSequence:
    return TensorSequence(tensors)


@sequence_construct.gradient("tensors")
def _(upstream: SequenceGradient, *tensors: Array) -> list[Array]:
    return [_part(upstream, place, each) for place, each in enumerate(tensors)]


@_operator("SequenceLength")
def sequence_length(sequence: TensorSequence) -> Array:
    return np.array(len(sequence), np.int64)


@_operator("SequenceAt")
def sequence_at(sequence: TensorSequence, position: Array) -> Array:
    return sequence_of(sequence)[_place(position, sequence, len(sequence) - 1)]


@sequence_at.gradient("sequence")
def _(upstream: Array, sequence: TensorSequence, position: Array) -> SequenceGradient:
    return SequenceGradient(len(sequence), {_place(position, sequence, len(sequence) - 1): upstream})


@_operator("SequenceInsert")
def sequence_insert(sequence: TensorSequence, tensor: Array, position: Array | None = None) -> TensorSequence:
    if (place := _place(position, sequence, len(sequence))) == len(sequence):
        return sequence_of(sequence).appended(tensor)
    tensors = list(sequence_of(sequence))
    return TensorSequence((*tensors[:place], tensor, *tensors[place:]))


@sequence_insert.gradient("sequence", "tensor")
def _(
    upstream: SequenceGradient, sequence: TensorSequence, tensor: Array, position: Array | None
) -> tuple[SequenceGradient, Array]:
    parts = upstream.parts
    if (place := _place(position, sequence, len(sequence))) < len(sequence):
        parts = {number - (number > place): each for number, each in upstream.items() if number != place}
    return SequenceGradient(len(sequence), parts), _part(upstream, place, tensor)


@_operator("SequenceErase")
def sequence_erase(sequence: TensorSequence, position: Array | None = None) -> TensorSequence:
    place = _place(position, sequence, len(sequence) - 1)
    return TensorSequence(each for number, each in enumerate(sequence_of(sequence)) if number != place)


@sequence_erase.gradient("sequence")
def _(upstream: SequenceGradient, sequence: TensorSequence, position: Array | None) -> SequenceGradient:
    place = _place(position, sequence, len(sequence) - 1)
    return SequenceGradient(len(sequence), {number + (number >= place): each for number, each in upstream.items()})


@_operator("ConcatFromSequence")
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Array:
    if not len(sequence):
        raise ValueError("the sequence is empty")
    return np.stack(list(sequence), axis) if new_axis else np.concatenate(list(sequence), axis)


@concat_from_sequence.gradient("sequence")
def _(upstream: Array, sequence: TensorSequence, axis: int, new_axis: int) -> SequenceGradient:
    sizes = [1 if new_axis else each.shape[axis] for each in sequence]
    return SequenceGradient(len(sequence), dict(enumerate(_cut(upstream, sizes, axis, keepdims=not new_axis))))


def _cut(x: Array, sizes: list[int], axis: int, keepdims: bool) -> list[Array]:
    parts = np.split(x, np.cumsum(sizes[:-1], dtype=np.int64), axis) if sizes else []
    return parts if keepdims else [each.squeeze(axis) for each in parts]


def _sizes(length: int, split: Array | None) -> list[int]:
    if split is not None and split.ndim:
        if sum(sizes := list(ints(split))) != length or min(sizes, default=0) < 0:
            raise ValueError(f"an axis of {length} cannot be split into {sizes}")
        return sizes
    if (size := 1 if split is None else int(split)) < 1:
        raise ValueError(f"an axis cannot be split into parts of {size}")
    return [min(size, length - start) for start in range(0, length, size)]


@_operator("SplitToSequence")
def split_to_sequence(x: Array, split: Array | None = None, *, axis: int = 0, keepdims: int = 1) -> TensorSequence:
    sizes = _sizes(x.shape[normalize_axis_index(axis, x.ndim)], split)
    return TensorSequence(_cut(x, sizes, axis, bool(keepdims) or split is not None))


@split_to_sequence.gradient("x")
def _(upstream: SequenceGradient, x: Array, split: Array | None, axis: int, keepdims: int) -> Array:
    gradient: Array = zero_gradient(x)
    pieces = split_to_sequence(gradient, split, axis=axis, keepdims=keepdims)
    for place, each in upstream.items():
        pieces[place][...] = each
    return gradient


@_operator("Optional")
def optional(value: Any = None, *, type: object = None) -> Any:
    return value


@_operator("OptionalHasElement")
def optional_has_element(value: Any = None) -> Array:
    return np.array(value is not None)


@_operator("OptionalGetElement")
def optional_get_element(value: Any) -> Any:
    if value is None:
        raise ValueError("the optional value is empty")
    return value


optional.gradient("value")(lambda upstream: upstream)
optional_get_element.gradient("value")(lambda upstream: upstream)


@operator("ZipMap", domain="ai.onnx.ml", computes=False, view=True, passthrough=True)
def zip_map(x: Array, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()) -> Array:
    """A map from labels to scores for each row stays a row, which can be shown, compared and explained."""
    labels = len(classlabels_int64s) + len(classlabels_strings)
    if x.ndim not in (1, 2) or x.shape[-1] != labels:
        raise ValueError(f"it needs rows with a score for each of its {labels} labels")
    return x


zip_map.shape(lambda x: x)
zip_map.gradient("x")(lambda upstream: upstream)
