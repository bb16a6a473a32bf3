"""`netloupe segment`, with a model whose labels can be told by eye: 1 above 100, and 2 below -100."""

import csv
import shlex
import shutil
import signal
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from dicom_writing import write_slice
from naive_scans import banded, write_banding_model, write_volume
from onnx import helper
from onnx_building import save as save_onnx
from onnx_building import value
from PIL import Image

from netloupe.cli import main
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.io import load, save

NNUNET = Path(__file__).parents[1] / "data/nnunet/residual_regions"
FOLDER = "net.onnx scans --out out"


@pytest.fixture(autouse=True)
def folder(here):
    write_banding_model(Path("net.onnx"))
    for seed, name in enumerate("ab"):
        write_volume(f"truth/{name}.nii.gz", banded(write_volume(f"scans/{name}_0000.nii.gz", seed=seed)))


def segment(line, status=0):
    result = CliRunner().invoke(main, ["segment", *shlex.split(line), "--threads", "1"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def test_a_folder_is_segmented_on_each_scans_grid():
    assert "2 segmented" in segment(f"{FOLDER} --orientation SLA")
    for name in "ab":
        got, want = (nibabel.load(f"{folder}/{name}.nii.gz") for folder in ("out", "truth"))
        assert np.array_equal(got.dataobj, want.dataobj) and np.array_equal(got.affine, want.affine)


def test_one_scan_goes_to_a_file_or_into_a_folder():
    for _ in range(2):
        assert "Dice 1.0000" in segment("net.onnx scans/a_0000.nii.gz --out mask.nrrd --labels truth/a.nii.gz")
    assert Path("mask.csv").exists() and not Path(".netloupe").exists()
    segment("net.onnx scans/a_0000.nii.gz --out out")
    assert np.array_equal(voxels("out/a.nii.gz"), voxels("truth/a.nii.gz"))
    assert "being read" in segment("net.onnx scans/a_0000.nii.gz --out scans/a_0000.nii.gz", 2)
    assert "cannot hold the labels of a volume" in segment("net.onnx scans/a_0000.nii.gz --out mask.png", 2)


def test_dicom_series_are_cases():
    (series := Path("scans/patient")).mkdir()
    for number in range(3):
        write_slice(series / f"{2 - number}", np.full((4, 5), 200 * number - 200), (0, 0, 2 * number))
    segment(FOLDER)
    assert voxels("out/patient.nii.gz")[0, 0].tolist() == [2, 0, 1]
    assert "finished already" in segment("net.onnx scans/patient --out out")


def test_pictures_are_cases():
    Path("photos").mkdir()
    Image.fromarray(shades := np.uint8(np.arange(60).reshape(6, 10) * 4)).save("photos/a.png")
    nodes = [
        helper.make_node("Sub", ["x", "level"], ["y"]),
        helper.make_node("Constant", [], ["level"], value_float=99.0),
    ]
    save_onnx("flat.onnx", nodes[::-1], *([value(name, shape=(1, 1, 4, 8))] for name in "xy"))
    segment("flat.onnx photos --out out")
    assert np.array_equal(Image.open("out/a.png"), shades > 99)
    shutil.copy("out/a.png", "truth")
    assert "finished already, Dice 1.0000" in segment("flat.onnx photos --out out --labels truth")
    assert Path("out/scores.csv").read_text().endswith("1,0,0.035,0.035\n")


def test_a_bad_case_does_not_stop_the_rest():
    Path("scans/a_0000.nii.gz").write_bytes(Path("scans/a_0000.nii.gz").read_bytes()[:200])
    write_volume("scans/c.nii"), write_volume("scans/c.nii.gz"), write_volume("scans/d.nii.gz")
    write_volume("truth/d.nii.gz", np.zeros((3, 3, 3), np.uint8))
    said = segment(f"{FOLDER} --labels truth", 2)
    assert "a failed" in said and "'c' is there twice" in said and "d is not scored" in said and "Dice 1.0000" in said
    assert sorted(each.name for each in Path("out").glob("*.gz")) == ["b.nii.gz", "d.nii.gz"]


def test_a_rerun_skips_only_what_the_same_model_settings_and_scan_gave():
    segment(FOLDER)
    for name in ("scans", "out"):
        shutil.copytree(name, f"moved/{name}", copy_function=shutil.copyfile)
    assert "2 skipped" in (said := segment("net.onnx moved/scans --out moved/out --labels truth")) and "1.0000" in said
    write_volume("scans/a_0000.nii.gz", seed=5)
    assert "1 segmented, 1 skipped" in segment(FOLDER)
    Path("out/b.nii.gz").write_bytes(b"cut off")
    assert "1 skipped, 1 segmented" in segment(FOLDER)
    assert "2 segmented" in segment(f"{FOLDER} --overlap 0.25")
    (model := load("net.onnx")).edit("b", -90, 1)
    save(model, "net.onnx")
    assert "2 segmented" in segment(f"{FOLDER} --overlap 0.25")
    assert "2 segmented" in segment(f"{FOLDER} --overlap 0.25 --overwrite")


def test_label_maps_of_others_are_not_replaced():
    segment(FOLDER)
    corrected = write_volume("out/a.nii.gz", np.ones_like(voxels("out/a.nii.gz")))
    assert "have been changed" in segment(f"{FOLDER} --mirror all", 2)
    assert np.array_equal(voxels("out/a.nii.gz"), corrected)
    assert "not from an earlier run" in segment("net.onnx scans --out truth", 2)
    assert "Write the results to another" in segment("net.onnx scans --out truth --labels truth --overwrite", 2)
    assert "Write the results to another" in segment("net.onnx scans --out scans", 2)
    Path("mine.csv").write_text("age,weight\n")
    assert "other than scores" in segment(f"{FOLDER} --labels truth --csv mine.csv", 2)


def test_ctrl_c_keeps_the_finished_cases(monkeypatch, request):
    # A shell starts a job in the background with Ctrl+C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, inherited))
    usual = Segmenter.segment

    def interrupted(self, prepared, control, on_slab):
        if Path("out/a.nii.gz").exists():
            signal.raise_signal(signal.SIGINT)
            while True:
                control.check()
        return usual(self, prepared, control, on_slab)

    with monkeypatch.context() as patch:
        patch.setattr(Segmenter, "segment", interrupted)
        assert "Interrupted" in segment(FOLDER, 130)
    assert "1 skipped, 1 segmented" in segment(FOLDER)


def test_scores_reach_the_terminal_the_csv_and_the_project():
    truth = voxels("truth/b.nii.gz")
    half = write_volume("truth/b.nii.gz", truth * (np.arange(truth.shape[2]) < 4).astype(np.uint8))
    dice = 2 * (half == 1).sum() / ((half == 1).sum() + (truth == 1).sum())
    said = segment(f"{FOLDER} --labels truth --classes 'air,@bone,fat' --save net.sqlite")
    assert f"{dice:.4f}" in said and "The worst case is b" in said
    with Path("out/scores.csv").open() as file:
        row = list(csv.DictReader(file))[2]
    assert (row["case"], row["class"]) == ("b", "'@bone")
    assert [float(row["dice"]), float(row["target_ml"])] == pytest.approx([dice, (half == 1).sum() * 0.003], 1e-5)
    assert "2 skipped" in segment("net.sqlite scans --out out")
    segment("net.sqlite scans --out other --labels truth --mirror all")
    segment(f"{FOLDER} --labels truth --classes 'air,@bone,fat' --overlap 0 --save net.sqlite")
    with closing(sqlite3.connect("net.sqlite")) as database:
        rows = database.execute("SELECT dice FROM netloupe_scores WHERE scan = 'b' AND class = '@bone'").fetchall()
    assert rows == [(dice,)] * 2
    assert (Pipeline.of(load("net.sqlite")).mirror, Pipeline.of(load("net.sqlite")).overlap) == ((), (0,))


def test_channels_go_by_nnunets_names():
    write_volume("scans/a_0001.nii.gz"), write_volume("scans/c_0001.nii.gz")
    said = segment(f"'{NNUNET}' scans --out out --mirror none", 2)
    assert "lacks channel 1 (T2), which would be b_0001.nii.gz" in said and "'c' lacks channel 0 (T1)" in said
    assert "finished already" in segment(f"'{NNUNET}' scans/a_0001.nii.gz --out out --mirror none")
    segment("net.onnx scans --out numbered")
    assert [each.name[:-7] for each in sorted(Path("numbered").glob("*.gz"))] == ["a_0000", "a_0001", "b", "c_0001"]


def test_a_cascade_runs_its_first_stage_or_takes_its_labels():
    segment(f"{FOLDER} --save first.sqlite")
    write_banding_model(Path("second.onnx"), [[0, 0, 0], [0, 0, 200], [0, 200, 0]])
    classes = Pipeline((1, 1)).classes_for(3)
    Pipeline((8, 8, 8), classes=classes, previous_stage=str(Path("first.sqlite").absolute())).keep_in(
        second := load("second.onnx")
    )
    save(second, "second.sqlite")
    segment("second.sqlite scans --out whole")
    Path("first.sqlite").rename("moved.sqlite")
    assert "with --previous" in segment("second.sqlite scans --out lost", 2)
    assert "2 skipped" in segment("second.sqlite scans --out whole --previous moved.sqlite")
    segment("second.sqlite scans --out given --previous out")
    for name in ("whole", "given"):
        assert np.array_equal(voxels(f"{name}/a.nii.gz"), np.take([0, 2, 1], voxels("truth/a.nii.gz")))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FOLDER} --spacing 1,x", "--spacing: '1,x' is not understood"),
        (f"{FOLDER} --patch 4x4x4", "the model takes 1×1×8×8×8"),
        (f"{FOLDER} --overlap 1", "from 0 to 0.95"),
        (f"{FOLDER} --folds 3", "no fold '3'"),
        (f"{FOLDER} --output nothing", "nothing"),
        (f"{FOLDER} --save net.npz", "only a project"),
        (f"{FOLDER} --labels scans", "no label map of any case"),
        (f"{FOLDER} --labels truth/a.nii.gz", "there are 2 cases"),
        ("net.onnx scans --out one.nii.gz", "into a folder"),
        ("net.onnx . --out out", "holds no scan"),
        ("net.onnx nowhere --out out", "nowhere"),
    ],
)
def test_bad_input(line, message):
    assert message in segment(line, 2)
