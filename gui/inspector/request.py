"""Making a reading of the selected array, on a queue: its axes, its input, and its place in a scan. No Qt."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from netloupe.engine import ArrayTensor, Control, Graph, InputError, Key, Run, Tensor
from netloupe.engine.arrays import Array, is_float, is_number, shape_text
from netloupe.engine.comparing.measures import difference, subtracted
from netloupe.engine.debugging.saliency import logits_of
from netloupe.engine.debugging.scores import ranked
from netloupe.engine.memory import MB
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.objectives.activations import final_activation, remembered
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.viewing.axes import SPATIAL, Axes
from netloupe.engine.viewing.channels import filter_axes, value_axes
from netloupe.engine.viewing.geometry import WHOLE, Interval, WorldGeometry, covered
from netloupe.engine.viewing.label_decoding import LabelDecoding, looks_like_classes
from netloupe.engine.viewing.labels import ChangedLabels
from netloupe.engine.viewing.legends import LegendEntry
from netloupe.engine.viewing.planes import BLOCK
from netloupe.engine.viewing.quantized import quantization_of
from netloupe.gui.inspector.outputs.recognising import meaning_of
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.state.comparing import Both
from netloupe.gui.state.inputs import RunInputs
from netloupe.gui.widgets.wording import number_text

KERNEL_FIRST = "keras", "keras-h5"
"""The formats whose filters are HWIO. Only a graph would tell so otherwise."""
MOST_BYTES_HELD = 128 * MB
"""A larger stored tensor stays in its file, if parts of it can be read from there."""


@dataclass(frozen=True)
class Request:
    key: Key
    tensor: Tensor | None
    """The stored tensor of the key's name, if there is one."""
    inputs: RunInputs | None
    run: Run | None
    graph: Graph | None
    saved: Tensor | None = None
    """What the key names, if that is kept apart: a tensor of the minimizer's, or an exhibit."""
    layouts: tuple[tuple[str, ...], ...] = ()
    """What the user has said of the axes: for each rank, at most one."""
    both: Both | None = None
    """For a diff."""
    explains: str = ""
    real: Tensor | None = None
    """What a quantised weight stands for."""
    format: str = ""
    sides: tuple[str, str] = "A", "B"
    """The titles of a diff's two arrays."""

    @property
    def is_stored(self) -> bool:
        return self.saved is not None or (self.tensor is not None and self.key.kind == "value")

    def read(self, control: Control) -> Reading | None:
        """None if the run has not got that far."""
        if self.both:
            return self._diff(*self.both(control), control)
        tensor = self._tensor(control)
        if isinstance(tensor, ArrayTensor) and self.real:
            levels, real = (self._reading(each, control) for each in (tensor, ArrayTensor.of(self.real.read())))
            real = replace(real if real.survey else real.surveyed(control), title="real values")
            return replace(levels, title=f"{tensor.dtype}, as stored", companions=(real,))
        if tensor is None:
            return None
        if isinstance(tensor, ArrayTensor) and (pair := self._real_and_levels(tensor)):
            first, second = (replace(self._reading(each, control), title=title) for title, each in pair.items())
            reading = replace(first, companions=(second if second.survey else second.surveyed(control),))
        else:
            reading = self._reading(tensor, control)
        meaning = meaning_of(reading, self.inputs, self.run, control) if self.inputs and self.run else None
        return replace(reading, meaning=meaning)

    def _real_and_levels(self, tensor: ArrayTensor) -> dict[str, Tensor]:
        """Both forms of what is quantised, by their titles. The first is the one that an edit changes."""
        if self.key != Key(self.key.name):
            return {}
        if self.tensor and (integers := self.tensor.integers):
            return {"real values": tensor, f"{integers.dtype}, as stored": ArrayTensor.of(integers.read())}
        if found := not self.tensor and quantization_of(self.graph, self.key.name):
            return {f"{tensor.dtype}, as computed": tensor, "real values": ArrayTensor.of(found.real(tensor.array))}
        return {}

    def _diff(self, a: Array, b: Array, control: Control) -> Reading:
        if not (is_number(a.dtype) and is_number(b.dtype)):
            raise InputError("These are not numbers, so they have no difference.")
        if a.shape != b.shape:
            sides = zip(self.sides, (a, b), strict=True)
            shapes = " and ".join(f"{shape_text(each.shape)} ({title})" for title, each in sides)
            raise InputError(f"The shapes are {shapes}, so there is no difference to show.")
        found, arrays = difference(a, b), (a, b, subtracted(a, b))
        ours, theirs, apart = (self._reading(ArrayTensor.of(each), control) for each in arrays)
        key = self.key._replace(kind="gradient", part="A − B")
        apart = replace(apart, key=key, title="A − B", is_input=False, decoding=None, classes=(), survey=None)
        apart = apart.surveyed(control)
        ours, theirs = (each if each.survey else each.surveyed(control) for each in (ours, theirs))
        span = Statistics.merged(filter(None, (ours.unmasked, theirs.unmasked)))
        if ours.has_labels:
            labels, axes = ours.labels
            ours = replace(ours, earlier=theirs.labels[0] if ours.decoding else None)
            apart = replace(
                apart, changes=(ChangedLabels(axes.shape, np.dtype(np.float32), labels, theirs.labels[0]), axes)
            )
        note = (
            f"off by up to {number_text(found.largest)}, cosine {found.cosine:.6f}"
            if found.unequal
            else "no difference"
        )
        note = f"{found.faults:,} NaN or Inf in only one" if found.faults else note
        theirs = replace(theirs, title=self.sides[1], span=span)
        return replace(ours, title=self.sides[0], span=span, note=note, companions=(theirs, apart))

    def _reading(self, tensor: Tensor, control: Control) -> Reading:
        is_input = bool(self.graph and self.key.name in self.graph.inputs and self.key == Key(self.key.name))
        reading = Reading(self.key, tensor, self._axes(tensor.shape), self.tensor is not None, is_input)
        outputs = self.graph.outputs.items() if self.graph and not self.tensor else ()
        output = next((name for name, value in outputs if self.key == Key(value)), "")
        best = ranked(self.inputs.model, output, tensor.read()) if output and self.inputs else {}
        reading = replace(reading, output=output, leaders=best, explains=self.explains)
        # A saved run had inputs of its own, which need not be today's.
        is_saved = self.inputs and self.key.part in self.inputs.model.runs
        if self.inputs and self.run and not is_saved and not reading.is_weight and reading.axes.is_image:
            reading = self._placed(reading, self.inputs, control)
            reading = _named(replace(reading, decoding=_decoding(reading, self.inputs)), self.inputs)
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
        # ONNX also has sequences and maps. Tensors of one shape are shown along a first axis.
        if (
            isinstance(value, list)
            and len({getattr(each, "shape", None) for each in value}) == 1
            and value[0] is not None
        ):
            value = np.stack(value)
        return ArrayTensor.of(value if isinstance(value, np.ndarray) else np.array(str(value), object))

    def _axes(self, shape: tuple[int, ...]) -> Axes:
        chosen = next((layout for layout in self.layouts if len(layout) == len(shape)), None)
        return Axes.of(shape, chosen or self._layout(len(shape)), self.tensor is not None)

    def _layout(self, rank: int) -> Sequence[str] | None:
        """What the file says of the order of the axes: of this tensor, or of the values of the graph."""
        if self.tensor:
            if self.graph and self.tensor.layout is None and (axes := filter_axes(self.graph, self.key.name)):
                return axes
            if not self.graph and self.format in KERNEL_FIRST and rank in (4, 5):
                return (*SPATIAL[5 - rank :], "I", "O")
            readers = self.graph.consumers.get(self.key.name, ()) if self.graph else ()
            if self.tensor.layout is None and any(each.op == "ConvTranspose" for each in readers):
                return "".join(("IO", *SPATIAL[5 - len(self.tensor.shape) :]))
            return self.tensor.layout
        return value_axes(self.graph, self.key.name, rank) if self.graph else None

    def _placed(self, reading: Reading, fed: RunInputs, control: Control) -> Reading:
        """With the nearest input that has as many spatial axes, and a target that has too."""
        if fed not in _FED:
            _FED[fed] = _fed(fed, control)

        def alike(others: Sequence[Reading]) -> Reading | None:
            for other in others:
                axes, own = self._axes(other.tensor.shape), reading.axes
                if other.drawable and (len(axes.spatial), len(axes.shown)) == (len(own.spatial), len(own.shown)):
                    return replace(other, axes=axes)
            return None

        inputs, targets = _FED[fed]
        if not (backdrop := alike([inputs[name] for name in _sources(fed.graph, self.key.name) if name in inputs])):
            return reading
        sample = fed.samples[backdrop.key.name]
        geometry = WorldGeometry.of(backdrop.axes, sample.spacing, sample.affine)
        target = alike(sorted(targets, key=lambda each: each.key.name != self.key.name))
        if _sizes(reading) != _sizes(backdrop) and set(extents := _extents(fed, reading)) - {WHOLE}:
            geometry = geometry and replace(geometry, extents=extents)
            target = _under(target, extents) if target and _sizes(target) == _sizes(backdrop) else target
            backdrop = _under(backdrop, extents)
        if geometry and sample.grid:
            geometry = replace(geometry, millimetres=sample.grid.millimetres)
        is_assigned = any(len(layout) == len(reading.axes.shape) for layout in self.layouts)
        if geometry and not is_assigned and (not sample.grid or sample.grid.is_oriented):
            sides = geometry.directions(reading.axes)
            reading, backdrop = (replace(each, axes=each.axes.upright(sides)) for each in (reading, backdrop))
            target = target and replace(target, axes=target.axes.upright(sides))
        return replace(reading, backdrop=backdrop, target=target, geometry=geometry, scan=sample.grid)


