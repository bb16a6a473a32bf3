"""A target is read like an input, except that a loss over classes also takes a map of class indices."""

from os import PathLike

import numpy as np

from netloupe.engine import InputError, ValueType
from netloupe.engine.training.losses import OVER_CLASSES
from netloupe.io.samples import Sample, load_input


def load_target(path: str | PathLike[str], name: str, value_type: ValueType | None = None, loss: str = "mse") -> Sample:
    """Read a file as what the value `name`, whose classes lie along axis 1, should be under this loss."""
    shape = value_type.shape if value_type else None
    if loss in OVER_CLASSES and shape and len(shape) > 1:
        try:
            labels = load_input(path, name, ValueType(np.dtype(np.int64), (shape[0], 1, *shape[2:])))
        except InputError:
            labels = None  # It holds probabilities, or is of the wrong size, which is reported below.
        # With a single class, a picture of 0 and 255 is a mask too, and is scaled below.
        if labels and (
            (shape[1] != 1 and loss != "binary_cross_entropy") or (shape[1] == 1 and labels.array.max() <= 1)
        ):
            return labels
    return load_input(path, name, value_type)
