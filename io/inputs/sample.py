"""From the data of a file to an array that fits a model's input."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, ValueType
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.model.fitting import converted
from netloupe.io.inputs.alignment import OtherGrid, aligned
from netloupe.io.inputs.axes import arranged
from netloupe.io.inputs.geometry import SpatialTransform
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.intensity import adjusted
from netloupe.io.inputs.planning import is_slice, of_one, offers_for, planned
from netloupe.io.inputs.preparation import AS_IT_IS, MAX_ELEMENTS, Preparation
from netloupe.io.inputs.readers import MOST_LABELS, Data
from netloupe.io.processors.tokenizer import Encoding


@dataclass(frozen=True, eq=False)
class Sample:
    """An array that fits a model's input, and where in the world it lies."""

    array: Array
    path: Path | None = None
    affine: Array | None = None
    """Of a scan: from indices along the spatial axes of `array` to world coordinates."""
    spacing: tuple[float, ...] | None = None
    """Of a scan: a voxel's size along each spatial axis of `array`."""
    geometry: SpatialTransform | None = None
    """What was done to the file's spatial axes, if anything."""
    preparation: Preparation = AS_IT_IS
    grid: Grid | None = None
    """Of a scan, before it was prepared. `affine` and `spacing` are in its unit."""
    encoding: Encoding | None = None
    """Of the input that holds a text's ids. Padding may follow its tokens."""
    rate: int | None = None
    """Of a waveform, in hertz."""


def leading(samples: Mapping[str, Sample]) -> Sample | None:
    """The input that the targets follow: the first volume, or else any other, and a prepared one before the rest."""
    return max(
        samples.values(),
        key=lambda each: (bool(each.grid), bool(each.geometry), each.preparation.repeat > 1),
        default=None,
    )


class InputShapeError(InputError):
    """A file of the wrong size, with the preparations that would make it fit, by their titles."""

    def __init__(self, message: str, name: str, offers: dict[str, Preparation]) -> None:
        super().__init__(message)
        self.name, self.offers = name, offers


def prepared(
    data: Data, path: Path, name: str, wanted: ValueType, steps: Preparation = AS_IT_IS, like: Sample | None = None
) -> Sample:
    """`like` is an earlier input of the same model. Inputs that the user has turned differently are left so."""
    if steps.rate and steps.rate != data.rate:
        raise InputError(f"{path}: it cannot be used as '{name}': 'rate' is for a recording that a model is fed.")
    if like and like.grid and (steps.axes, steps.flip) == (like.preparation.axes, like.preparation.flip):
        with suppress(OtherGrid):  # Such as the two scans that a model is to register.
            data = aligned(data, like.grid)
    if wanted.dtype is not None and not is_float(wanted.dtype):
        data = data.with_whole_labels()
    result, geometry = data, None
    if replace(steps, repeat=1, rate=0) != AS_IT_IS:
        with refusing(path, name):
            result, geometry = _taken_through(data, wanted, steps)
    array = arranged(result.array, of_one(wanted) if steps.repeat > 1 else wanted, data.has_channels)
    if array is not None and steps.repeat > 1:
        if not array.ndim or array.size * steps.repeat > MAX_ELEMENTS:
            raise InputError(f"{path}: {steps.repeat:,} copies of {shape_text(array.shape)} cannot be made.")
        array = array.repeat(steps.repeat, 0)
    if array is None or not wanted.admits(array.shape):
        after = f" ({shape_text(result.shape)} once prepared)" if result.shape != data.shape else ""
        message = f"{path}: its data is {shape_text(data.shape)}{after}, but '{name}' takes {shape_text(wanted.shape)}."
        raise InputShapeError(message, name, offers_for(data, wanted, steps))
    with refusing(path, name):
        array = converted(array, array.dtype if wanted.dtype is None else wanted.dtype)
    return Sample(np.array(array, order="C"), path, *_placed(result, wanted), geometry, steps, data.grid)


def _placed(data: Data, wanted: ValueType) -> tuple[Array | None, tuple[float, ...] | None]:
    """The affine and the spacing. A 2D model that is fed one slice has only the other two axes."""
    sizes = data.array.shape[:-1]
    if data.affine is not None and data.spacing:
        if is_slice(sizes, wanted):
            return data.affine, data.spacing[:2]
        if is_slice(sizes[::-1], wanted):
            return data.affine[:, [1, 2, 0, 3]], data.spacing[1:]
    return data.affine, data.spacing


@contextmanager
def refusing(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: it cannot be used as '{name}': {str(error).rstrip('.')}.") from error


def moved(data: Data, array: Array, geometry: SpatialTransform) -> Data:
    """`data` with the array that `geometry` has made of it."""
    affine = None if data.affine is None else geometry.affine(data.affine)
    return replace(data, array=array, affine=affine, spacing=data.spacing and geometry.spacing(data.spacing))


def _taken_through(data: Data, wanted: ValueType, steps: Preparation) -> tuple[Data, SpatialTransform | None]:
    array, spatial, channel, geometry = planned(data, wanted, steps)
    dtype = wanted.dtype or array.dtype
    whole, white = not is_float(dtype), 255 if array.dtype == np.uint8 else 1
    # Whole numbers are ids or labels, which cannot be blended, unless they are a photograph's.
    is_photograph = whole and data.is_picture and _has_shades(array, dtype.itemsize)
    if steps.filter and not data.is_picture:
        raise ValueError("'filter' is for a picture")
    nearest = whole and not is_photograph
    array = geometry.sampled(array, spatial.start, nearest=nearest, filter="" if nearest else steps.filter)
    if is_photograph:
        array = np.rint(array).astype(data.array.dtype)
    array = adjusted(array, spatial, channel, steps, white)
    if wanted.dtype is not None:
        array = converted(array, wanted.dtype)
    array = geometry.padded(array, spatial.start, converted(np.array(steps.fill), array.dtype))
    return moved(data, array, geometry), None if geometry.is_identity else geometry


def _has_shades(picture: Array, input_bytes: int) -> bool:
    return picture.shape[-1] > 1 or (input_bytes <= 2 and len(np.unique(picture)) > MOST_LABELS)
