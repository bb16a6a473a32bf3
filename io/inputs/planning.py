"""What a preparation comes to for one file and one input, and which preparations would make the two fit."""

from dataclasses import replace

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array, is_float, is_number
from netloupe.io.inputs.axes import arranged, located, spatial_axes, spatial_sizes
from netloupe.io.inputs.geometry import SpatialTransform
from netloupe.io.inputs.preparation import FITS, MAX_ELEMENTS, Preparation
from netloupe.io.inputs.readers import Data


def of_one(wanted: ValueType) -> ValueType:
    return replace(wanted, shape=wanted.shape and (1, *wanted.shape[1:]))


def is_slice(sizes: tuple[int, ...], wanted: ValueType) -> bool:
    """Whether a volume of one slice goes to a 2D model."""
    return sizes[2:] == (1,) and len(wanted.shape or ()) == 4


def planned(data: Data, wanted: ValueType, steps: Preparation) -> tuple[Array, range, int | None, SpatialTransform]:
    """A view of the data with its spatial axes side by side, those axes, its channel axis, and what is to be done."""
    array, rank = data.array, data.array.ndim - data.has_channels
    if not (array.size and rank and is_number(array.dtype)):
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
    cropped = SpatialTransform.plan(source, order, [None] * len(source), Preparation(crop=steps.crop)).final
    if data.has_channels and is_slice(cropped, wanted):
        sizes = [*spatial_sizes(wanted.shape, 2, channels), 1]
    else:
        sizes = spatial_sizes(wanted.shape, len(source), channels)
    return array, spatial, channel, SpatialTransform.plan(source, order, sizes, steps)


def offers_for(data: Data, wanted: ValueType, steps: Preparation) -> dict[str, Preparation]:
    """A model whose batch is fixed can be given copies of one sample."""
    steps, batch = replace(steps, repeat=1), wanted.shape[0] if wanted.shape else None
    if (offers := _ways(data, wanted, steps)) or not isinstance(batch, int) or not 1 < batch <= MAX_ELEMENTS:
        return offers
    ways = _ways(data, of_one(wanted), steps) if len(wanted.shape or ()) > 1 else {}
    return {f"{title}, {batch} copies": replace(way, repeat=batch) for title, way in ways.items()}


def _ways(data: Data, wanted: ValueType, steps: Preparation) -> dict[str, Preparation]:
    """Only shapes are worked out, so this is quick."""

    def fits(candidate: Preparation) -> bool:
        try:
            array, spatial, _, geometry = planned(data, wanted, candidate)
        except ValueError:
            return False
        shape = (*array.shape[: spatial.start], *geometry.final, *array.shape[spatial.stop :])
        alike = data.is_picture or len(spatial) == len(spatial_axes(wanted.shape or ()))
        alike |= is_slice(geometry.final, wanted) or (data.has_channels and len(wanted.shape or ()) < 4)
        return alike and arranged(np.broadcast_to(False, shape), wanted, data.has_channels) is not None

    if fits(steps):
        return {"As it is": steps}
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
    if data.is_picture and data.array.shape[-1] == 3 and is_float(data.array.dtype) and not steps.sets_values:
        fitting |= {
            f"{title}, and normalise for ImageNet": replace(way, normalise="imagenet")
            for title, way in list(fitting.items())[:1]
        }
    return dict(reordered) | fitting
