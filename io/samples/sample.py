"""From the data of a file to an array that fits a model's input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, ValueType
from netloupe.engine.arrays import Array, is_float, is_number, shape_text
from netloupe.engine.model.fitting import converted
from netloupe.io.samples.axes import arranged, located, spatial_axes, spatial_sizes
from netloupe.io.samples.geometry import Geometry
from netloupe.io.samples.intensity import adjusted
from netloupe.io.samples.preparation import AS_IT_IS, FITS, Preparation
from netloupe.io.samples.readers import Data


@dataclass(frozen=True, eq=False)
class Sample:
    """An array that fits a model's input, and where in the world it lies."""

    array: Array
    path: Path | None = None
    affine: Array | None = None
    """Of a NIfTI volume: from indices along the spatial axes of `array` to world coordinates."""
    spacing: tuple[float, ...] | None = None
    """Of a NIfTI volume: a voxel's size along each spatial axis of `array`."""
    geometry: Geometry | None = None
    """What was done to the file's spatial axes, if anything."""


class Misfit(InputError):
    """A file of the wrong size, with the preparations that would make it fit, by their titles."""

    def __init__(self, message: str, name: str, offers: dict[str, Preparation]) -> None:
        super().__init__(message)
        self.name, self.offers = name, offers


def prepared(data: Data, path: Path, name: str, wanted: ValueType, steps: Preparation = AS_IT_IS) -> Sample:
    if steps == AS_IT_IS:
        result, geometry = data, None
    else:
        with refusing(path, name):
            result, geometry = _taken_through(data, wanted, steps)
    if (array := arranged(result.array, wanted, data.has_channels)) is None:
        after = f" ({shape_text(result.shape)} once prepared)" if result.shape != data.shape else ""
        message = f"{path}: its data is {shape_text(data.shape)}{after}, but '{name}' takes {shape_text(wanted.shape)}."
        raise Misfit(message, name, _offers(data, wanted, steps))
    with refusing(path, name):
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        array = converted(native, native.dtype if wanted.dtype is None else wanted.dtype)
    spacing = result.spacing[:2] if result.spacing and _is_slice(result.array.shape[:-1], wanted) else result.spacing
    return Sample(np.array(array, order="C"), path, result.affine, spacing, geometry)


@contextmanager
def refusing(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: it cannot be used as '{name}': {str(error).rstrip('.')}.") from error


def moved(data: Data, array: Array, geometry: Geometry) -> Data:
    """`data` with the array that `geometry` has made of it."""
    affine = None if data.affine is None else geometry.affine(data.affine)
    return replace(data, array=array, affine=affine, spacing=data.spacing and geometry.spacing(data.spacing))


def _is_slice(sizes: tuple[int, ...], wanted: ValueType) -> bool:
    """Whether a volume of one slice goes to a 2D model."""
    return sizes[2:] == (1,) and len(wanted.shape or ()) == 4


def _planned(data: Data, wanted: ValueType, steps: Preparation) -> tuple[Array, range, int | None, Geometry]:
    """A view of the data with its spatial axes side by side, those axes, its channel axis, and what is to be done."""
    array, rank = data.array, data.array.ndim - data.has_channels
    if not (array.size and rank and is_number(array.dtype.newbyteorder("="))):
        raise ValueError("only an array of numbers can be prepared")
    if steps.axes and len(steps.axes) != rank:
        raise ValueError(f"'axes' names {len(steps.axes)} axes, but it has {rank}")
    axes = list(steps.axes or range(rank))
    channel: int | None
    if data.has_channels:
        spatial, channel = range(rank), rank
    else:
        spatial, channel = located(array.transpose(axes).shape, wanted.shape)
    chosen = axes[spatial.start : spatial.stop]
    array = array.transpose([*axes[: spatial.start], *sorted(chosen), *axes[spatial.stop :], *range(rank, array.ndim)])
    source, order = array.shape[spatial.start : spatial.stop], tuple(map(sorted(chosen).index, chosen))
    channels = array.shape[-1] if data.has_channels else None
    cropped = Geometry.plan(source, order, [None] * len(source), Preparation(crop=steps.crop)).final
    if data.has_channels and _is_slice(cropped, wanted):
        sizes = [*spatial_sizes(wanted.shape, 2, channels), 1]
    else:
        sizes = spatial_sizes(wanted.shape, len(source), channels)
    return array, spatial, channel, Geometry.plan(source, order, sizes, steps)


def _taken_through(data: Data, wanted: ValueType, steps: Preparation) -> tuple[Data, Geometry | None]:
    array, spatial, channel, geometry = _planned(data, wanted, steps)
    dtype = wanted.dtype or array.dtype.newbyteorder("=")
    whole, white = not is_float(dtype), 255 if array.dtype == np.uint8 else 1
    # Whole numbers are ids or labels, which cannot be blended, unless they are a picture's.
    array = geometry.sampled(array, spatial.start, nearest=whole and not data.is_picture)
    if whole and data.is_picture:
        array = np.rint(array).astype(data.array.dtype)
    array = adjusted(array.astype(array.dtype.newbyteorder("="), copy=False), spatial, channel, steps, white)
    if wanted.dtype is not None:
        array = converted(array, wanted.dtype)
    array = geometry.padded(array, spatial.start, converted(np.array(steps.fill), array.dtype))
    return moved(data, array, geometry), None if geometry.is_identity else geometry


def _offers(data: Data, wanted: ValueType, steps: Preparation) -> dict[str, Preparation]:
    """Only shapes are worked out, so this is quick."""

    def fits(candidate: Preparation) -> bool:
        try:
            array, spatial, _, geometry = _planned(data, wanted, candidate)
        except ValueError:
            return False
        shape = (*array.shape[: spatial.start], *geometry.final, *array.shape[spatial.stop :])
        alike = data.is_picture or len(spatial) == len(spatial_axes(wanted.shape or ()))
        alike |= _is_slice(geometry.final, wanted) or (data.has_channels and len(wanted.shape or ()) < 4)
        return alike and arranged(np.broadcast_to(False, shape), wanted, data.has_channels) is not None

    rank = data.array.ndim - data.has_channels
    orders = {"Reverse the axes": tuple(reversed(range(rank)))}
    if not data.has_channels and rank > 2:
        batch = rank == len(wanted.shape or ())
        orders = {"Put the channels first": (*range(batch), rank - 1, *range(batch, rank - 1))} | orders
    offers = {title: replace(steps, axes=axes) for title, axes in orders.items()}
    for base in (steps, next(iter(offers.values())))[: 1 if data.has_channels else 2]:
        ways = ("cover", "resize", "centre") if data.is_picture else ("centre", "resize")
        if fitting := {FITS[fit]: each for fit in ways if fits(each := replace(base, fit=fit, size=()))}:
            break
    reordered = [(title, each) for title, each in offers.items() if fits(each)][:1]
    return dict(reordered) | fitting
