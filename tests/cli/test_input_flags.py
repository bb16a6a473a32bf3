import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper
from onnx_building import save as save_onnx
from onnx_building import value

from netloupe.cli import main
from netloupe.io import load, save
from netloupe.resources import EXAMPLE

ARRAY = np.arange(48.0).reshape(6, 8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a=b #1.npy", ARRAY)
    x, y = (value(name, shape=(1, 1, 4, 4)) for name in "xy")
    save_onnx("m.onnx", [helper.make_node("Identity", ["x"], ["y"])], [x], [y])


def netloupe(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


def test_the_flags_that_a_misfit_names_do_fit_it():
    line = "run m.onnx --input 'a=b #1.npy' --out y.npy"
    netloupe(f"{line} {re.search(r'use (--.*?) [(]', netloupe(line, 2))[1]} --clip -5:20")
    np.testing.assert_array_equal(np.load("y.npy")[0, 0], ARRAY[1:5, 2:6].clip(-5, 20))


def test_a_free_size_is_shared_and_comes_from_a_file():
    ids, mask, y = (value(name, TensorProto.INT64, ("n", "length")) for name in ("ids", "mask", "y"))
    save_onnx("t.onnx", [helper.make_node("Add", ["ids", "mask"], ["y"])], [ids, mask], [y])
    netloupe("run t.onnx --generate ones --generate ids=ramp --dim length=3 --out y.npy")
    assert np.load("y.npy").tolist() == [[1, 2, 3]]
    netloupe("run t.onnx --input 'mask=a=b #1.npy' --generate zeros --out y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), ARRAY)


def test_a_project_is_fed_as_it_remembers():
    model = load("m.onnx")
    model.settings["inputs"] = {"input": {"x": "a=b #1.npy"}, "fit": {"x": "crop"}}
    save(model, "p.sqlite")
    assert "the project remembers" in netloupe("run p.sqlite --mean 1 --out y.npy")
    np.testing.assert_array_equal(np.load("y.npy")[0, 0], ARRAY[1:5, 2:6] - 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fit resize", "none is given"),
        ("--generate noise", "takes one of"),
        ("--dim n=3", "no free size 'n'"),
        ("--input 'a=b #1.npy' --fit pad", "cannot make 4×4 of 6×8"),
        ("--input 'a=b #1.npy' --crop 0:4,6:10", "reaches beyond"),
        ("--input 'a=b #1.npy' --fit crop --normalise imagenet", "needs values from 0 to 1"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, message):
    assert message in netloupe(f"run m.onnx {flags}", 2)


def test_training_on_a_folder_takes_the_same_preparation():
    Path("cases").mkdir()
    np.save("cases/a_image.npy", np.random.default_rng(0).random((9, 10, 11)))
    np.save("cases/a_mask.npy", np.ones((9, 10, 11), np.uint8))
    line = shlex.join(["train", str(EXAMPLE.graph), "--weights", str(EXAMPLE.weights)])
    line += " --data cases --steps 1 --out t.sqlite"
    assert "--fit scan=resize" in netloupe(line, 2)
    netloupe(f"{line} --fit resize --normalise zscore")
    assert load("t.sqlite").training.steps == 1


def test_a_failure_on_guessed_sizes_names_their_flag():
    save_onnx("det.onnx", [helper.make_node("Det", ["x"], ["y"])], [value("x", shape=(3, "n"))], [value("y", shape=())])
    failed = CliRunner().invoke(main, ["run", "det.onnx"])
    assert failed.exit_code == 2 and "--dim n=32" in " ".join(failed.output.split())
    assert CliRunner().invoke(main, ["run", "det.onnx", "--dim", "n=3"]).exit_code == 0
    assert CliRunner().invoke(main, ["run", "det.onnx", "--input", "x=2,0,0,0,1,0,0,0,1"]).exit_code == 0
