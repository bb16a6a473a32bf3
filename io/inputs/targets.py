"""A target is read like an input, except that it follows its input's geometry, and that labels stay labels."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, ValueType
from netloupe.engine.arrays import Array, is_float, is_number, shape_text
from netloupe.engine.objectives.losses import OVER_CLASSES
from netloupe.engine.probabilities import activation_for
from netloupe.io.inputs import Sample, read_data
from netloupe.io.inputs.alignment import aligned
from netloupe.io.inputs.axes import spatial_sizes
from netloupe.io.inputs.geometry import SpatialTransform
from netloupe.io.inputs.masks import Coding, class_indices, coding_of, values_of
from netloupe.io.inputs.pixels import channels_wanted
from netloupe.io.inputs.planning import is_slice
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.inputs.readers import MOST_LABELS, Data, Reader
from netloupe.io.inputs.sample import InputShapeError, moved, prepared, refusing

WHITE = 255
OF_LABELS = tuple(loss for loss in OVER_CLASSES if loss != "binary_cross_entropy")
"""The losses under which classes compete, unless there is only one."""


def load_target(
    path: str | PathLike[str],
    name: str,
    value_type: ValueType | None = None,
    loss: str = "mse",
    like: Sample | None = None,
    *,
    read: Reader = read_data,
    coding: Coding | None = None,
) -> Sample:
    """Read a file as what the value `name`, whose classes lie along axis 1, should be under this loss.

    It is turned to lie on the input `like`, and reordered, flipped, cropped, resized and padded as that was.
    `coding` is that of the data set, if it is a picture in one.
    """
    file, output = Path(path), value_type or ValueType()
    data = read(file, name, output).with_whole_labels()
    with refusing(file, name):
        data = _on_scan(_with_values(data, output, loss, coding), like, output)
        if like and like.geometry:
            data = _following(data, like.geometry, output, loss)
    if takes_indices(output, loss) and (indices := _as_indices(data, file, name, output, like)):
        with refusing(file, name):
            _check_classes(indices.array, _classes(output))
        return indices
    try:
        target = _fitted(data, file, name, output, like)
    except InputShapeError as error:
        advice = "A target is cropped or resized only along with its input."
        if _as_indices(data, file, name, output, like):
            advice = "It holds class indices: use --loss cross_entropy."
        raise InputError(f"{error} {advice}") from error
    if loss in OVER_CLASSES and output.shape:
        with refusing(file, name):
            _check_probabilities(target.array)
    return target


def target_and_loss(load: Callable[[str], Sample], loss: str | None) -> tuple[str, Sample]:
    """`load` reads a target for a loss. With none chosen, that is mse, or cross-entropy for class indices."""
    if loss is None:
        with suppress(InputError):
            return "mse", load("mse")
    return loss or "cross_entropy", load(loss or "cross_entropy")


def activation_shown(target: Array, output: ValueType, loss: str) -> str | None:
    """Of a target that was read for this loss. None if it holds no classes, as a photograph does not."""
    if target.ndim < 2 or target.ndim != len(output.shape or ()):
        return None
    if not (loss in OVER_CLASSES or ((target == 0) | (target == 1)).all()):
        return None
    return activation_for(target, 1) or "softmax"


def _classes(output: ValueType) -> int | None:
    return output.shape[1] if output.shape and output.shape[1:] and isinstance(output.shape[1], int) else None


def takes_indices(output: ValueType, loss: str) -> bool:
    """Whether the loss is over several classes along axis 1. A picture's single channel may as well come last."""
    shape = output.shape or ()
    is_single = _classes(output) == 1 or (len(shape) == 4 and shape[-1] == 1 and shape[-2] != 1)
    return loss in OF_LABELS and not is_single


