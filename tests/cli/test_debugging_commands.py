"""Planted faults, found from the command line."""

import json
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from body_cases import COUNTDOWN, written
from click.testing import CliRunner
from faults import SCAN, write_network

from netloupe.cli import main
from netloupe.engine import Key, Objective, Phase, SavedRun, Session
from netloupe.io import FormatError, load, save

CONVERTED = Path(__file__).parents[1] / "data/converted"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", SCAN)
    write_network("net.onnx")


def netloupe(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_a_nan_weight_is_named_with_the_first_node_that_yields_nan():
    netloupe("run net.onnx --input scan.npy --break-on-nan")
    write_network("bad.onnx", "nan")
    said = netloupe("run bad.onnx --input scan.npy --break-on-nan --all --out so-far.npz", 1).stdout
    assert "NaN or Inf at 'dec.conv2' (Conv)" in said and "weight dec.conv2.weight[1, 2, 1, 1, 1]" in said
    assert list(np.load("so-far.npz")) == ["c1", "n1", "a1", "c2"]


def test_an_overflow_shows_only_in_float16_and_one_node_in_float32_cures_it():
    write_network("big.onnx", "overflow")
    line = "run big.onnx --input scan.npy --break-on-nan"
    for precision in ("", "--precision bfloat16", "--precision float16 --precision enc.conv1=float32"):
        netloupe(f"{line} {precision}")
    assert "at 'enc.conv1'" in netloupe(f"{line} --precision float16", 1).stdout
    assert "at 'enc.conv1'" in netloupe("run big.onnx --input scan.npy --break-if 'abs(x).max() > 6e4'", 1).stdout
    found = json.loads(netloupe("diff big.onnx --input scan.npy --precision float16 --json", 1).stdout)
    assert found["first_divergence"] == "enc.conv1"


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--precision float8", "float8"),
        ("--precision enc.conv9=float16", "enc.conv9"),
        ("--break-if 'open(x)'", "open"),
        ("--save net.onnx", "only a project"),
        ("--name first", "--save"),
    ],
)
def test_bad_flags_are_named(flags, named):
    assert named in netloupe(f"run net.onnx --input scan.npy {flags}", 2).stderr


def test_one_changed_channel_is_found_in_a_renamed_twin_and_nothing_in_an_unchanged_one():
    write_network("twin.onnx", renamed=True)
    found = json.loads(netloupe("diff net.onnx twin.onnx --input scan.npy --json").stdout)
    assert (found["changed"], found["first_divergence"], found["values"]["only_in_a"]) == ([], None, [])
    write_network("twin.onnx", "channel", renamed=True)
    found = json.loads(netloupe("diff net.onnx twin.onnx --input scan.npy --json", 1).stdout)
    assert (found["changed"], found["first_divergence"]) == (["dec.conv2.weight"], "dec.conv2")
    assert found["divergence"]["element"][1] == 2
    assert json.loads(netloupe("diff net.onnx twin.onnx --json", 1).stdout)["changed"] == ["dec.conv2.weight"]


def test_the_bias_that_mnns_converter_loses_is_found():
    said = netloupe(f"diff '{CONVERTED}/source.onnx' '{CONVERTED}/model.mnn' --seed 0", 1).stdout.splitlines()[-1]
    assert "submodule.2.0/conv/ConvTranspose' (ConvTranspose)" in said and "arises here" in said


def test_a_dump_that_holds_its_input_needs_no_other():
    netloupe("run net.onnx --input scan.npy --all --out values.npz")
    values = dict(np.load("values.npz"), x=SCAN)
    np.savez("phone.npz", **values)
    netloupe("diff net.onnx phone.npz")
    np.savez("phone.npz", **values | {"a2": values["c2"], "y": -values["y"]})
    assert "at 'dec.act'" in netloupe("diff net.onnx phone.npz", 1).stdout


