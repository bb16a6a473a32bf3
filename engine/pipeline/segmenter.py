"""Segmenting scans with a model. Each window is an ordinary run, so any of them can be debugged."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import combinations, product

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.kernels import buffers
from netloupe.engine.model.graph import UNKNOWN, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.objectives.activations import final_activation
from netloupe.engine.pipeline.description import Fold, OutputClass, Pipeline
from netloupe.engine.pipeline.pool import on_pool
from netloupe.engine.pipeline.preparing import Prepared, check_understood, cut, prepare
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.windows import Windows
from netloupe.engine.probabilities import sigmoid_threshold
from netloupe.engine.running.program import graph_of, known_value
from netloupe.engine.running.session import Session

OnSlab = Callable[[Array, tuple[slice, ...]], object]


@dataclass(frozen=True, eq=False)
class Window:
    input: Array = field(repr=False)
    """What the network is fed: 1 × channels × the patch."""
    affine: Array = field(repr=False)
    """From indices along `box` to RAS millimetres."""
    box: tuple[range, ...]
    """Its three axes on the prepared scan. With a 2D network, the first is one slice thick."""
    voxel: tuple[int, ...]
    """Where in the patch the voxel lies that it was asked for."""


class Segmenter:
    """It keeps to the revision that the model has now, so the model may be edited meanwhile."""

    def __init__(self, model: Model, pipeline: Pipeline | None = None, threads: int | None = None) -> None:
        if (pipeline := pipeline or Pipeline.of(model)) is None:
            raise InputError("The model does not say how a scan is to be prepared. Give it a pipeline.")
        check_understood(pipeline)
        self.pipeline, self.threads, self.revision = pipeline, threads, model.revision
        graph = graph_of(model)
        if len(graph.inputs) != 1:
            raise InputError(f"To segment a scan, a model must have one input. This one has {len(graph.inputs)}.")
        self.input, self.output = graph.inputs[0], pipeline.output or next(iter(graph.outputs), "")
        self._gives_probabilities = bool(final_activation(graph, known_value(graph, self.output)))
        self.classes: tuple[OutputClass, ...] = pipeline.classes
        """If the pipeline names none, they are known after the first window."""
        self._declared = ValueType() if graph.for_inputs else graph.types.get(self.input, UNKNOWN)
        self._sessions = [Session(_of_fold(model, fold), threads) for fold in pipeline.folds or [Fold("")]]

    def prepare(self, scan: Scan, previous: Array | None = None, control: Control | None = None) -> Prepared:
        """`previous` is the label map that the earlier stage of a cascade has made of this scan."""
        if self.pipeline.previous_stage and previous is None:
            raise InputError("This model is the second stage of a cascade, and needs the labels of the first.")
        fed = (1, len(scan.array) + len(self._earlier_labels), *self.pipeline.patch)
        if not self._declared.admits(fed):
            raise InputError(
                f"The scan's channels and the patch make an input of {shape_text(fed)}, "
                f"but the model takes {shape_text(self._declared.shape)}."
            )
        return prepare(scan, self.pipeline, previous if self.pipeline.previous_stage else None, control, self.threads)

    def segment(
        self,
        prepared: Prepared,
        control: Control | None = None,
        on_slab: OnSlab | None = None,
        *,
        budget: int | None = None,
    ) -> Array:
        """The labels, on the scan's own grid. `on_slab` is given them, with a box, whenever a part is finished.

        Of the unfinished sums, `budget` bytes stay in memory. The labels do not depend on it.
        """
        from netloupe.engine.pipeline.blending import Blender
        from netloupe.engine.pipeline.sums import sums_budget

        windows, control = Windows.over(prepared.geometry.shape, self.pipeline), control or Control()
        axes = [axis + 3 - len(self.pipeline.patch) for axis in self.pipeline.mirror]
        mirrors = [each for count in range(len(axes) + 1) for each in combinations(axes, count)]
        runs, blender = list(product(self._sessions, mirrors)), None
        buffers.release()
        with on_pool(control, self.threads), ExitStack() as stack:
            stack.callback(buffers.release)
            for number, window in enumerate(windows):
                control.report(number, len(windows), f"Patch {number + 1:,} of {len(windows):,}")
                channels = self.channels(prepared, windows.box(window))
                for done, (session, flipped) in enumerate(runs):
                    with control.part(number * len(runs) + done, len(windows) * len(runs)):
                        output = self._run(session, np.flip(channels, tuple(axis + 1 for axis in flipped)), control)
                        if blender is None:
                            room = sums_budget() if budget is None else budget
                            blender = Blender(self._labelling(), prepared.geometry, windows, output.shape[3], room)
                            stack.enter_context(closing(blender))
                        finished = blender.add(window, output, flipped, is_final=done == len(runs) - 1)
                        del output  # The next run can have its memory.
                    if finished and on_slab:
                        on_slab(blender.labels, finished)
        assert blender
        return blender.labels

    def window_at(self, prepared: Prepared, voxel: Sequence[int]) -> Window:
        """The one that weighs most at a voxel of the scan."""
        sizes = {axis.source: len(axis.cells) for axis in prepared.geometry.axes}
        if len(voxel) != 3 or not all(0 <= at < sizes[axis] for axis, at in enumerate(voxel)):
            raise InputError(f"The scan has no voxel {tuple(voxel)}.")
        if (cell := prepared.geometry.place_of(voxel)) is None:
            raise InputError(f"The voxel {tuple(voxel)} is cropped away before the network runs, so its label is 0.")
        box = Windows.over(prepared.geometry.shape, self.pipeline).heaviest_at(cell)
        inside = tuple(at - side.start for at, side in zip(cell, box, strict=True))[-len(self.pipeline.patch) :]
        fed = np.array(self._as_input(self.channels(prepared, box)), order="C")
        return Window(fed, prepared.geometry.cropped(box).affine, tuple(box), inside)

    def _labelling(self) -> Pipeline:
        """A lone channel has no rival to beat, so it always gets a threshold."""
        if len(self.classes) > 1 or self.pipeline.threshold is not None:
            return self.pipeline
        return replace(self.pipeline, activation="none", threshold=sigmoid_threshold(self._gives_probabilities))

    @property
    def _earlier_labels(self) -> list[int]:
        classes = self.pipeline.classes if self.pipeline.previous_stage else ()
        return sorted({label for each in classes for label in each.members} - {0})

    def channels(self, prepared: Prepared, box: Sequence[range]) -> Array:
        """What a box of the prepared scan feeds the network."""
        channels = cut(prepared.array, box)
        if prepared.previous is None:
            return channels
        one_hot = cut(prepared.previous, box) == np.reshape(self._earlier_labels, (-1, 1, 1, 1))
        return np.concatenate([channels, one_hot], dtype=np.float32)

    def _as_input(self, channels: Array) -> Array:
        return (channels if len(self.pipeline.patch) == 3 else channels[:, 0])[None]

    def _run(self, session: Session, channels: Array, control: Control) -> Array:
        """Three axes, then the classes. That is how a convolution leaves them in memory, so nothing is copied."""
        from netloupe.engine.kernels import layout

        view = self._as_input(channels)
        (fed := buffers.empty(view.shape, order=layout.channels_last_order(view.ndim)))[...] = view
        output = session.run({self.input: fed}, [self.output], control=control)[self.output]
        if not isinstance(output, np.ndarray) or (*output.shape[:1], *output.shape[2:]) != (1, *self.pipeline.patch):
            raise InputError(
                f"The output '{self.output}' is {shape_text(getattr(output, 'shape', None))}. To segment a scan "
                f"it must be 1 × classes × the patch, which is {shape_text(self.pipeline.patch)}."
            )
        self.classes = self.classes or self.pipeline.classes_for(output.shape[1])
        if len(self.classes) != output.shape[1]:
            raise InputError(f"The model gives {output.shape[1]} classes, but {len(self.classes)} are named.")
        if output.dtype.kind in "iu" and len(self.classes) == 1:
            raise InputError(f"The output '{self.output}' holds labels, which cannot be blended. Use their scores.")
        scores = layout.channels_last(output.astype(np.float32, copy=False))
        return np.moveaxis(scores, 1, -1).reshape(*channels.shape[1:], -1)


def _of_fold(model: Model, fold: Fold) -> Model:
    graph, tensors = graph_of(model), model.tensors
    own = {name: tensors[stored] for name in graph.weights if (stored := fold.prefix + name) in tensors}
    if fold.prefix and not own:
        raise InputError(f"The model has no weights of the fold '{fold.name}'.")
    return Model(graph, {**tensors, **own}, path=model.path)
