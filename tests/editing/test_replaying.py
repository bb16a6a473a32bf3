import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from netloupe.cli.group import main
from netloupe.engine import ArrayTensor, Edit, EditError, Model, Restore
from netloupe.engine.editing import Noise, Rename, Scale, Zero
from netloupe.engine.editing.operations import Block
from netloupe.io import load, save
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
