import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from netloupe.cli.group import main
from netloupe.engine import ArrayTensor, Edit, EditError, Model, Restore, Session, editing
from netloupe.engine.editing import Noise, Rename, Scale, Zero
from netloupe.engine.editing.operations import Block
from netloupe.engine.surgery.storing import KINDS
from netloupe.io import load, replaying, save, shell
from netloupe.io.replaying import Replay

NAMES = ('it\'s "w"', " a b ", "$(touch x) `y` $HOME", "two\nEDITS\nlines\\", "--out", "w", "w[0]", "*")


def contents(model):
    return {name: tensor.read().tolist() for name, tensor in model.tensors.items()}


@pytest.fixture
def path(tmp_path):
    save(Model(None, dict.fromkeys(NAMES, ArrayTensor.of(np.ones(4000)))), path := tmp_path / "-my 'net' $1.ckpt")
    return path


@pytest.mark.parametrize("way", ["command", "long command", "script"])
def test_the_copied_history_repeats_it(path, way):
    if os.name == "nt" and way != "script":
        pytest.skip("needs a POSIX shell; tests/io/test_shell.py has PowerShell")
    model = load(path)
    for number, name in enumerate(NAMES):
        Edit(name, Scale(number + 2), 0).apply(model)
    model.take_snapshot("good")
    Edit(NAMES, Zero()).apply(model)
    Restore(model.snapshot("good")).apply(model)
    Edit(NAMES, Noise(seed=4), np.s_[[1, 3]]).apply(model)
    Edit("--out", Rename("-\n'$x")).apply(model)
    if way == "long command":
        Edit("w", Block(tuple(np.linspace(0, 1, 4000).tolist()))).apply(model)
    replay = Replay.of(model)
    command = [sys.executable, "-c", replay.script()] if way == "script" else ["sh", "-c", replay.command()]
    places = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, check=True, cwd=path.parent, env=os.environ | {"PATH": places})
    assert contents(load(replay.out)) == contents(model) and not replay.warnings
    assert ("--script" in replay.command()) == (way == "long command" or os.name == "nt")


GRAPH = """<ir_version: 9, opset_import: ["": 19]>
net (float[2, 3] x, float[2, 3] z) => (float[2, 3] y) <float[3] w = {1, 2, 3}> {
    [scale] a = Mul(x, w)
    [leak] b = LeakyRelu(a)
    [act] c = Relu(b)
    [flip] d = Neg(c)
    [soft] e = Softmax<axis = 0>(d)
    [sum] y = Add(e, z)
}"""


@pytest.mark.parametrize("way", ["command", "piped command", "script"])
def test_edits_of_the_graph_are_repeated_in_their_place(tmp_path, monkeypatch, way):
    monkeypatch.setattr(shell, "IS_POWERSHELL", False)
    onnx.save(onnx.parser.parse_model(GRAPH), path := tmp_path / "net.onnx")
    model = load(path)
    editing.apply_together(model, [editing.SetDim("x", 0, 4), editing.SetDim("z", 0, 4)])
    for each in (
        editing.SetAttribute("leak", "alpha", float("inf")),
        editing.SetAttribute("leak", "alpha", 0.123456789),
        editing.SetAttribute("soft", "axis", None),
        editing.ReplaceOperator("act", "Elu(alpha=0.5)"),
        Edit("w", Scale(2)),
        editing.InsertNode("a", "Clip(-9, 6)"),
        editing.InsertNode("z", "Abs", "sum"),
        editing.RemoveNode("flip"),
        editing.Reconnect("sum", 0, "c"),
        editing.AddOutput("b"),
        editing.AddOutput("e"),
        editing.DropOutput("e"),
        editing.DropUnused(),
        editing.RenameValue("y", "it's = $y"),
    ):
        each.apply(model)
    replay = Replay.of(model)
    if way == "script":
        exec(replay.script(), {})
    else:
        monkeypatch.setattr(replaying, "LONGEST_ARGUMENTS", 100)
        with pytest.raises(EditError, match="too long for a shell command"):
            replay.command()
        monkeypatch.setattr(replaying, "LONGEST_ARGUMENTS", replaying._length(replay.steps) - (way == "piped command"))
        command, _, piped = replay.command().replace("\\\n", "").removesuffix("EDITS\n").partition("<<'EDITS'")
        result = CliRunner().invoke(main, shlex.split(command)[1:], piped)
        assert result.exit_code == 0 and bool(piped) == (way == "piped command"), result.output
    fed = dict.fromkeys("xz", np.linspace(-4, 4, 12, dtype=np.float32).reshape(4, 3))
    np.testing.assert_equal(dict(Session(load(replay.out)).run(fed)), dict(Session(model).run(fed)))
    assert {*replaying.OPTIONS, editing.DropUnused} == {*KINDS.values()}


def test_what_cannot_be_repeated_is_refused(path):
    (model := load(path)).commit("Train 5 steps", {})
    with pytest.raises(EditError, match="Train 5 steps"):
        Replay.of(model)


def test_the_command_takes_snapshots_in_their_place_among_the_edits(path):
    steps = ["--set", "w = 2", "--snapshot", "two", "--set", "w = 3", "--restore", "two", "--set", "w *= 5"]
    result = CliRunner().invoke(main, ["edit", str(path), *steps, "--snapshots", "--out", str(path)])
    assert result.exit_code == 0 and re.search(r"two .* 1\n", result.output)
    assert set(contents(load(path))["w"]) == {10}
    Restore((model := load(path)).snapshot("two")).apply(model)
    assert "--restore two" in Replay.of(model).command()
    CliRunner().invoke(main, ["edit", str(path), "--restore", "two", "--out", str(path)])
    assert set(contents(load(path))["w"]) == {2}
    result = CliRunner().invoke(main, ["edit", str(path), "--restore", "tow", "--out", str(path)])
    assert result.exit_code == 2 and "There is no snapshot 'tow'" in result.output
