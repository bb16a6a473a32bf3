"""What a label map was made from, so that a rerun can skip it, and so that nobody's corrections are replaced.

Each has a small file in the hidden folder beside it, which maps the digest of its labels to that of their sources.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.errors import about
from netloupe.io.inputs.scans import read_scan
from netloupe.io.segmenting.predictor import digest_of
from netloupe.io.staging import Staging

FOLDER = ".netloupe"
WHOLE_IN_ONE_FILE = (".nii", ".nii.gz", ".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
MOST_BYTES = 4096


def sources_digest(fingerprints: Iterable[str], scans: Iterable[Path]) -> str:
    """By content, since copying a folder changes its times, and replacing a file need not."""
    parts = list(fingerprints)
    for path in scans:
        if path.name.lower().endswith(WHOLE_IN_ONE_FILE) and not path.is_dir():
            with about(path), path.open("rb") as file:
                parts.append(hashlib.file_digest(file, "sha256").hexdigest())
        else:
            scan = read_scan(path)
            parts += [digest_of(scan.array.T), digest_of(scan.affine)]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


class Receipt:
    def __init__(self, out: Path) -> None:
        self._path, self._entries = out.parent / FOLDER / f"{out.name}.json", dict[str, object]()
        with suppress(OSError, ValueError, TypeError, RecursionError), self._path.open("rb") as file:
            self._entries = dict(json.loads(file.read(MOST_BYTES)))

    def __bool__(self) -> bool:
        return bool(self._entries)

    def sources_of(self, labels: Array) -> object:
        """None for labels that no run has written here."""
        return self._entries.get(_key(labels))

    def note(self, labels: Array, sources: str, replaced: Array | None) -> None:
        """Before the labels are written. Those to be replaced stay known, in case that never happens."""
        kept = {} if replaced is None else {_key(replaced): self.sources_of(replaced)}
        with about(self._path):
            self._path.parent.mkdir(exist_ok=True)
            with Staging(overwrite=True) as staging:
                staging.file(self._path).write_text(json.dumps(kept | {_key(labels): sources}), encoding="ascii")


def _key(labels: Array) -> str:
    return digest_of(labels.T.astype(np.min_scalar_type(int(labels.max())), copy=False))
