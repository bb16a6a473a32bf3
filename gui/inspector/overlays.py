"""The overlays that show label maps: a prediction, its target, its mistakes, and what an edit changed."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from netloupe.engine.viewing.labels import CHANGED
from netloupe.engine.viewing.mistakes import MISTAKES, OUTCOMES, Mistakes, Outcomes
from netloupe.engine.viewing.pictures import Layer
from netloupe.gui.inspector.reading import Reading

UNDER_AN_OUTLINE = 0.6
"""Of a fill's opacity, so that an outline of its own colour stands out."""
MISTAKE_BOOST = 1.6
"""Mistakes are mostly thin rims, which would be lost at a fill's opacity."""


def label_layers(
    reading: Reading,
    overlay: str,
    layer_of: Callable[[Reading], Layer],
    opacity: float,
    hidden: Collection[int],
    outlined: bool,
) -> list[Layer]:
    """From the bottom up. `hidden` are the labels of classes."""
    numbers = {entry.number for entry in reading.legend if entry.label in hidden}

    def classes(source: Reading, outlined: bool, opacity: float) -> Layer:
        tensor, axes = source.labels
        legend = reading.classes or source.legend
        return replace(
            layer_of(source),
            tensor=tensor,
            axes=axes,
            style="labels",
            legend=legend,
            hidden={entry.number for entry in legend if entry.label in hidden},
            outlined=outlined,
            opacity=1.0 if outlined else opacity,
        )

    target = reading.target
    if overlay == "target" and target:
        return [classes(target, outlined, opacity)]
    if overlay == "outline" and target:
        return [classes(reading, False, opacity * UNDER_AN_OUTLINE), classes(target, True, opacity)]
    if overlay not in ("errors", "changes"):
        return [classes(reading, outlined, opacity)]
    layer = replace(classes(reading, False, min(1.0, opacity * MISTAKE_BOOST)), hidden=())
    found, wanted, kind = layer.tensor, target.labels[0] if target else None, (layer.axes.shape, np.dtype(np.uint8))
    if overlay == "errors" and wanted:
        legend = MISTAKES if len(reading.legend) - len(numbers) > 1 else MISTAKES[:2]
        return [replace(layer, tensor=Mistakes(*kind, found, wanted, numbers), legend=legend)]
    outcomes = Outcomes(*kind, found, reading.earlier or found, wanted, numbers)
    return [replace(layer, tensor=outcomes, legend=OUTCOMES if wanted else CHANGED)]
