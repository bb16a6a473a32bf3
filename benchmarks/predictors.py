"""Holds `netloupe segment` against nnU-Net's and MONAI's own predictors, on tiny networks: `make test-scans`."""

import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import torch
from monai import transforms
from monai.inferers import sliding_window_inference
from monai.metrics import compute_dice, compute_hausdorff_distance
from nnunet_folders import configuration, predict, write_models
from PIL import Image
from scipy import ndimage

from netloupe.cli import main
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.scores import score
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.engine.pipeline.steps import Crop, Orient, Resample, ZScore
from netloupe.io import load
from netloupe.io.inputs.scans import read_scan

MAY_DIFFER = 0.005
"""Of the voxels. Random weights leave many near ties, and nnU-Net sums in float16."""
FEATURES, PATCH = [4, 8], (16, 16, 12)
REGIONS = {"labels": {"background": 0, "all": [1, 2], "core": [2], "ignore": 3}, "regions_class_order": [1, 2]}
Results = Iterator[tuple[str, float]]


def tissue(shape: tuple[int, ...], seed: int = 0) -> np.ndarray:
    """Smooth, inside a border of zeros, and with a hole."""
    array = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    array = (120 + 40 * array / array.std()).clip(1, 255)
    array[:2] = array[:, -3:] = array[:6, :5] = array[(slice(9, 11),) * len(shape)] = 0
    return array


def write_scans(folder: Path, spacing: tuple[float, ...], channels: int = 1) -> Path:
    (scans := folder / "scans").mkdir(parents=True)
    affine = np.diag([*spacing, 1])[[2, 0, 1, 3]] * [[-1], [1], [-1], [1]]
    for channel in range(channels):
        image = nibabel.Nifti1Image(tissue((31, 27, 19), channel).astype(np.int16), affine)
        nibabel.save(image, scans / f"case_{channel:04}.nii.gz")
    return scans


def differing(model: Path, scans: Path, want: Path | np.ndarray, *flags: str) -> float:
    out = Path(tempfile.mkdtemp(dir=scans.parent))
    main(["segment", str(model), str(scans), "--out", str(out), "--threads", "1", *flags], standalone_mode=False)
    [got] = out.glob("case.*")
    labels = read_scan(want / got.name).array[0] if isinstance(want, Path) else want
    assert len(np.unique(labels)) > 1
    return float(np.mean(read_scan(got).array[0] != labels))


def against_nnunet(model: Path, scans: Path, *flags: str, previous: str | None = None) -> float:
    predict(str(model), str(scans), str(want := model.with_name(f"{model.name} out")), previous)
    return differing(model, scans, want, *flags)


def volumes(folder: Path) -> Results:
    cases: dict[str, tuple[tuple[float, ...], list[str], bool, dict[str, Any]]] = {
        "residual, transposed, two folds, mirrored": (
            (1, 1.3, 2),
            ["CT"],
            True,
            {"transpose": (1, 2, 0), "folds": 2, "mirror": (0, 2)},
        ),
        "thick slices across another axis": ((4, 1, 1.1), ["RescaleTo01", "ZScore"], False, {"transpose": (2, 0, 1)}),
        "reoriented regions": ((1, 1.3, 2), ["No"], False, {"reader": "NibabelIOWithReorient", **REGIONS}),
    }
    for name, (spacing, schemes, residual, options) in cases.items():
        plan = configuration(PATCH, (1.5, 1.2, 1.4), schemes, FEATURES, residual=residual)
        [model] = write_models(folder / name, {"3d_fullres": plan}, 4, **options)
        yield name, against_nnunet(model, write_scans(folder / name, spacing, len(schemes)))


def cascades(folder: Path) -> Results:
    for scheme, spacing in (("ZScore", (1, 1.3, 2)), ("CT", (1, 1.1, 4))):
        low = configuration(PATCH, (3, 2, 2), [scheme], FEATURES) | {"next_stage": "3d_cascade_fullres"}
        full = configuration(PATCH, (2.4, 1.2, 0.9), [scheme], FEATURES) | {"previous_stage": "3d_lowres"}
        first, second = write_models(folder / scheme, {"3d_lowres": low, "3d_cascade_fullres": full}, 3)
        yield f"{scheme}: first stage", against_nnunet(first, scans := write_scans(folder / scheme, spacing))
        yield (
            f"{scheme}: second stage",
            against_nnunet(second, scans, "--previous", f"{first} out", previous=f"{first} out"),
        )
        yield f"{scheme}: whole cascade", differing(second, scans, Path(f"{second} out"))