def _with_values(data: Data, output: ValueType, loss: str, coding: Coding | None) -> Data:
    """A picture's labels or shades. Among two classes or one, white is the foreground in other files too."""
    pixels, shape = data.pixels, output.shape
    if not pixels:
        is_binary = loss == "binary_cross_entropy" or (loss in OVER_CLASSES and _classes(output) in (1, 2))
        is_white = is_binary and data.array.size > 1 and is_number(data.array.dtype) and data.array.max() == WHITE
        return replace(data, array=data.array == WHITE) if is_white and np.isin(data.array, (0, WHITE)).all() else data
    if output.dtype is not None and not is_float(output.dtype):
        return data
    if takes_indices(output, loss) and (shape is None or len(shape) > 3):
        return replace(data, array=class_indices(pixels, _classes(output)))
    coding = coding_of([pixels]) if coding is None else coding
    holds_labels = bool(coding & (Coding.MASK | Coding.LABELS))
    channels = channels_wanted(shape) or (1 if holds_labels else data.array.shape[-1])
    values = values_of(pixels, coding, channels, are_probabilities=loss in OVER_CLASSES)
    return replace(data, array=values.astype(np.float32, copy=False))


def _on_scan(data: Data, like: Sample | None, output: ValueType) -> Data:
    """Unless the input was prepared, the output may have a size of its own, and the target has that."""
    if not (like and like.grid):
        return data
    scan = like.grid
    if like.geometry or not data.grid or sorted(data.grid.sizes) == sorted(scan.sizes):
        return aligned(data, scan)
    wanted = spatial_sizes(output.shape, 2 if is_slice(scan.shape, output) else len(scan.shape), None)
    return aligned(data, scan, tuple(size or own for size, own in zip(wanted, scan.shape, strict=False)))


def _following(data: Data, geometry: SpatialTransform, output: ValueType, loss: str) -> Data:
    shape, count = data.array.shape, len(geometry.source)
    if output.shape is not None and len(output.shape) <= count and not data.has_channels and shape != geometry.source:
        return data  # A class or a score has no geometry.
    starts = [0] if data.has_channels else reversed(range(len(shape) - count + 1))
    first = next((start for start in starts if shape[start : start + count] == geometry.source), None)
    if first is None:
        if data.has_channels or sum(size > 1 for size in shape) >= max(2, count):
            raise ValueError(
                f"it is {shape_text(data.shape)} and its input's file is {shape_text(geometry.source)}, "
                "so the two cannot be prepared alike"
            )
        return data
    resizes = geometry.resized != tuple(map(len, geometry.region))
    array = geometry.sampled(data.array, first, nearest=resizes and _are_labels(data.array, output, loss))
    return moved(data, geometry.padded(array, first), geometry)


def _are_labels(array: Array, output: ValueType, loss: str) -> bool:
    if array.dtype == bool or (output.dtype is not None and not is_float(output.dtype)):
        return True
    values = np.unique(array)
    return bool((values == np.rint(values)).all()) and (loss in OVER_CLASSES or len(values) <= MOST_LABELS)


def _as_indices(data: Data, file: Path, name: str, output: ValueType, like: Sample | None) -> Sample | None:
    """None if it holds fractions, or has not the output's shape with one class."""
    if not output.shape or len(output.shape) < 2 or _classes(output) == 1:
        return None
    try:
        return _fitted(data, file, name, ValueType(np.dtype(np.int64), (output.shape[0], 1, *output.shape[2:])), like)
    except InputError:
        return None


def _fitted(data: Data, file: Path, name: str, wanted: ValueType, like: Sample | None) -> Sample:
    if like and like.preparation.repeat > 1:
        with suppress(InputShapeError):  # The file may hold a target for each copy.
            return prepared(data, file, name, wanted, Preparation(repeat=like.preparation.repeat))
    return prepared(data, file, name, wanted)


def _check_classes(labels: Array, classes: int | None) -> None:
    if classes and (strays := labels[(labels < 0) | (labels >= classes)]).size:
        raise ValueError(
            f"it holds {strays.max()}, but the classes are 0 to {classes - 1}. Give each of its labels a class"
        )


def _check_probabilities(array: Array) -> None:
    if (strays := array[(array < -1e-5) | (array > 1 + 1e-5)]).size:
        raise ValueError(f"it holds {float(strays.max()):g}, but a probability lies between 0 and 1")