def test_runs_are_saved_queried_compared_and_deleted():
    name = "it's; DROP TABLE tensors"
    netloupe(f"run net.onnx --input scan.npy --all --save net.sqlite --name {shlex.quote(name)}")
    netloupe("edit net.sqlite --set 'dec.conv2.weight[0] = 0' --out net.sqlite")
    netloupe("run net.sqlite --save net.sqlite")
    assert "at 'dec.conv2'" in netloupe(f"diff net.sqlite --run {shlex.quote(name)}", 1).stdout
    netloupe("diff net.sqlite --run 'run 2'")
    with closing(sqlite3.connect("net.sqlite")) as database:
        query = "SELECT maximum FROM netloupe_run_statistics WHERE run = ? AND name = 'a1'"
        assert (
            database.execute(query, (name,)).fetchone()[0]
            == Session(load("net.onnx")).run({"x": SCAN}, ["a1"])["a1"].max()
        )
    assert name not in netloupe(f"runs net.sqlite --delete {shlex.quote(name)}").stdout
    netloupe("runs net.sqlite --export 'run 2' kept.npz")
    np.testing.assert_array_equal(np.load("kept.npz")["x"], SCAN)
    with closing(sqlite3.connect("net.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM netloupe_arrays").fetchone() == (2,)
    assert "has no run 'gone'" in netloupe("diff net.sqlite --run gone", 2).stderr


def test_a_saved_run_comes_back_whole_and_leaves_edits_unsaved():
    run = Session(model := load(write_network("bad.onnx", "nan"))).start({"x": SCAN})
    run.plan([Objective("y")])
    run.finish(Phase.BACKWARD)
    model.keep_run(saved := SavedRun.of(run, "nan", None, None, losses=[2, np.nan]))
    model.edit("enc.shift", 7)
    save(model, "net.sqlite", edits=False)
    again = (project := load("net.sqlite")).runs["nan"]
    assert model.modified and not (project.tensors["enc.shift"].read() == 7).any()
    assert (again.created, again.settings, repr((again.loss, again.losses))) == (
        saved.created,
        saved.settings,
        "(nan, (2.0, nan))",
    )
    assert repr(again.steps) == repr(saved.steps) and Key("x", "gradient") in again.arrays
    for key, tensor in saved.arrays.items():
        np.testing.assert_array_equal(again.arrays[key].read(), tensor.read())
    with closing(sqlite3.connect("net.sqlite")) as database, database:
        database.execute("UPDATE netloupe_run_steps SET phase = 'sideways'")
    with pytest.raises(FormatError, match="netloupe_runs"):
        load("net.sqlite")


def test_the_profile_lists_each_operator():
    lines = netloupe("run net.onnx --input scan.npy --profile").stdout.splitlines()
    assert {line.split()[0]: line.split()[1] for line in lines[-3:]} == {
        "Conv": "3",
        "Relu": "2",
        "InstanceNormalization": "1",
    }


def test_a_dump_with_its_channels_last_brings_its_own_input():
    values = Session(load("net.onnx")).run({"x": SCAN}, ["x", "c2", "y"])
    dump = {name: np.moveaxis(array, 1, -1) for name, array in values.items()}
    np.savez("phone.npz", **dump)
    assert "They agree" in netloupe("diff net.onnx phone.npz").output
    np.savez("bare.npz", y=dump["y"])
    assert "Add those with --input" in netloupe("diff net.onnx bare.npz", 2).output


def test_a_checkpoint_is_a_reference_in_float32_whatever_precision_the_model_runs_in():
    model = load(write_network("big.onnx", "overflow"))
    np.savez("weights.npz", **{name: tensor.read() for name, tensor in model.tensors.items()})
    assert "'enc.conv1'" in netloupe("diff big.onnx weights.npz --precision float16 --input scan.npy", 1).output


def test_a_run_breaks_inside_a_loop():
    written(Path(), COUNTDOWN)
    np.savez("in.npz", x=np.float32([9, 4]), n=np.array(6))
    line = "run model.onnx --input in.npz"
    assert "'log' (Log) in turn 3 of 'loop': l[1] = -inf" in netloupe(f"{line} --break-on-nan", 1).stdout
    said = netloupe(f"{line} --break-at add --turn 2", 1).stdout
    assert "In turn 2 of 'loop':" in said and "Breakpoint before 'add' (Add) in turn 2" in said
    assert "no node 'ad'" in netloupe(f"{line} --break-at ad", 2).output
