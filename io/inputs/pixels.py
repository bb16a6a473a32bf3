"""A decoded picture, which can be taken for its shades or for the labels that it stores."""

from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array

CHANNEL_COUNTS = 1, 3, 4
LUMA = 0.299, 0.587, 0.114


@dataclass(frozen=True, eq=False)
class Pixels:
    colours: Array
    """Rows, columns and RGBA, as they are seen."""
    white: int
    """What `colours` holds for white. It is 1 for floats and other numbers that have no set range."""
    stored: Array | None
    """For each pixel, the grey or the palette's index as the file has it. None for a picture in colour."""
    is_grey: bool = False
    """Whether the file has no means to hold colours."""
    is_indexed: bool = False
    is_lossy: bool = False

    def shades(self, channels: int) -> Array:
        """From 0 to `white`."""
        if channels > 1 or self.is_grey:
            return self.colours[..., :channels]
        return np.asarray(np.rint(self.colours[..., :3] @ LUMA).astype(self.colours.dtype)[..., None])

    def labels(self) -> Array:
        """Rows, columns and one channel. Raises a ValueError if the picture has none."""
        if self.stored is None:
            raise ValueError(
                "it is in colour, and nothing says which class a colour stands for. "
                "Save the class indices as a grey or palette PNG"
            )
        if np.ptp(self.colours[..., 3]) and not np.ptp(self.stored):
            raise ValueError("only its transparency varies. Save the mask as a grey PNG")
        return self.stored[..., None]


def channels_wanted(shape: tuple[int | str | None, ...] | None) -> int | None:
    """How many channels a value of this shape wants of a picture, if it says."""
    if not shape or len(shape) < 3:
        return 1 if shape else None
    # Of three axes the first may as well be the batch, so there the last one is asked first.
    sizes = (shape[-1], shape[-3]) if len(shape) == 3 else (shape[-3], shape[-1])
    return next((size for size in sizes if isinstance(size, int) and size in CHANNEL_COUNTS), None)
