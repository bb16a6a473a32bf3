"""Commands that are copied, as the shells themselves read them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from netloupe.engine import ArrayTensor, Edit, Model
from netloupe.engine.editing import Scale
from netloupe.io import load, save, shell
from netloupe.io.replaying import Replay

WORDS = [
    *("", "--input", "-a.b", "-1", "1e3", "0x10", "007", ".5", "a,b", "@a", "#a", "a;b", "*", "a b", "a\nb", "%PATH%"),
    *("$HOME `n $(exit)", "it's", "it\u2019s \u2018", "“a”", 't("a b")', '"', 'a b\\"c', "é中"),
    *(r"x=C:\scans\a.nii.gz", "C:\\my scans\\", r"\\server\share"),
]
POWERSHELL = shutil.which("pwsh")
needs_powershell = pytest.mark.skipif(not POWERSHELL, reason="needs pwsh on the PATH")


@pytest.fixture
def powershell(monkeypatch, tmp_path):
    def run(text):
        (script := tmp_path / "pasted.ps1").write_text(text, "utf-8-sig")
        places = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        settings = {"PATH": places, "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        return subprocess.check_output([POWERSHELL, "-NoProfile", "-File", script], env=os.environ | settings)

    monkeypatch.setattr(shell, "IS_POWERSHELL", True)
    return run


def test_usual_words_stay_readable_in_powershell(powershell):
    words = "--input", r"x=C:\scans\a.nii", r"C:\it's mine\$a.nii", "1,2"
    assert shell.quoted(*words) == r"--input x=C:\scans\a.nii 'C:\it''s mine\$a.nii' '1,2'"


@needs_powershell
@pytest.mark.parametrize("passing", ["Standard", "Legacy"])
def test_powershell_passes_every_word_on(powershell, passing):
    echo = shell.quoted("python", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *WORDS)
    assert json.loads(powershell(f"$PSNativeCommandArgumentPassing = '{passing}'\n{echo}")) == WORDS


@needs_powershell
def test_powershell_repeats_the_copied_history(powershell, tmp_path):
    names = [word for word in (*WORDS, "\n'@\n", "é\\中😀") if word]
    save(Model(None, dict.fromkeys(names, ArrayTensor.of(np.ones(2)))), path := tmp_path / "my 'net' $1.ckpt")
    model = load(path)
    for number, name in enumerate(names):
        Edit(name, Scale(number + 2)).apply(model)
    replay = Replay.of(model)
    as_version_5 = "$PSNativeCommandArgumentPassing = 'Legacy'; $OutputEncoding = [Text.Encoding]::ASCII"
    powershell(f"{as_version_5}\n{replay.command()}")
    assert [load(replay.out).tensors[name].read(0) for name in names] == list(range(2, len(names) + 2))
