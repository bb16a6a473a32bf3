"""A target is read like an input, except that a loss over classes also takes a map of class indices."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, ValueType
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.training.losses import OVER_CLASSES
from netloupe.io.samples import Sample, read_data
from netloupe.io.samples.geometry import Geometry
from netloupe.io.samples.preparation import Preparation
from netloupe.io.samples.readers import Data, Reader
from netloupe.io.samples.sample import Misfit, moved, prepared, refusing

MOST_LABELS = 64
"""Under a loss that is not over classes, whole numbers of more values than this are taken for intensities."""


def load_target(
    path: str | PathLike[str],
    name: str,
    value_type: ValueType | None = None,
    loss: str = "mse",
    like: Sample | None = None,
    *,
    read: Reader = read_data,
) -> Sample:
    """Read a file as what the value `name`, whose classes lie along axis 1, should be under this loss.

    It is reordered, flipped, cropped, resized and padded as the input `like` was, but its values are left alone.
    """
    file, value_type = Path(path), value_type or ValueType()

    def load(wanted: ValueType) -> Sample:
        data = read(file, name, wanted)
        if like and like.geometry:
            with refusing(file, name):
                data = _following(data, like.geometry, wanted, loss)
        if like and like.copies > 1:
            with suppress(Misfit):  # The file may hold a target for each copy.
                return prepared(data, file, name, wanted, Preparation(repeat=like.copies))
        try:
            return prepared(data, file, name, wanted)
        except Misfit as error:
            raise InputError(f"{error} A target is cropped or resized only along with its input.") from error

    shape = value_type.shape
    if loss in OVER_CLASSES and shape and len(shape) > 1:
        try:
            labels = load(ValueType(np.dtype(np.int64), (shape[0], 1, *shape[2:])))
        except InputError:
            labels = None  # It holds probabilities, or is of the wrong size, which is reported below.
        # With a single class, a picture of 0 and 255 is a mask too, and is scaled below.
        if labels and (
            (shape[1] != 1 and loss != "binary_cross_entropy") or (shape[1] == 1 and labels.array.max() <= 1)
        ):
            return labels
    return load(value_type)


def _following(data: Data, geometry: Geometry, wanted: ValueType, loss: str) -> Data:
    shape, count = data.array.shape, len(geometry.source)
    if wanted.shape is not None and len(wanted.shape) <= count:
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
    array = geometry.sampled(data.array, first, nearest=resizes and _are_labels(data.array, wanted, loss))
    return moved(data, geometry.padded(array, first), geometry)


def _are_labels(array: Array, wanted: ValueType, loss: str) -> bool:
    if wanted.dtype is not None and not is_float(wanted.dtype):
        return True
    values = np.unique(array)
    return bool((values == np.rint(values)).all()) and (loss in OVER_CLASSES or len(values) <= MOST_LABELS)
