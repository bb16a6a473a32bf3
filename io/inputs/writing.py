"""Writing a run's results for NumPy."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.binary.archives import SIGNATURE, new_array
from netloupe.io.binary.dtypes import nearest_in_numpy
from netloupe.io.binary.files import head_of
from netloupe.io.errors import FormatError, about
from netloupe.io.staging import Staging

RESULTS = b"Results of a run in Netloupe"
"""The comment of an archive that later results may replace."""


def check_results_file(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before the work, a file that results must not replace."""
    with about(path), Staging(inputs=inputs, overwrite=overwrite) as staging:
        staging.prepare(path)
        if path.is_file() and path.stat().st_size and not _holds_results(path):
            what = "it holds something other than results, which would be lost"
            staging.refuse_loss(f"{what}. Save under another name", path)


def save_arrays(arrays: Mapping[str, Any], path: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Write an .npz, or one array as an .npy. Types that NumPy lacks are widened, and nothing is pickled."""
    plain = dict(_plain(arrays))
    check_results_file(path, inputs, overwrite)
    with about(path), Staging(overwrite=overwrite) as staging:
        if path.suffix.lower() == ".npy" and len(plain) == 1:
            with staging.file(path).open("wb") as file:
                np.save(file, next(iter(plain.values())), allow_pickle=False)
        elif path.suffix.lower() == ".npz":
            write_archive(plain, staging.file(path))
        else:
            raise FormatError(f"results go to an .npz file, or to an .npy file if there is one. There are {len(plain)}")


def write_archive(arrays: Mapping[str, Any], file: Path) -> None:
    # np.savez takes the names as keywords, and some would clash with its own.
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = RESULTS
        for name, array in _plain(arrays):
            with new_array(archive, name) as member:
                np.save(member, array, allow_pickle=False)


def _holds_results(path: Path) -> bool:
    with suppress(FormatError, zipfile.BadZipFile):
        if (head := head_of(path)).startswith(SIGNATURE):
            with zipfile.ZipFile(path) as archive:
                return archive.comment == RESULTS
        return head.startswith(np.lib.format.MAGIC_PREFIX)
    return False


def _plain(values: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    for name, value in values.items():
        if isinstance(value, list | tuple):
            yield from _plain({f"{name}[{place}]": item for place, item in enumerate(value)})
        elif value is not None:
            yield name, nearest_in_numpy(np.asarray(value))
