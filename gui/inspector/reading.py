"""An array as the inspector needs it: ready to be sliced, with names for its axes and the input behind it. No Qt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from netloupe.engine import ArrayTensor, Control, Graph, InputError, Key, Run, Statistics, Tensor
from netloupe.engine.arrays import Array, is_number
from netloupe.engine.comparing.measures import difference, subtracted
from netloupe.engine.debugging.scores import leaders
from netloupe.engine.model.channels import channel_axis
from netloupe.engine.viewing.axes import SPATIAL, Axes, Position
from netloupe.engine.viewing.geometry import WHOLE, Geometry, Interval, covered
from netloupe.engine.viewing.planes import BLOCK, is_drawable
from netloupe.engine.viewing.survey import Survey
from netloupe.gui.look.wording import number_text
from netloupe.gui.state.comparing import Both
from netloupe.gui.state.driver import Driver
from netloupe.io.samples.grid import Grid

MOST_BYTES_HELD = 128 << 20
"""A larger stored tensor stays in its file, if parts of it can be read from there."""
Layout = Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Reading:
    key: Key
    tensor: Tensor
    axes: Axes
    is_weight: bool = False
    """Whether this is a stored tensor, or the gradient or update of one."""
    is_input: bool = False
    survey: Survey | None = None
    """That of a large array comes later."""
    backdrop: "Reading | None" = None
    """The input that it can be laid over."""
    target: "Reading | None" = None
    geometry: Geometry | None = None
    scan: Grid | None = None
    """The file in whose world `geometry` is."""
    title: str = ""
    """What it is called beside another, if not by its key."""
    companions: "tuple[Reading, ...]" = ()
    """In a diff: B, and A − B."""
    span: Statistics | None = None
    """What its colours should cover, if more than its own values."""
    note: str = ""
    leaders: Mapping[Position, float] = field(default_factory=dict)
    """The highest scores of an output that is one row of them."""

    @classmethod
    def of(cls, key: Key, array: Array, layout: Layout = None) -> "Reading":
        return cls(key, ArrayTensor.of(array), Axes.of(array.shape, layout))

    def surveyed(self, control: Control) -> "Reading":
        return replace(self, survey=Survey.of(self.tensor, self.axes.channel, control))

    @property
    def array(self) -> Array:
        """All of it, which may take long."""
        return self.tensor.read()

    @property
    def lengths(self) -> dict[int, float]:
        """Of each axis: in the world's units where those are known, and else in cells."""
        return dict(enumerate(self.axes.shape)) | (self.geometry.lengths(self.axes) if self.geometry else {})

    @property
    def statistics(self) -> Statistics | None:
        return self.survey.statistics if self.survey else None

    @property
    def editable(self) -> bool:
        """A weight can be edited, and a value overridden."""
        return self.key == Key(self.key.name) and is_number(self.tensor.dtype)

    @property
    def drawable(self) -> bool:
        return is_drawable(self.tensor.dtype) and self.tensor.size > 0


