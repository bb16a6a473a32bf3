"""What an array's axes mean, and which of them are drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from netloupe.engine.model.boxes import Box, whole
from netloupe.engine.viewing.anatomy import plane_name, world_axis

SPATIAL = ("D", "H", "W")
Position = tuple[int, ...]
Plane = tuple[int, ...]
"""The axes that run down and across. A line has only one, and a scalar none."""
Spans = Mapping[int, range]
"""A selection: ranges along some axes. Along the others it lies at the present position."""


@dataclass(frozen=True)
class Axes:
    shape: tuple[int, ...]
    names: tuple[str, ...]
    shown: tuple[int, ...]
    """The axes that are drawn: up to three."""
    channel: int | None
    towards: tuple[str, ...] = ()
    """Of a scan: for each axis the side of the patient that it runs to, such as "R", or an empty string."""

    @classmethod
    def of(cls, shape: tuple[int, ...], layout: Sequence[str] | None = None, is_weight: bool = False) -> "Axes":
        """`layout` has a name for each axis, or an empty string. Without one that fits, the shape decides."""
        letters = _fitted(layout, len(shape), is_weight) or _guessed(shape, is_weight)
        names = tuple(letter or f"axis {axis}" for axis, letter in enumerate(letters))
        long = [axis for axis, size in enumerate(shape) if size > 1]
        spatial = [names.index(name) for name in SPATIAL if name in names and names.index(name) in long]
        channel = next((names.index(name) for name in ("C", "O", "head") if name in names), None)
        if channel is None and len(long) > 1 and not spatial:
            channel = long[0 if is_weight else -1]
        if len(long) > 2 and "direction" in names:  # A recurrent layer's is shown one at a time.
            long = sorted(long, key=lambda axis: names[axis] in ("time", "C"))
        return cls(shape, names, tuple(spatial if len(spatial) > 1 else long[-2:]), channel)

    def upright(self, directions: Sequence[str]) -> "Axes":
        """With a direction for each spatial axis. Its planes are then the axial, the coronal and the sagittal one."""
        if not self.is_image or len(directions) != len(self.spatial):
            return self
        towards = dict(zip(self.spatial, directions, strict=True))
        shown = tuple(sorted(self.shown, key=lambda axis: -world_axis(towards[axis])))
        return replace(self, shown=shown, towards=tuple(towards.get(axis, "") for axis in range(len(self.shape))))

    def is_flipped(self, axis: int) -> bool:
        """Whether it runs up or to the left, as the patient's right, front and top do in radiology."""
        return bool(self.towards) and self.towards[axis] in ("R", "A", "S")

    def flipped_sides(self, plane: Plane) -> tuple[int, ...]:
        """The axes of a plane's picture that are reversed to draw it."""
        return tuple(side for side, axis in enumerate(plane) if self.is_flipped(axis))

    def plane_name(self, plane: Plane) -> str:
        return plane_name(self.towards[axis] for axis in plane) if self.towards else ""

    @property
    def letters(self) -> tuple[str, ...]:
        return tuple(name if len(name) == 1 else "" for name in self.names)

    @property
    def spatial(self) -> tuple[int, ...]:
        """In the array's order."""
        return tuple(axis for axis, name in enumerate(self.names) if name in SPATIAL)

    @property
    def is_image(self) -> bool:
        return len(self.shown) > 1 and set(self.shown) <= set(self.spatial)

    @property
    def colour(self) -> int | None:
        """The axis that could hold red, green and blue."""
        fitting = (axis for axis, name in enumerate(self.names) if name in ("C", "I") and self.shape[axis] == 3)
        return next(fitting, None) if self.is_image else None

    @property
    def planes(self) -> tuple[Plane, ...]:
        """The main one first. A volume has three, at right angles."""
        if len(self.shown) < 3:
            return (self.shown,)
        depth, height, width = self.shown
        return (height, width), (depth, width), (depth, height)

    @property
    def sliders(self) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(self.shape) if size > 1 and axis not in self.planes[0])

    def behind(self, plane: Plane) -> int | None:
        """The axis that scrubbing a plane moves along."""
        return next((axis for axis in (*self.shown, *reversed(self.sliders)) if axis not in plane), None)

    def plane_of(self, box: Box) -> Plane:
        """The first in which a box is more than a line."""
        return next((plane for plane in self.planes if all(len(box[axis]) > 1 for axis in plane)), self.planes[0])

    def caption(self, plane: Plane, position: Position) -> str:
        return ", ".join(f"{self.names[axis]} = {position[axis]}" for axis in self.shown if axis not in plane)

    def resized(self, axis: int, size: int) -> "Axes":
        return replace(self, shape=moved(self.shape, {axis: size}))

    def allowed_zoom(self, zoom: float) -> float:
        """Some cells stay in view."""
        return max(1.0, min(zoom, max((self.shape[axis] for axis in self.shown), default=1) / 4))

    def twins(self, other: "Axes") -> dict[int, int]:
        """For each drawn axis, the one that runs the same way in another array."""
        return dict(zip(reversed(self.shown), reversed(other.shown), strict=False))

    def opposes(self, axis: int, other: "Axes") -> bool:
        """Whether a drawn axis and its twin run opposite ways in the patient."""
        twin = self.twins(other).get(axis)
        if twin is None or not (self.towards and other.towards):
            return False
        return self.is_flipped(axis) != other.is_flipped(twin)

    def along(self, axis: int, fraction: float, other: "Axes") -> float:
        """From a fraction of a drawn axis to that of its twin, or back."""
        return 1 - fraction if self.opposes(axis, other) else fraction

    def carried(self, indices: Mapping[int, int], other: "Axes") -> dict[int, int]:
        """The same place in another array: a drawn axis keeps its fraction, any other of the same name its index."""
        drawn, result = self.twins(other), {}
        for axis, index in indices.items():
            if axis in drawn:
                index = self.shape[axis] - 1 - index if self.opposes(axis, other) else index
                result[drawn[axis]] = (2 * index + 1) * other.shape[drawn[axis]] // (2 * self.shape[axis])
            elif self.names[axis] in other.names:
                twin = other.names.index(self.names[axis])
                result.setdefault(twin, max(0, min(index, other.shape[twin] - 1)))
        return result

    def position_in(self, other: "Axes", position: Position) -> Position:
        start = tuple(size // 2 if name in SPATIAL else 0 for name, size in zip(other.names, other.shape, strict=True))
        return moved(start, self.carried(dict(enumerate(position)), other))


def _fitted(layout: Sequence[str] | None, rank: int, is_weight: bool) -> list[str] | None:
    letters = list(layout or ())
    if isinstance(layout, str):
        if rank == 5 and layout in ("NCHW", "NHWC"):
            letters.insert(letters.index("H"), "D")
        if is_weight:
            letters = [{"N": "O", "C": "I"}.get(letter, letter) for letter in letters]
    named = list(filter(None, letters))
    return letters if len(letters) == rank and len(set(named)) == len(named) else None


def _guessed(shape: tuple[int, ...], is_weight: bool) -> Sequence[str]:
    rank = len(shape)
    if rank in (4, 5):
        spatial = SPATIAL[5 - rank :]
        if not is_weight and shape[-1] == 3 and min(shape[1:-1]) >= 16:
            return ["N", *spatial, "C"]
        return [*("OI" if is_weight else "NC"), *spatial]
    if rank == 3:
        if min(shape) >= max(16, max(shape) / 8):
            return SPATIAL
        if not is_weight and sorted(shape)[1] >= 16 and 3 in (shape[0], shape[2]):
            return "CHW" if shape[0] == 3 else "HWC"
    return [""] * rank


def moved(position: Position, indices: Mapping[int, int]) -> Position:
    return tuple(indices.get(axis, index) for axis, index in enumerate(position))


def box_at(position: Position, spans: Spans) -> Box:
    return tuple(spans.get(axis, range(index, index + 1)) for axis, index in enumerate(position))


def only(axes: Axes, spans: Spans) -> dict[int, range]:
    """A selection of everything that lies within these spans, such as a whole channel."""
    return dict(enumerate(whole(axes.shape))) | dict(spans)


def between(first: int, second: int) -> range:
    return range(min(first, second), max(first, second) + 1)


def index_text(position: Position, spans: Spans | None = None) -> str:
    """As between NumPy's brackets."""
    box = box_at(position, spans or {})
    return ", ".join(str(span.start) if len(span) == 1 else f"{span.start}:{span.stop}" for span in box)
