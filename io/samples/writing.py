"""Writing a run's results for NumPy."""

import zipfile
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.archives import new_array
from netloupe.io.dtypes import nearest_in_numpy
from netloupe.io.errors import FormatError, about
from netloupe.io.staging import Staging


def save_arrays(arrays: Mapping[str, Any], path: str | PathLike[str]) -> None:
    """Write an .npz, or one array as an .npy. Types that NumPy lacks are widened, and nothing is pickled."""
    path, plain = Path(path), dict(_plain(arrays))
    with about(path), Staging() as staging:
        if path.suffix.lower() == ".npy" and len(plain) == 1:
            with staging.file(path).open("wb") as file:
                np.save(file, next(iter(plain.values())), allow_pickle=False)
        elif path.suffix.lower() == ".npz":
            # np.savez takes the names as keywords, and some would clash with its own.
            with zipfile.ZipFile(staging.file(path), "w") as archive:
                for name, array in plain.items():
                    with new_array(archive, name) as member:
                        np.save(member, array, allow_pickle=False)
        else:
            raise FormatError(f"results go to an .npz file, or to an .npy file if there is one. There are {len(plain)}")


def _plain(values: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    for name, value in values.items():
        if isinstance(value, list | tuple):
            yield from _plain({f"{name}[{place}]": item for place, item in enumerate(value)})
        elif value is not None:
            yield name, nearest_in_numpy(np.asarray(value))