@dataclass(frozen=True)
class Request:
    key: Key
    tensor: Tensor | None
    """The stored tensor of the key's name, if there is one."""
    driver: Driver | None
    run: Run | None
    graph: Graph | None
    saved: Tensor | None = None
    """What the key names, if that is kept apart: a tensor of the minimizer's, or an exhibit."""
    layouts: tuple[tuple[str, ...], ...] = ()
    """What the user has said of the axes: for each rank, at most one."""
    both: Both | None = None
    """For a diff."""

    @property
    def is_stored(self) -> bool:
        return self.saved is not None or (self.tensor is not None and self.key.kind == "value")

    def read(self, control: Control) -> Reading | None:
        """None if the run has not got that far."""
        if self.both:
            return self._diff(*self.both(control), control)
        tensor = self._tensor(control)
        return None if tensor is None else self._reading(tensor, control)

    def _diff(self, a: Array, b: Array, control: Control) -> Reading:
        if not (is_number(a.dtype) and is_number(b.dtype)):
            raise InputError("These are not numbers, so they have no difference.")
        found, arrays = difference(a, b), (a, b, subtracted(a, b))
        ours, theirs, apart = (self._reading(ArrayTensor.of(each), control) for each in arrays)
        ours, theirs, apart = (each if each.survey else each.surveyed(control) for each in (ours, theirs, apart))
        span = Statistics.merged(filter(None, (ours.statistics, theirs.statistics)))
        apart = replace(apart, key=self.key._replace(kind="gradient", part="A − B"), title="A − B", is_input=False)
        note = (
            f"off by up to {number_text(found.largest)}, cosine {found.cosine:.6f}"
            if found.unequal
            else "no difference"
        )
        note = f"{found.faults:,} NaN or Inf in only one" if found.faults else note
        return replace(ours, title="A", span=span, note=note, companions=(replace(theirs, title="B", span=span), apart))

    def _reading(self, tensor: Tensor, control: Control) -> Reading:
        is_input = bool(self.graph and self.key.name in self.graph.inputs and self.key == Key(self.key.name))
        reading = Reading(self.key, tensor, self._axes(tensor.shape), self.tensor is not None, is_input)
        if self.graph and not self.tensor and self.key in map(Key, self.graph.outputs.values()):
            reading = replace(reading, leaders=leaders(tensor.read()))
        # A saved run had inputs of its own, which need not be today's.
        is_saved = self.driver and self.key.part in self.driver.model.runs
        if self.driver and self.run and not is_saved and not reading.is_weight and reading.axes.is_image:
            reading = self._placed(reading, self.driver, control)
        return reading.surveyed(control) if tensor.size <= BLOCK else reading

    def _tensor(self, control: Control) -> Tensor | None:
        if self.is_stored and (tensor := self.saved or self.tensor):
            if tensor.size * tensor.dtype.itemsize <= MOST_BYTES_HELD:
                return ArrayTensor.of(tensor.read())
            return tensor.sliceable()
        if not (self.run and self.run.reached(self.key)):
            return None
        try:
            value = self.run.read(self.key, control)
        except InputError:
            if self.run.reached(self.key):
                raise
            return None  # The cursor moved back meanwhile.
        # ONNX also has sequences and maps.
        return ArrayTensor.of(value if isinstance(value, np.ndarray) else np.array(str(value), object))

    def _axes(self, shape: tuple[int, ...]) -> Axes:
        chosen = next((layout for layout in self.layouts if len(layout) == len(shape)), None)
        return Axes.of(shape, chosen or self._layout(len(shape)), self.tensor is not None)

    def _layout(self, rank: int) -> str | None:
        """What the file says of the order of the axes: of this tensor, or of the values of the graph."""
        if self.tensor:
            readers = self.graph.consumers.get(self.key.name, ()) if self.graph else ()
            if self.tensor.layout is None and any(each.op == "ConvTranspose" for each in readers):
                return "".join(("IO", *SPATIAL[5 - len(self.tensor.shape) :]))
            return self.tensor.layout
        is_last = self.graph and 3 <= rank <= 5 and channel_axis(self.graph, self.key.name, rank) == rank - 1
        return "".join(("N", *SPATIAL[5 - rank :], "C")) if is_last else None

    def _placed(self, reading: Reading, driver: Driver, control: Control) -> Reading:
        """With the nearest input that has as many spatial axes, and a target that has too."""
        if driver not in _FED:
            _FED[driver] = _fed(driver, control)

        def alike(others: Sequence[Reading]) -> Reading | None:
            for other in others:
                axes, own = self._axes(other.tensor.shape), reading.axes
                if other.drawable and (len(axes.spatial), len(axes.shown)) == (len(own.spatial), len(own.shown)):
                    return replace(other, axes=axes)
            return None

        inputs, targets = _FED[driver]
        if not (backdrop := alike([inputs[name] for name in _sources(driver.graph, self.key.name) if name in inputs])):
            return reading
        sample = driver.samples[backdrop.key.name]
        geometry = Geometry.of(backdrop.axes, sample.spacing, sample.affine)
        target = alike(sorted(targets, key=lambda each: each.key.name != self.key.name))
        if _sizes(reading) != _sizes(backdrop) and set(extents := _extents(driver, reading)) - {WHOLE}:
            geometry = geometry and replace(geometry, extents=extents)
            target = _under(target, extents) if target and _sizes(target) == _sizes(backdrop) else target
            backdrop = _under(backdrop, extents)
        return replace(reading, backdrop=backdrop, target=target, geometry=geometry, scan=sample.grid)


_FED: WeakKeyDictionary[Driver, tuple[dict[str, Reading], list[Reading]]] = WeakKeyDictionary()
_EXTENTS: WeakKeyDictionary[Driver, Mapping[str, tuple[Interval, ...]]] = WeakKeyDictionary()


def _sizes(reading: Reading) -> list[int]:
    return [reading.axes.shape[axis] for axis in reading.axes.spatial]


def _extents(driver: Driver, reading: Reading) -> tuple[Interval, ...]:
    """Along its spatial axes, or none if they are unknown."""
    from netloupe.engine.viewing.extents import Extents  # It imports onnx.

    if driver not in _EXTENTS:
        _EXTENTS[driver] = Extents(driver.model, driver.input_types).of
    extents = _EXTENTS[driver].get(reading.key.name, ())
    return tuple(extents[axis] for axis in reading.axes.spatial) if len(extents) == len(reading.axes.shape) else ()


def _under(whole: Reading, extents: Sequence[Interval]) -> Reading:
    array = covered(whole.array, whole.axes, extents)
    return replace(whole, tensor=ArrayTensor.of(array), axes=replace(whole.axes, shape=array.shape))


def _fed(driver: Driver, control: Control) -> tuple[dict[str, Reading], list[Reading]]:
    """The inputs and the targets."""
    inputs = {name: Reading.of(Key(name), sample.array).surveyed(control) for name, sample in driver.samples.items()}
    outputs = driver.graph.outputs
    targets = [Reading.of(Key(outputs[name]), each.array).surveyed(control) for name, each in driver.targets.items()]
    return {name: replace(each, is_input=True) for name, each in inputs.items()}, targets


def _sources(graph: Graph, name: str) -> list[str]:
    """A value and all that it is computed from, the nearest first."""
    names, seen = [name], {name}
    for each in names:
        if node := graph.producers.get(each):
            names += (fresh := [source for source in node.inputs if source not in seen])
            seen.update(fresh)
    return names