_FED: WeakKeyDictionary[RunInputs, tuple[dict[str, Reading], list[Reading]]] = WeakKeyDictionary()
_EXTENTS: WeakKeyDictionary[RunInputs, Mapping[str, tuple[Interval, ...]]] = WeakKeyDictionary()


def _decoding(reading: Reading, fed: RunInputs) -> LabelDecoding | None:
    """Of an output that is a segmentation, or of the logits just before it."""
    graph, axes, name = fed.graph, reading.axes, reading.key.name
    owners = (output for output, value in graph.outputs.items() if name in (value, logits_of(graph, value)))
    if not (reading.key == Key(name) and is_float(reading.tensor.dtype) and reading.drawable and reading.backdrop):
        return None
    if not (output := reading.output or next(owners, "")):
        return None
    activation, final = fed.activation(output), final_activation(graph, output)
    if output in remembered(fed.model) or final == "softmax":
        is_segmentation = True
    elif output in fed.inferred:
        is_segmentation = fed.inferred[output] is not None
    else:
        # A last sigmoid may as well give the colours of a picture.
        is_single = axes.channel is None or axes.shape[axes.channel] == 1
        is_told = bool(activation and (is_single or not final))
        is_segmentation = is_told or looks_like_classes(axes, reading.backdrop.axes)
    if not is_segmentation:
        return None
    return LabelDecoding.of(reading.array, axes.channel, activation or "softmax", bool(final_activation(graph, name)))


