"""Writes a case for `compare.py`: a folder with a model, its inputs, and what the real runtime made of them."""

import multiprocessing
import os
import sys
from pathlib import Path


def make_all(cases, make):
    """The arguments are a folder, and any words of which a case's name must hold one."""
    (root, *words), failed = sys.argv[1:], False
    for name, case in cases.items():
        folder = Path(root, name)
        if (folder / "outputs.npz").exists() or (words and not any(word in name for word in words)):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        # The converters and runtimes abort on what they dislike.
        child = multiprocessing.get_context("fork").Process(target=_logged, args=(make, case, folder))
        child.start()
        child.join()
        if not (folder / "outputs.npz").exists():
            print(f"{name}: the converter or the runtime failed; see {folder / 'log'}", flush=True)
            failed = True
    sys.exit(failed)


def _logged(make, case, folder):
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    make(case, folder)
