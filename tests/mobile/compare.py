"""Holds Netloupe against what MNN and Paddle Lite computed. The arguments are the cases' folders."""

import sys
from pathlib import Path

import numpy as np

from netloupe.engine import Session
from netloupe.io import load

TOLERANCE = 1e-3
INT8_TOLERANCE = 5e-3
"""Of the mean error. One rounding that falls the other way spreads through the later layers."""


def faults(path):
    model = load(path)
    if problems := {f"{node.op}: {node.problem}" for node in model.graph.nodes if node.problem}:
        yield from sorted(problems)
        return
    results = Session(model, threads=1).run(dict(np.load(path.with_name("inputs.npz"))))
    wanted = np.load(path.with_name("outputs.npz"))
    # An ARM file has other names for the same outputs.
    results = dict(zip(wanted, results.values(), strict=True)) if path.suffix == ".nb" else results
    rounds = any("Int8" in node.op for node in model.graph.nodes)
    for name, want in wanted.items():
        got, scale = results[name], np.abs(want[np.abs(want) < 1e38]).max(initial=0)
        if got.shape != want.shape:
            yield f"'{name}' has the shape {got.shape}, not {want.shape}"
        elif rounds and np.abs(got - want).mean() <= INT8_TOLERANCE * scale:
            continue
        elif not np.allclose(got, want, 0, TOLERANCE * scale, equal_nan=True):
            yield f"'{name}' differs by {np.abs(got - want).max():.3g} in {scale:.3g}"


if __name__ == "__main__":
    folders = [folder for folder in map(Path, sys.argv[1:]) if (folder / "outputs.npz").exists()]
    paths = [path for folder in folders for path in sorted(folder.iterdir()) if path.suffix in (".mnn", ".nb")]
    failed = 0
    for path in paths:
        try:
            found = list(faults(path))
        except Exception as error:
            found = [repr(error)]
        failed += bool(found)
        for fault in found:
            print(f"{path.parent.name}/{path.name}: {fault}")
    print(f"{len(paths) - failed} of {len(paths)} files agree")
    sys.exit(bool(failed or not paths))
