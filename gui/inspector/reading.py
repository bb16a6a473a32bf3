"""An array as the inspector needs it: read, summarised, and with names for its axes. No Qt."""

import math
from dataclasses import dataclass

import numpy as np

from netloupe.engine import Control, Graph, InputError, Key, Run, Statistics, Tensor, statistics
from netloupe.engine.arrays import Array, is_number
from netloupe.engine.summary import histogram
from netloupe.gui.inspector.slicing import SPATIAL, Axes

BINS = 80
TYPICAL_SHADE = 0.25


@dataclass(frozen=True, eq=False)
class Reading:
    key: Key
    array: Array
    axes: Axes
    statistics: Statistics
    histogram: tuple[Array, Array] | None
    """The logarithms of the counts, in which one outlier shows, and the edges of the bins."""
    is_weight: bool
    """Whether this is a stored tensor, or the gradient or update of one."""

    @property
    def editable(self) -> bool:
        return self.is_weight and self.key.kind == "value" and is_number(self.array.dtype)

    @property
    def drawable(self) -> bool:
        return is_number(self.array.dtype) and self.array.size > 0

    @property
    def diverging(self) -> bool:
        """Weights and gradients are read by their sign."""
        return (self.is_weight or self.key.kind != "value") and self.statistics.minimum < 0

    @property
    def contrast(self) -> float:
        """A power for the colours, so that beside far outliers the typical values do not all look like zero."""
        typical = self.statistics.std / self.statistics.magnitude if self.diverging else 1
        return round(max(0.3, math.log(TYPICAL_SHADE, typical)), 1) if 0 < typical < TYPICAL_SHADE else 1

    @property
    def levels(self) -> tuple[float, float]:
        """What the ends of the colour bar stand for. They are the whole array's, so that slices can be compared."""
        summary = self.statistics
        if not summary.finite or not self.drawable:
            return 0.0, 1.0
        return (-summary.magnitude, summary.magnitude) if self.diverging else (summary.minimum, summary.maximum)


@dataclass(frozen=True)
class Request:
    key: Key
    tensor: Tensor | None
    """The stored tensor of the key's name, if there is one."""
    run: Run | None
    graph: Graph | None
    saved: Tensor | None = None
    """The minimizer's tensor that the key names, if the model keeps it."""

    @property
    def is_stored(self) -> bool:
        return self.saved is not None or (self.tensor is not None and self.key.kind == "value")

    def read(self, control: Control) -> Reading | None:
        """None if the run has not got that far."""
        if (array := self._array(control)) is None:
            return None
        control.check()
        summary, bars = statistics(array), None
        control.check()
        if is_number(array.dtype) and summary.finite:
            counts, edges = histogram(array, summary.minimum, summary.maximum, BINS)
            bars = np.log1p(counts), edges
        is_weight = self.tensor is not None
        return Reading(self.key, array, Axes.of(array.shape, self._layout(), is_weight), summary, bars, is_weight)

    def _array(self, control: Control) -> Array | None:
        if self.tensor and self.is_stored:
            return (self.saved or self.tensor).read()
        if not (self.run and self.run.reached(self.key)):
            return None
        try:
            value = self.run.read(self.key, control)
        except InputError:
            if self.run.reached(self.key):
                raise
            return None  # The cursor moved back meanwhile.
        # ONNX also has sequences and maps.
        return value if isinstance(value, np.ndarray) else np.array(str(value), object)

    def _layout(self) -> str | None:
        """What the file says of the order of the axes: of this tensor, or of the values of the graph."""
        if self.tensor:
            readers = self.graph.consumers.get(self.key.name, ()) if self.graph else ()
            if self.tensor.layout is None and any(each.op == "ConvTranspose" for each in readers):
                return "IO" + SPATIAL[5 - len(self.tensor.shape) :]
            return self.tensor.layout
        layouts = (node.attributes.get("data_layout") for node in (self.graph.nodes if self.graph else ()))
        return next((layout for layout in layouts if isinstance(layout, str)), None)
