import json
import shlex
from pathlib import Path

import nibabel
import numpy as np
import pytest
from building import assert_close, normal
from click.testing import CliRunner
from PIL import Image

from netloupe.cli import main
from netloupe.engine import ArrayTensor, Model
from netloupe.io import load, save

GRAPH = {
    "nodes": [
        {"op": "input", "name": "image", "attrs": {"shape": [1, 1, 6, 5]}},
        {"op": "const", "name": "w[0]"},
        {"op": "const", "name": "bias"},
        {"op": "kernel", "name": "nn.conv2d", "inputs": [0, 1, 2], "attrs": {"padding": 1}},
    ]
}
IMAGES = normal(5, 1, 6, 5)
LABELS = np.digitize(IMAGES[:, 0], [-0.5, 0.5]).astype(np.uint8)
TRAIN = "train net.json --weights net.ckpt --loss cross-entropy --lr 0.05"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.json").write_text(json.dumps(GRAPH))
    save(Model(None, {"w[0]": ArrayTensor.of(normal(3, 1, 3, 3)), "bias": ArrayTensor.of(normal(3))}), "net.ckpt")
    np.savez("data.npz", image=IMAGES, output_0=LABELS)


def netloupe(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def weights(path):
    return {name: tensor.read().tobytes() for name, tensor in load(path).tensors.items()}


def test_training_lowers_the_loss():
    lines = netloupe(f"{TRAIN} --data data.npz --steps 40 --out out.sqlite").splitlines()
    losses = [float(line.split()[-1]) for line in lines if line.startswith("step")]
    assert losses[-1] < losses[0] / 3
    assert load("out.sqlite").training.steps == 40


@pytest.mark.parametrize("minimizer", ["sgd --momentum 0.9", "adam --amsgrad", "adamw", "rmsprop", "lamb"])
def test_a_saved_training_goes_on_as_if_never_interrupted(minimizer):
    options = f"--data data.npz --batch 2 --shuffle 3 --minimizer {minimizer}"
    netloupe(f"{TRAIN} {options} --steps 7 --out whole.sqlite")
    netloupe(f"{TRAIN} {options} --steps 3 --out parts.sqlite")
    netloupe(f"train parts.sqlite --loss cross_entropy --lr 0.05 {options} --steps 4 --out parts.sqlite")
    assert weights("parts.sqlite") == weights("whole.sqlite")


def save_label_picture(path, labels):
    picture = Image.fromarray(labels)
    picture.putpalette([0, 0, 0, 200, 30, 30, 30, 200, 30])
    picture.save(path)


@pytest.mark.parametrize(
    ("image", "target"),
    [
        ("inputs/{}.npy", "targets/{}.png"),
        ("imagesTr/case_{}_0000.nii.gz", "labelsTr/case_{}.nii.gz"),
        ("{}_image.npy", "{}-Mask.NPY"),
        ("image/{}.npy", "output_0/{}.npy"),
    ],
)
def test_a_folder_of_pairs_trains_like_the_same_arrays(image, target):
    for number in range(5):
        for pattern, array in ((image, IMAGES[number, 0]), (target, LABELS[number])):
            (path := Path("pairs", pattern.format(number))).parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".png":
                save_label_picture(path, array)
            elif path.suffix == ".gz":
                nibabel.Nifti1Image(array[..., None], np.eye(4)).to_filename(path)
            else:
                with path.open("wb") as file:
                    np.save(file, array)
    netloupe(f"{TRAIN} --data pairs --steps 3 --batch 2 --out folder.sqlite")
    netloupe(f"{TRAIN} --data data.npz --steps 3 --batch 2 --out arrays.sqlite")
    assert weights("folder.sqlite") == weights("arrays.sqlite")
    path.unlink()
    assert "no partner for 'output_0'" in netloupe(f"{TRAIN} --data pairs --steps 1 --out folder.sqlite", 2)


def test_frozen_tensors_stay():
    netloupe(f"{TRAIN} --data data.npz --steps 2 --freeze 'w[*]' --out out.sqlite")
    before, after = weights("net.ckpt"), weights("out.sqlite")
    assert [name for name in before if before[name] != after[name]] == ["bias"]


def test_a_nan_loss_saves_the_last_good_weights():
    np.savez("data.npz", image=np.concatenate([IMAGES[:2], IMAGES[2:] * np.nan]), output_0=LABELS)
    assert "Stopped at step 3. The loss is nan" in netloupe(
        f"{TRAIN} --data data.npz --batch 1 --steps 5 --out a.sqlite", 1
    )
    netloupe(f"{TRAIN} --data data.npz --batch 1 --steps 2 --out b.sqlite")
    assert_close(*(load(name).tensors["bias"].read() for name in ("a.sqlite", "b.sqlite")), 0)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--data net.json --out a.sqlite", "net.json: training data is an .npz file or a folder"),
        ("--data . --out a.sqlite", "holds no training data"),
        ("--data data.npz --out a.txt", "a.txt"),
        ("--data data.npz --out nowhere/a.sqlite", "nowhere"),
        ("--data data.npz --out a.sqlite --momentum 0.9", "Adam has no setting 'momentum'"),
        ("--data data.npz --out a.sqlite --beta1 1", "beta1 must be"),
        ("--data data.npz --out a.sqlite --freeze bais", "Did you mean 'bias'"),
    ],
)
def test_bad_arguments_are_refused_before_any_step(options, complaint):
    output = netloupe(f"{TRAIN} --steps 1 {options}", 2)
    assert complaint in output
    assert "step 1" not in output