def _named(reading: Reading, fed: RunInputs) -> Reading:
    """The output that the model's pipeline reads is a segmentation with its classes."""
    pipeline, axes = None, reading.axes
    with suppress(InputError):  # That is said when a scan is segmented.
        pipeline = Pipeline.of(fed.model)
    if not (pipeline and reading.backdrop and reading.output == (pipeline.output or next(iter(fed.graph.outputs)))):
        return reading
    count = 1 if axes.channel is None else axes.shape[axes.channel]
    if len(pipeline.classes) != count or not is_float(reading.tensor.dtype):
        return reading
    are_regions, is_final = pipeline.threshold is not None or count == 1, final_activation(fed.graph, reading.output)
    regions = tuple(range(count)) if are_regions and count > 1 else ()
    decoding = LabelDecoding("sigmoid" if are_regions else "softmax", bool(is_final), regions)
    numbered = enumerate(pipeline.classes, int(are_regions))
    classes = [LegendEntry.of_class(number, each.name, each.label) for number, each in numbered if number]
    return replace(reading, decoding=decoding, classes=classes)


def _sizes(reading: Reading) -> list[int]:
    return [reading.axes.shape[axis] for axis in reading.axes.spatial]


def _extents(fed: RunInputs, reading: Reading) -> tuple[Interval, ...]:
    """Along its spatial axes, or none if they are unknown."""
    from netloupe.engine.viewing.extents import Extents  # It imports onnx.

    if fed not in _EXTENTS:
        _EXTENTS[fed] = Extents(fed.model, fed.types).of
    extents = _EXTENTS[fed].get(reading.key.name, ())
    return tuple(extents[axis] for axis in reading.axes.spatial) if len(extents) == len(reading.axes.shape) else ()


def _under(whole: Reading, extents: Sequence[Interval]) -> Reading:
    array = covered(whole.array, whole.axes, extents)
    return replace(whole, tensor=ArrayTensor.of(array), axes=replace(whole.axes, shape=array.shape))


def _fed(fed: RunInputs, control: Control) -> tuple[dict[str, Reading], list[Reading]]:
    """The inputs and the targets."""
    inputs = {name: Reading.of(Key(name), sample.array).surveyed(control) for name, sample in fed.samples.items()}
    targets = []
    for name, sample in fed.targets.items():
        target, decoding = Reading.of(Key(fed.graph.outputs[name]), sample.array), None
        if target.axes.is_image and sample.array.shape[1] > 1 and fed.activation(name) == "sigmoid":
            decoding = LabelDecoding.of(sample.array, target.axes.channel, "sigmoid", are_probabilities=True)
        targets.append(
            replace(target, decoding=decoding, title=sample.path.name if sample.path else "").surveyed(control)
        )
    return {name: replace(each, is_input=True) for name, each in inputs.items()}, targets


def _sources(graph: Graph, name: str) -> list[str]:
    """A value and all that it is computed from, the nearest first."""
    names, seen = [name], {name}
    for each in names:
        if node := graph.producers.get(each):
            names += (fresh := [source for source in node.inputs if source not in seen])
            seen.update(fresh)
    return names
