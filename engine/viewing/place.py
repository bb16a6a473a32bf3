"""Where in an array the user is looking."""

from collections.abc import Mapping, Sequence

from netloupe.engine.viewing.axes import SPATIAL, Axes, Position


class Place:
    """It outlives the array: a spatial axis keeps its fraction, any other its index."""

    def __init__(self) -> None:
        self.zoom = 1.0
        self.centre = [0.5, 0.5, 0.5]
        """Of the zoomed view, as fractions of the drawn axes. The last is the one that runs across."""
        self._fractions: dict[str, float] = {}
        self._visited: dict[tuple[str, int, int], float] = {}
        """By axis, size and index: the fraction at which that cell was left."""
        self._indices: dict[str, int] = {}

    def position(self, axes: Axes) -> Position:
        wishes = (
            int(self._fractions.get(name, 0.5) * size) if name in SPATIAL else self._indices.get(name, 0)
            for name, size in zip(axes.names, axes.shape, strict=True)
        )
        return tuple(max(0, min(wish, size - 1)) for wish, size in zip(wishes, axes.shape, strict=True))

    def move(self, axes: Axes, indices: Mapping[int, int]) -> None:
        """Staying in a coarse cell, or coming back to it, keeps the finer place within it."""
        before = self.position(axes)
        for axis, wish in indices.items():
            name, size = axes.names[axis], max(1, axes.shape[axis])
            index = max(0, min(wish, size - 1))
            if name in SPATIAL:
                self._visited[name, size, before[axis]] = self._fractions.get(name, 0.5)
                self._fractions[name] = self._visited.get((name, size, index), (index + 0.5) / size)
            self._indices[name] = index

    def zoom_in(self, axes: Axes) -> float:
        return axes.allowed_zoom(self.zoom)

    def centre_of(self, axes: Axes, axis: int) -> float:
        return self.centre[axes.shown.index(axis) - len(axes.shown)]

    def centre_on(self, axes: Axes, fractions: Mapping[int, float]) -> None:
        for axis, fraction in fractions.items():
            self.centre[axes.shown.index(axis) - len(axes.shown)] = max(0.0, min(1.0, fraction))

    def reveal(self, axes: Axes, along: Sequence[int], always: bool = False) -> None:
        """Bring the crosshair into the zoomed view."""
        position, reach = self.position(axes), 0.5 / self.zoom_in(axes)
        for axis in set(along) & set(axes.shown):
            fraction = (position[axis] + 0.5) / axes.shape[axis]
            if always or abs(fraction - self.centre_of(axes, axis)) > reach:
                self.centre_on(axes, {axis: fraction})
