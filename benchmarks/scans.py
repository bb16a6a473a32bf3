"""Whole scans, each as a whole process: a race against nnU-Net's predictor, and the memory that many classes take."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel
import nnunet_folders
import numpy as np

FEATURES = [32, 64, 128, 256, 320]


def write_scan(folder: Path, shape: tuple[int, ...], spacing: tuple[float, ...]) -> Path:
    """A CT of a body in air."""
    random, scan = np.random.default_rng(0), np.empty(shape, np.int16, order="F")
    x, y = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape[:2]), indexing="ij", sparse=True)
    for number, z in enumerate(np.linspace(-1, 1, shape[2])):
        tissue = random.normal(40 + 120 * np.sin(9 * x) * np.cos(7 * y + 5 * z), 12)
        scan[..., number] = np.where(np.hypot(x, 1.2 * y) < 0.9, tissue, -1000)
    (scans := folder / "scans").mkdir(parents=True)
    nibabel.save(nibabel.Nifti1Image(scan, np.diag([*spacing, 1])), scans / "body_0000.nii.gz")
    return scans


def write_case(
    folder: Path, plan: dict, classes: int, folds: int, shape: tuple[int, ...], spacing: tuple[float, ...]
) -> tuple[Path, Path]:
    """In another process, since a child's peak memory starts at that of its parent."""
    with ProcessPoolExecutor(1) as other:
        models = other.submit(nnunet_folders.write_models, folder, {"3d_fullres": plan}, classes, folds=folds)
        return models.result()[0], other.submit(write_scan, folder, shape, spacing).result()


def measured(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak GB of a Python process."""
    start, child = (
        time.perf_counter(),
        subprocess.Popen([sys.executable, "-P", *map(str, arguments)], stdout=subprocess.DEVNULL),
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def segment(model: Path, scans: Path, out: Path) -> tuple[float, float]:
    return measured("-m", "netloupe.cli", "segment", model, scans, "--out", out)


def race(folder: Path) -> None:
    """nnU-Net's standard network at TotalSegmentator's fast setting."""
    plan = nnunet_folders.configuration((112, 112, 128), (3, 3, 3), ["CT"], FEATURES)
    model, scans = write_case(folder, plan, 25, 1, (256, 256, 150), (1.5625, 1.5625, 3))
    seconds, memory = segment(model, scans, folder / "ours")
    peer_seconds, peer_memory = measured(nnunet_folders.__file__, model, scans, folder / "theirs")
    equal = np.mean(np.equal(*(nibabel.load(folder / each / "body.nii.gz").dataobj for each in ("ours", "theirs"))))
    print("\n| 256×256×150, 25 classes | Time | Peak memory |\n|---|---|---|")
    print(
        f"| nnU-Net | {peer_seconds:.0f} s | {peer_memory:.1f} GB |\n| Netloupe | {seconds:.0f} s | {memory:.1f} GB |"
    )
    print(
        f"| {equal:.2%} of the voxels equal | {peer_seconds / seconds:.1f} times as fast | {memory / peer_memory:.2f} |"
    )


def many_classes(folder: Path, *, full: bool) -> None:
    """A slim network keeps this to minutes. The `full` one adds only its own values and weights, and takes an hour."""
    print("\n| 512×512×600, 118 classes | Time | Peak memory | Target |\n|---|---|---|---|")
    for spacing, folds in ((1.5, 5), (0.8, 1)):
        plan = nnunet_folders.configuration((128, 128, 128), (spacing,) * 3, ["CT"], FEATURES if full else [4, 8])
        model, scans = write_case(own := folder / str(spacing), plan, 118, folds, (512, 512, 600), (0.8, 0.8, 0.8))
        seconds, memory = segment(model, scans, own / "ours")
        print(f"| at {spacing} mm, folds: {folds} | {seconds:.0f} s | {memory:.1f} GB | under 6 GB |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("race", "classes"))
    parser.add_argument("--full", action="store_true", help="give the many classes nnU-Net's standard network")
    arguments = parser.parse_args()
    measured("-m", "netloupe.engine.warmup")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "classes":
            race(Path(scratch, "race"))
        if arguments.only != "race":
            many_classes(Path(scratch), full=arguments.full)
