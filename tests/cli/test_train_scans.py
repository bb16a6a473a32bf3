"""`netloupe train` on whole scans."""

import re

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from dicom_writing import write_slice
from labelled_scans import case, write_cases, write_network

from netloupe.cli import main
from netloupe.engine.training.setup import TrainingSetup
from netloupe.io import load, resume_training

START = "train net.onnx --data cases --patch 6x6x6 --spacing 1.2 --lr 0.2 --threads 1"


@pytest.fixture
def run(here):
    write_cases(here / "cases")
    write_network(here / "net.onnx")

    def command(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return " ".join(result.output.split())

    return command


def test_the_kept_score_is_what_segment_gives_and_a_project_goes_on(run):
    said = run(f"{START} --clip -3:3 --hold-out c --score-every 10 --steps 30 --out a.sqlite")
    [dice] = re.findall(r"with a held-out Dice of (\S+)", said)
    assert float(dice) > 0.7 and "labels 0,1,4" in said and "from 2 scans" in said
    assert f"c.nii.gz saved, Dice {dice}" in run("segment a.sqlite cases/imagesTr --labels cases/labelsTr --out out")
    said = run("train a.sqlite --steps 10 --threads 1 --out a.sqlite")
    assert f"step 30 held-out Dice {dice}" in said and "step 40 held-out" in said and "Held out: 'c'" in said
    assert [each.step for each in resume_training(load("a.sqlite")).scores.scores] == [0, 10, 20, 30, 40]


def test_a_case_may_be_a_dicom_series(run, here):
    (scan, labels), series = case(5), here / "cases/imagesTr/d_0000"
    series.mkdir()
    for number in range(scan.shape[2]):
        write_slice(series / f"IM{number}", scan[..., number].T * 100, (0, 0, number * 2), slope=0.01)
    nibabel.save(nibabel.Nifti1Image(labels, np.diag([-0.75, -0.5, 2, 1])), here / "cases/labelsTr/d.nii.gz")
    said = run(f"{START} --hold-out d --steps 30 --out a.sqlite")
    assert float(re.findall(r"with a held-out Dice of (\S+)", said)[0]) > 0.6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--class-labels 0,1,2", "labels of a hold 4"),
        ("--class-labels one", "are no labels"),
        ("--fit resize", "--fit is not for whole scans"),
        ("--loss mse", "not for labels"),
        ("--out cases/labelsTr/a.nii.gz", "a.nii.gz"),
    ],
)
def test_bad_choices_are_named(run, flags, message):
    assert message in run(f"{START} --steps 1 --out a.sqlite {flags}", 2)


def test_the_flags_for_patches_and_the_dice_loss_reach_the_project(run):
    run(f"{START} --foreground-share 0.75 --dice-background --steps 1 --out a.sqlite")
    scans = TrainingSetup.of(load("a.sqlite")).data.scans
    assert (scans.foreground, scans.dice_background) == (0.75, True)
