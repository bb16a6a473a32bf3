"""Saving into a large project. Takes its size in GB, 5 by default, and prints Markdown rows."""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netloupe.engine import Model, Tensor
from netloupe.engine.arrays import Array
from netloupe.io import load, save

SHAPE = 2500, 1000
"""10 MB of float32."""


@dataclass(frozen=True, eq=False)
class Noise(Tensor):
    """Made when read, so that the project need not fit in memory."""

    seed: int

    def _decode(self) -> Array:
        return np.random.default_rng(self.seed).random(self.shape, np.float32)


def timed_save(work: str, model: Model, path: Path, target: str = "under 1 s") -> None:
    start = time.perf_counter()
    save(model, path)
    print(f"| {work} | {time.perf_counter() - start:.2f} s | {target} |")


def main(gigabytes: float) -> None:
    model = Model(None, {f"w{n}": Noise(SHAPE, np.dtype(np.float32), n) for n in range(round(100 * gigabytes))})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.sqlite")
        timed_save(f"Write a {gigabytes:g} GB project", model, path, "-")
        model.edit("w0", 1)
        timed_save("Save one 10 MB tensor into it, after Save As", model, path)
        model = load(path)
        model.edit("w1", 1)
        timed_save("The same, after opening it", model, path)
        model.take_snapshot("before")
        model.edit("w2", 1, (0, 0))
        timed_save("A second save, with a snapshot", model, path)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 5)
