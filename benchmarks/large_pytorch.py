"""A PyTorch checkpoint of 5 GB: how soon it is listed, and in how much memory it is saved with one edit."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from large_checkpoint import INFO, WIDTH, in_child, peak_megabytes

from netloupe.engine import ArrayTensor, Model
from netloupe.io import load, save

EDIT = (
    "from netloupe.io import load, save; model = load(sys.argv[1]); "
    "model.edit('embedding.weight', 7, (1, 2)); save(model, sys.argv[1])"
)


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def report(folder, gigabytes=5, count=1000):
    """The edited tensor is a fifth of the file, so it alone is over the limit."""
    title, path = f"a PyTorch checkpoint of {gigabytes} GB", folder / "large.pth"
    if (free := shutil.disk_usage(folder).free / 1e9) < gigabytes * 2.2:
        print(f"| {title} | not measured: {free:.1f} GB of disk are free | |")
        return
    row, rows = np.random.default_rng(0).normal(0, 0.03, WIDTH).astype(np.float32), int(gigabytes * 1e9 / 4 / WIDTH)
    heights = {"embedding.weight": rows // 5} | {f"layers.{n}.weight": rows * 4 // 5 // count for n in range(count)}
    save(Model(None, {name: ArrayTensor.of(np.broadcast_to(row, (h, WIDTH))) for name, h in heights.items()}), path)
    lines, seconds = timed(lambda: in_child(INFO, path))
    print(f"| {title}: `info` | {seconds:.2f} s, {peak_megabytes(lines[-1]):.0f} MB | under 2 s |")
    _, copying = timed(lambda: shutil.copyfile(path, folder / "copy"))
    (folder / "copy").unlink()
    lines, seconds = timed(lambda: in_child(EDIT, path))
    assert load(path).tensors["embedding.weight"].read((1, 2)) == 7
    measured = f"{peak_megabytes(lines[-1]):.0f} MB; {seconds:.1f} s, {seconds / copying:.1f} times a plain copy"
    print(f"| saved with one edit | {measured} | under 500 MB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch), *map(float, sys.argv[1:2]))
