"""`netloupe repair`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from narrow_models import CULPRIT, dynamic, mlp, rows, snr_in_onnxruntime

from netloupe.cli import main

BOTH = "repair narrow.onnx wide.onnx --input rows.npz"


@pytest.fixture(autouse=True)
def files(here):
    dynamic(mlp("wide.onnx"), "narrow.onnx")
    np.savez("rows.npz", **rows())


def netloupe(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_it_restores_the_worst_and_says_what_onnxruntime_measures():
    said = netloupe(f"{BOTH} --restore 1 --out mixed.onnx").stdout
    assert [line.split()[1] for line in said.splitlines() if line.startswith("*")] == [CULPRIT]
    assert f"1 layer restored the outputs are at {snr_in_onnxruntime('mixed.onnx', 'wide.onnx', rows()):.1f} dB" in said
    netloupe(f"{BOTH} --restore 2 --out mixed.onnx")


def test_a_folder_of_samples_as_json():
    Path("samples").mkdir()
    for seed in range(3):
        np.save(f"samples/{seed}.npy", rows(seed)["x"])
    found = json.loads(
        netloupe("repair narrow.onnx wide.onnx --input samples --layer third --out m.onnx --json").stdout
    )
    assert found["restored"] == ["third"] and found["layers"][0]["name"] == CULPRIT
    expected = {f"{seed}.npy": snr_in_onnxruntime("m.onnx", "wide.onnx", rows(seed)) for seed in range(3)}
    assert found["mixed"]["samples"] == pytest.approx(expected, abs=0.1)


def test_float16_is_made_and_mended():
    line = f"repair {mlp('hot.onnx', hot=1000)} --precision float16 --input rows.npz"
    assert "With 4 layers restored" in netloupe(f"{line} --out half.onnx").stdout
    assert snr_in_onnxruntime("half.onnx", "hot.onnx", rows()) > 40
    assert Path("half.onnx").stat().st_size < 0.7 * Path("hot.onnx").stat().st_size


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("repair wide.onnx", "then the wide one"),
        (f"{BOTH} --out mixed.onnx", "which layers"),
        (f"{BOTH} --restore 1 --snr 30", "in one way"),
        (f"{BOTH} --restore 1 --out wide.onnx", "being read"),
        (f"{BOTH} --restore 1 --out mixed.npz", "ends in .onnx"),
        ("repair narrow.onnx rows.npz", "no graph"),
    ],
)
def test_bad_input(line, complaint):
    assert complaint in netloupe(line, 2).stderr


def test_own_errors_point_to_it_only_for_a_narrow_model():
    assert "netloupe repair" in netloupe("diff narrow.onnx wide.onnx --input rows.npz --own-errors", 1).stdout
    assert "netloupe repair" not in netloupe("diff wide.onnx wide.onnx --input rows.npz --own-errors").stdout
