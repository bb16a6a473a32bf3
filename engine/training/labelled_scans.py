"""Labelled scans, prepared once for a training: some to take patches from, and some held out."""

import json
import tempfile
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.memory import available_memory
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.engine.training.held_out import HeldOutCase
from netloupe.engine.training.patches import TrainingCase, centres_of
from netloupe.engine.training.scan_setup import ScanSetup
from netloupe.engine.wording import suggestion

Reader = Callable[[], tuple[Scan, Array, Array | None]]
"""Gives a scan, its labels and, in a cascade, those that the earlier stage predicts."""
MEMORY_SHARE = 0.25
"""Of what is free. Cases beyond it are kept in temporary files."""


class LabelledScans:
    def __init__(self, cases: Mapping[str, Reader], segmenter: Segmenter, setup: ScanSetup, control: Control) -> None:
        self.training: dict[str, TrainingCase] = {}
        self.held_out: dict[str, HeldOutCase] = {}
        self.labels: dict[str, set[int]] = {}
        """Those that each case holds."""
        self._room, held_out = MEMORY_SHARE * available_memory(), held_out_names(cases, setup)
        for done, (name, read) in enumerate(cases.items()):
            control.report(done, len(cases), f"Preparing {name}")
            with control.part(done, len(cases)):
                try:
                    self._add(name, read, segmenter, name in held_out, control)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from error

    def basis(self, *more: object) -> str:
        """Differs if the held-out cases, or any of `more`, do."""
        return f"{zlib.crc32(json.dumps([sorted(self.held_out), *more]).encode()):08x}"

    def _add(self, name: str, read: Reader, segmenter: Segmenter, is_held_out: bool, control: Control) -> None:
        scan, labels, previous = read()
        if labels.shape != scan.shape or labels.dtype.kind not in "iu" or labels.min() < 0:
            raise InputError(f"Its labels must be {shape_text(scan.shape)} whole numbers, from 0 up.")
        prepared = segmenter.prepare(scan, previous, control)
        prepared = replace(prepared, array=self._kept(prepared.array))
        self.labels[name] = set(np.unique(labels[labels != 0]).tolist()) - {segmenter.pipeline.ignore}
        if is_held_out:
            self.held_out[name] = HeldOutCase(prepared, self._kept(labels))
        else:
            labels = np.ascontiguousarray(prepared.labels(labels))
            self.training[name] = TrainingCase(prepared, self._kept(labels), centres_of(labels))

    def _kept(self, array: Array) -> Array:
        self._room -= array.nbytes
        if self._room >= 0:
            return array
        try:
            with tempfile.TemporaryFile() as file:
                file.write(np.ascontiguousarray(array).data)
                file.flush()
                return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))
        except OSError as error:
            raise InputError(f"It fits neither in memory nor in {tempfile.gettempdir()} ({error.strerror}).") from error


def held_out_names(cases: Collection[str], setup: ScanSetup) -> list[str]:
    """A share is picked by the names alone, so it is the same each time. One case is always left to train on."""
    for name in setup.held_out:
        if name not in cases:
            raise InputError(f"There is no case '{name:.80}' to hold out.{suggestion(name, cases)}")
    if {*setup.held_out} >= {*cases}:
        raise InputError("No case is left to train on.")
    count = min(max(round(setup.held_out_share * len(cases)), setup.held_out_share > 0), len(cases) - 1)
    return sorted(setup.held_out or sorted(cases, key=lambda name: zlib.crc32(name.encode(errors="replace")))[:count])