def pictures(folder: Path) -> Results:
    colours = np.stack([tissue((45, 61), seed) for seed in range(3)], 2).astype(np.uint8)
    for ending, pixels, schemes in (
        (".png", colours, ["RGBTo01"] * 3),
        (".tif", colours[..., 0].astype(np.uint16) * 99, ["ZScore"]),
    ):
        (scans := folder / ending / "scans").mkdir(parents=True)
        Image.fromarray(pixels).save(scans / f"case_0000{ending}")
        plans = {"2d": configuration((32, 24), (1, 1), schemes, FEATURES)}
        [model] = write_models(folder / ending, plans, 3, mirror=(0, 1), reader="NaturalImage2DIO", file_ending=ending)
        yield f"2D {ending}", against_nnunet(model, scans)


def monai(folder: Path) -> Results:
    torch.manual_seed(0)
    network, scans = torch.nn.Conv3d(1, 3, 3, padding=1), write_scans(folder, (1, 1.3, 2))
    torch.export.save(torch.export.export(network, (torch.zeros(1, 1, *PATCH),)), model := folder / "net.pt2")

    def labels(steps: list[Any], mode: str, *, nearest: bool = False) -> np.ndarray:
        chain = transforms.Compose([transforms.LoadImaged("x", ensure_channel_first=True), *steps])
        data = chain({"x": scans / "case_0000.nii.gz"})
        with torch.no_grad():
            data["y"] = sliding_window_inference(data["x"][None], PATCH, 1, network, 0.3, mode)[0]
        return np.asarray(transforms.Invertd("y", chain, "x", nearest_interp=nearest)(data)["y"].argmax(0))

    turn, space = transforms.Orientationd("x", "LPS"), transforms.Spacingd("x", (1.7, 1.1, 1.5))
    normalise = transforms.NormalizeIntensityd("x", nonzero=True)
    want = labels([turn, space, transforms.ClipIntensityPercentilesd("x", 1, 90), normalise], "gaussian")
    flags = "--orientation LPS --spacing 1.7,1.1,1.5 --clip 1%:90% --normalise nonzero --overlap 0.3"
    yield "flags", differing(model, scans, want, *flags.split())
    crop = transforms.CropForegroundd("x", "x", margin=3, allow_smaller=False)
    steps = Resample((1.7, 1.1, 1.5), 1, "first"), Crop("positive", (3, 3, 3), True), Orient("LPS"), ZScore("nonzero")
    segmenter = Segmenter(load(model), Pipeline(PATCH, steps, (0.3,), "constant", windows="monai", order_back=0), 1)
    got = segmenter.segment(segmenter.prepare(read_scan(scans / "case_0000.nii.gz")))
    yield (
        "a crop with a margin, nearest back",
        np.mean(got != labels([space, crop, turn, normalise], "constant", nearest=True)),
    )
    masks = [torch.tensor(np.stack([each == 1, each == 2]))[None] for each in (got, want)]
    theirs = (
        compute_dice(*masks)[0],
        compute_hausdorff_distance(*masks, True, percentile=95, spacing=(1.0, 1.3, 2.0))[0],
    )
    ours = [(each.dice, each.hd95) for each in score(got, want, (1, 1.3, 2))]
    yield "Dice and HD95", np.abs(np.transpose(theirs) - ours).max()


def report(group: Callable[[Path], Results]) -> bool:
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        results = list(group(Path(scratch)))
    for name, share in results:
        print(f"{'ok  ' if share <= MAY_DIFFER else 'FAIL'} {group.__name__}, {name}: {share:.2%} differ")
    return all(share <= MAY_DIFFER for _, share in results)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(False in [report(group) for group in (volumes, cascades, pictures, monai)])
