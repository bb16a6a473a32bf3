"""Bundles whose configurations MONAI itself parses and runs."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from netloupe.engine import Objective, Session
from netloupe.io import load, save

monai = pytest.importorskip("monai")
import torch  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
DATA = Path(__file__).parents[1] / "data/monai_bundle"


def on(key, name, **arguments):
    return {"_target_": f"{name}d", "keys": key, **arguments}


def image(name, **arguments):
    return on("image", name, **arguments)


def back(nearest):
    return on("pred", "Invert", transform="@preprocessing", orig_keys="image", nearest_interp=nearest)


SPACING, CROP = image("Spacing", pixdim=[1.5, 1.2, 2.0]), image("CropForeground", source_key="image")
WINDOW = image("ScaleIntensityRange", a_min=-50, a_max=200, b_min=-1, b_max=1, clip=True)
SOFTMAX, SIGMOID = on("pred", "Activations", softmax=True), on("pred", "Activations", sigmoid=True)
ARGMAX, ABOVE = on("pred", "AsDiscrete", argmax=True), on("pred", "AsDiscrete", threshold=0.6)
VARIANTS = {
    "oriented": {"before": [image("Orientation", axcodes="SPL"), SPACING, WINDOW]},
    "spaced first": {"before": [SPACING, image("Orientation", axcodes="RAS"), WINDOW]},
    "corners": {"before": [SPACING | {"align_corners": True, "mode": ["bilinear"]}, WINDOW]},
    "nearest": {"before": [SPACING | {"mode": "nearest", "pixdim": [1.53, -1, 2.07]}, WINDOW]},
    "one spacing": {"before": [SPACING | {"pixdim": 1.45}, WINDOW]},
    "two spacings": {"before": [SPACING | {"pixdim": [1.45, 1.6]}, WINDOW]},
    "cropped": {"before": [CROP, image("NormalizeIntensity", nonzero=True, channel_wise=True), SPACING]},
    "a margin": {"before": [SPACING, CROP | {"margin": 4}, image("ScaleIntensity", minv=-1, maxv=2)]},
    "a smaller margin": {"before": [CROP | {"margin": [5, 0, 1], "allow_smaller": True}, image("NormalizeIntensity")]},
    "given moments": {"before": [image("NormalizeIntensity", subtrahend=[40], divisor=[90], channel_wise=True)]},
    "percentiles": {
        "before": [image("ScaleIntensityRangePercentiles", lower=2, upper=97, b_min=0, b_max=1, clip=True)]
    },
    "thresholded": {"before": [image("ThresholdIntensity", threshold=90, above=False, cval=90), WINDOW]},
    "gaussian": {"inferer": {"mode": "gaussian", "overlap": [0.25, 0.5, 0.3], "sigma_scale": 0.2}},
    "labels go back": {"after": [ARGMAX, back(True)]},
    "logits go back": {"after": [back(False), SOFTMAX, ARGMAX]},
    "sigmoid": {"after": [SIGMOID, back(False), ABOVE]},
    "sigmoid at the end": {"after": [back(False), SIGMOID, ABOVE]},
    "slices": {"inferer": {"_target_": "SliceInferer", "roi_size": [16, 16], "spatial_dim": 1}},
}


def make(folder, before=(SPACING, WINDOW), after=None, inferer=()):
    shutil.copytree(DATA, folder)
    config = json.loads((folder / "configs/inference.json").read_text())
    config["preprocessing"]["transforms"] = [image("LoadImage"), image("EnsureChannelFirst"), *before]
    config["postprocessing"]["transforms"] = after or [SOFTMAX, back(False), ARGMAX]
    config["inferer"] |= {"roi_size": [16, 16, 12], **dict(inferer)}
    config["network_def"] |= {"spatial_dims": len(config["inferer"]["roi_size"]), "norm": "instance"}
    (folder / "configs/inference.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    network = parser_of(folder).get_parsed_content("network_def").eval()
    torch.save({"model": network.state_dict()}, folder / "models/model.pt")
    monai.data.save_net_with_metadata(torch.jit.script(network), str(folder / "models/model.ts"))
    return folder


def parser_of(folder):
    (parser := monai.bundle.ConfigParser()).read_config(folder / "configs/inference.json")
    return parser


def predict(folder, file):
    """A channel for each class is painted in order."""
    part = parser_of(folder).get_parsed_content
    (network := part("network_def").eval()).load_state_dict(torch.load(folder / "models/model.pt")["model"])
    data = part("preprocessing")({"image": file})
    with torch.no_grad():
        data["pred"] = part("inferer")(data["image"][None], network)[0]
    made = part("postprocessing")(data)["pred"].numpy()
    assert made.shape[1:] == nibabel.load(file).shape
    return made[0] if len(made) == 1 else (made * np.arange(len(made)).reshape(-1, 1, 1, 1)).max(0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_segments_as_monai_does(variant, tmp_path, phantom, segment, agree, monkeypatch):
    # MONAI 1.6.2 undoes the image's normalisation on the prediction too, and fails if that was channel-wise.
    normaliser = monai.transforms.NormalizeIntensity
    monkeypatch.setattr(normaliser, "_push_transform_with_stats", lambda _, out, *rest: out, raising=False)
    monkeypatch.setattr(normaliser, "inverse", lambda _, data: data, raising=False)
    folder, scan = (
        make(tmp_path / "bundle", **VARIANTS[variant]),
        phantom(tmp_path / "a.nii.gz", spacing=(1.13, 1.31, 1.7)),
    )
    agree(segment(folder, scan), predict(folder, scan))


def test_monai_loads_both_files_of_an_edited_bundle(tmp_path):
    model, x = load(make(tmp_path / "bundle")), np.random.default_rng(0).standard_normal((1, 1, 8, 8, 8), np.float32)
    model.edit("model.0.conv.unit0.conv.weight", -model.tensors["model.0.conv.unit0.conv.weight"].read())
    save(model, out := tmp_path / "edited")
    network = parser_of(out).get_parsed_content("network_def")
    network.load_state_dict(torch.load(out / "models/model.pt")["model"])
    for each in (network, monai.data.load_net_with_metadata(str(out / "models/model.ts"))[0]):
        assert np.allclose(
            Session(model, 1).run({"x": x})["output"], each.eval()(torch.from_numpy(x)).detach(), atol=1e-4
        )


@pytest.mark.parametrize("background", [True, False])
def test_dice_is_monais(background):
    generator = np.random.default_rng(0)
    logits, labels = generator.standard_normal((2, 3, 4, 5)), generator.integers(0, 3, (2, 1, 4, 5))
    loss, gradient = Objective("y", "dice_cross_entropy", labels, background=background).measure(logits, labels)
    theirs = monai.losses.DiceCELoss(background, to_onehot_y=True, softmax=True)
    (value := theirs(y := torch.tensor(logits, requires_grad=True), torch.tensor(labels))).backward()
    assert np.allclose(loss, value.item()) and np.allclose(gradient, y.grad)
