"""The steps that prepare a scan, as data. Axes are numbered as the steps before have left them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Orient:
    """Turn and flip the axes so that they run most nearly towards these sides, such as RAS or LPS."""

    codes: str = "RAS"


@dataclass(frozen=True)
class Transpose:
    """As `numpy.transpose`. nnU-Net reverses the file's axes first, so its order is `2 - axis` of the plans'."""

    order: tuple[int, ...]


@dataclass(frozen=True)
class Crop:
    """To the box around the foreground of all channels."""

    foreground: Literal["nonzero", "positive"] = "nonzero"
    margin: tuple[int, ...] = (0, 0, 0)
    pads: bool = False
    """Whether a margin that reaches beyond the scan is filled with zeros, or left out."""


@dataclass(frozen=True)
class Resample:
    spacing: tuple[float, ...]
    """In millimetres, for three axes. An axis with 0 is left as it is."""
    order: Literal[0, 1, 3] = 3
    """Nearest, linear, or a cubic B-spline."""
    align: Literal["edges", "first"] = "edges"
    """What stays put: the volume's outer edges, as in nnU-Net, or the centre of its first voxel, as in MONAI."""
    thick_slices: Literal["auto", "always", "never"] = "never"
    """Whether the coarsest axis is resampled apart. `auto` does so if it is over three times the finest."""
    thick_order: Literal[0, 1, 3] = 0


@dataclass(frozen=True, kw_only=True)
class IntensityStep:
    channels: tuple[int, ...] = ()
    """Those that it applies to. By default all."""


@dataclass(frozen=True)
class Clip(IntensityStep):
    low: float | None
    high: float | None
    percentiles: bool = False
    """Whether the bounds are percentiles, from 0 to 100, of each channel."""


@dataclass(frozen=True)
class Normalize(IntensityStep):
    """`(x - subtract) / divide`."""

    subtract: float
    divide: float


@dataclass(frozen=True)
class ZScore(IntensityStep):
    within: Literal["all", "nonzero", "mask"] = "all"
    """The voxels that count and change. The mask is what is non-zero in any channel, with its holes filled."""
    channel_wise: bool = True


@dataclass(frozen=True)
class MinMax(IntensityStep):
    """The least value becomes `low`, and the greatest `high`."""

    low: float = 0.0
    high: float = 1.0
    channel_wise: bool = True


Step = Orient | Transpose | Crop | Resample | Clip | Normalize | ZScore | MinMax
