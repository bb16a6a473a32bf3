"""What a reader makes of a sample file, and the readers of NumPy's files."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array
from netloupe.io.binary.files import SMALLEST_MAPPED
from netloupe.io.errors import FormatError, listed
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.pixels import Pixels
from netloupe.io.limits import check_unpacked

MOST_LABELS = 64
"""Where nothing else tells, whole numbers of more values than this are taken for intensities."""


@dataclass(frozen=True)
class Data:
    array: Array
    has_channels: bool = False
    """Whether the axes are known to be spatial ones, then channels."""
    affine: Array | None = None
    spacing: tuple[float, ...] | None = None
    grid: Grid | None = None
    """Of a scan, before any preparation."""
    step: float = 0
    """Between the values of a volume that stores them as scaled whole numbers."""
    pixels: Pixels | None = None
    """Of a picture, before any preparation."""
    rate: int | None = None
    """Of a recording, in hertz."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", self.array.astype(self.array.dtype.newbyteorder("="), copy=False))

    @property
    def is_picture(self) -> bool:
        return self.has_channels and self.affine is None and not self.rate

    @property
    def shape(self) -> tuple[int, ...]:
        """As the user knows it: without an axis for a single channel."""
        return self.array.shape[:-1] if self.has_channels and self.array.shape[-1] == 1 else self.array.shape

    def with_whole_labels(self) -> "Data":
        """Scaling to a stored type moves each label by up to half a step. Other values are left as they are."""
        if not 0 < self.step < 1:
            return self
        values = np.unique(self.array)
        labels = np.rint(values)
        slack = self.step / 2 + 1e-6 * np.abs(values).max()  # The slope and the intercept are rounded too.
        are_labels = np.abs(values - labels).max() <= slack and np.diff(labels).all()
        return replace(self, array=np.rint(self.array) + 0.0, step=0) if are_labels else self


Reader = Callable[[Path, str, ValueType], Data]


@contextmanager
def decoding(title: str) -> Iterator[None]:
    """The libraries behind the readers answer a damaged file with errors of a dozen unrelated types."""
    try:
        yield
    except FormatError:
        raise
    except Exception as error:
        # soundfile starts with its file object, and ITK with the place in its source.
        text = str(getattr(error, "error_string", error)).strip() or type(error).__name__
        reason = text.splitlines()[-1 if "ITK" in text else 0].rstrip(".")
        raise FormatError(f"it cannot be read as a {title} ({reason}). Export or copy it again") from error


def read_npy(path: Path, name: str, wanted: ValueType) -> Data:
    # Mapping holds the header's shape against the file's size.
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    # While a file is mapped, Windows lets nobody write it anew.
    return Data(np.array(array) if array.nbytes < SMALLEST_MAPPED else array)


def read_npz(path: Path, name: str, wanted: ValueType) -> Data:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if name not in archive.files and len(archive.files) != 1:
            raise FormatError(f"it has no array called '{name}', only {listed(archive.files) or 'nothing'}")
        [array] = unpacked(archive, [name] if name in archive.files else archive.files).values()
    return Data(array)


def unpacked(archive: Any, names: Collection[str]) -> dict[str, Array]:
    """These arrays of an open .npz file."""
    members = (archive.zip.NameToInfo.get(name) or archive.zip.getinfo(f"{name}.npy") for name in names)
    check_unpacked(listed(list(names)), sum(each.file_size for each in members if each.compress_type))
    arrays = {name: archive[name] for name in names}
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise FormatError("this zip file is not a NumPy archive")
    return arrays
