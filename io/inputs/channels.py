"""An input whose channels are in a file each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import shape_text
from netloupe.io.inputs import read_data
from netloupe.io.inputs.alignment import aligned
from netloupe.io.inputs.readers import Data
from netloupe.io.inputs.sample import refusing


def read_channels(paths: Sequence[Path], name: str, wanted: ValueType) -> Data:
    """Each volume is turned to lie on the first."""
    if len(paths) == 1:
        return read_data(paths[0], name, wanted)
    parts: list[Data] = []
    for path in paths:
        data = read_data(path, name, ValueType(wanted.dtype))
        data = data if data.has_channels else Data(data.array[..., None], has_channels=True)
        with refusing(path, name):
            if parts and parts[0].grid:
                data = aligned(data, parts[0].grid)
            if parts and data.array.shape[:-1] != parts[0].array.shape[:-1]:
                raise ValueError(f"it is {shape_text(data.shape)}, but {paths[0].name} is {shape_text(parts[0].shape)}")
        parts.append(data)
    return replace(parts[0], array=np.concatenate([part.array for part in parts], -1), step=0, pixels=None)
