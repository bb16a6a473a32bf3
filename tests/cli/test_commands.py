import json
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx_building
import pytest
from click.testing import CliRunner
from onnx import helper

from netloupe.cli import main
from netloupe.io import load

TESTS = Path(__file__).parents[1]
GRAPH = {
    "nodes": [
        {"op": "input", "name": "x", "attrs": {"shape": [2]}},
        {"op": "kernel", "name": "[red]odd\x1b[2J\nop", "inputs": [0], "attrs": {"label": "mystery"}},
        {"op": "kernel", "name": "nn.relu", "inputs": [1]},
    ]
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(TESTS / "data/tvm-json/relay_cnn3d", tmp_path, dirs_exist_ok=True)
    (tmp_path / "odd.json").write_text(json.dumps(GRAPH))
    (tmp_path / "junk.txt").write_text("Dear diary")
    monkeypatch.chdir(tmp_path)


def netloupe(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def arrays(path):
    with np.load(path) as archive:
        return dict(archive)


def test_one_archive_feeds_every_input_by_name():
    nodes = [helper.make_node("Sub", ["a", "b"], ["y"])]
    onnx_building.save("two.onnx", nodes, list(map(onnx_building.value, "ab")), [onnx_building.value("y")])
    np.savez("both.npz", b=np.ones((2, 3)), a=np.full((2, 3), 5.0))
    netloupe("run two.onnx --input both.npz --out y.npz")
    np.testing.assert_array_equal(arrays("y.npz")["y"], np.full((2, 3), 4))


def test_version_and_help_import_nothing_slow():
    assert netloupe("--version").stdout == f"netloupe {version('netloupe')}\n"
    command = [sys.executable, "-P", "-X", "importtime", "-m", "netloupe.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "convert" in result.stdout
    assert "numpy" not in result.stderr


def test_info_as_json():
    summary, tensors = json.loads(netloupe("info model.json --json --stats").stdout), arrays("tensors.npz")
    kernels = [node for node in json.loads(Path("model.json").read_text())["nodes"] if node["op"] == "kernel"]
    assert (summary["format"], summary["nodes"], len(summary["tensors"])) == ("tvm-json", len(kernels), len(tensors))
    for entry in summary["tensors"]:
        want = tensors[entry["name"]]
        assert (entry["shape"], entry["dtype"], entry["stats"]["maximum"]) == (list(want.shape), "float32", want.max())


def test_info_shows_names_as_plain_text():
    assert "Node 'mystery' ([red]odd\\x1b[2J\\nop): Netloupe does not know" in netloupe("info odd.json").stdout


def test_info_shows_what_it_can_read_and_then_fails():
    shutil.copy(TESTS / "data/ccv/s4nnc_external/model.ckpt", "alone.ckpt")
    result = netloupe("info alone.ckpt --stats", status=2)
    assert re.search(r"t-0-1\] +8 +float16 +-2\.365 ", result.stdout)
    assert re.search(r"float16 \(q6p, 3,826 bytes\) +- ", result.stdout)
    assert "'alone.ckpt-tensordata' is missing" in result.stderr


def test_run_gives_tvms_output():
    netloupe("run model.json --input inputs.npz --out all.npz --all --threads 1 --exact")
    netloupe("run model.json --input volume=inputs.npz --out one.npy")
    want = arrays("outputs.npz")["output_0"]
    np.testing.assert_allclose(np.load("one.npy"), want, atol=1e-4)
    np.testing.assert_allclose(arrays("all.npz")["output_0"], want, atol=1e-4)
    assert arrays("all.npz")["nn.conv3d_2"].shape == (2, 6, 9, 12, 14)


def test_random_inputs_are_announced_and_seeded():
    first, again, other = (netloupe(f"run model.json --seed {seed}") for seed in (1, 1, 2))
    assert "'volume' was not given: using random values" in first.stderr
    assert first.stdout == again.stdout != other.stdout


def test_the_output_of_a_node_that_cannot_run_can_be_supplied():
    np.save("a=b.npy", np.float32([-1, 2]))
    assert "Node 'mystery'" in netloupe("run odd.json --input a=b.npy", status=2).stderr
    netloupe("run odd.json --input a=b.npy --supply mystery=a=b.npy --out y.npy")
    assert np.load("y.npy").tolist() == [0, 2]


def test_edit_in_place_and_convert():
    name, before = next(iter(arrays("tensors.npz").items()))
    result = netloupe(f"edit model.json --set '{name}[0] = x * 2' --set '{name}[1] = 0' --out model.json")
    assert f"{2 * before[0].size} of {before.size} values changed" in result.stdout
    netloupe("convert model.json project.sqlite")
    netloupe("convert project.sqlite again.json --out-weights again.ckpt")
    before[0], before[1] = before[0] * 2, 0
    np.testing.assert_array_equal(load("again.json", "again.ckpt").tensors[name].read(), before)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info absent.onnx", "absent.onnx: No such file"),
        ("info junk.txt", "not a model"),
        ("run model.params", "graph"),
        ("run model.json --input outputs.npz", "outputs.npz: its data is 2×5, but 'volume' takes 2×2×9×12×14"),
        ("run model.json --input volum=inputs.npz", "Did you mean 'volume'"),
        ("edit model.json --set 'nothing = 0' --out out.sqlite", "'nothing'"),
        ("convert model.json out.npy", "cannot be saved as NumPy"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(line, message):
    result = netloupe(line, status=2)
    (error,) = result.stderr.splitlines()
    assert message in error
    assert not list(Path().glob("out.*"))


def test_a_graph_without_weights_says_so_and_does_not_run():
    Path("model.params").unlink()
    assert "Missing weights" in netloupe("info model.json").stderr
    assert "const_0" in netloupe("run model.json", status=2).stderr.splitlines()[-1]


def test_anything_but_a_command_goes_to_the_window(monkeypatch):
    calls = []
    monkeypatch.setattr("netloupe.gui.launch", lambda *arguments, partial: calls.append(arguments) or 0)
    netloupe("")
    netloupe("--weights model.params model.json --input inputs.npz --target output_0=outputs.npz")
    files = Path("model.json"), Path("model.params"), {"": Path("inputs.npz")}, {"output_0": Path("outputs.npz")}
    assert calls == [(None, None, {}, {}, None, {}), (*files, None, {})]
    assert "Did you mean 'info'" in netloupe("inof model.json", status=2).stderr


def test_render_needs_no_display(monkeypatch):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(variable, raising=False)
    subprocess.run([sys.executable, "-P", "-m", "netloupe.cli", "render", "model.json", "graph.svg"], check=True)
    assert "nn.batch_norm" in Path("graph.svg").read_text(encoding="utf-8")


def test_convert_writes_a_key_and_a_codec_and_picks_the_model_again():
    np.savez("bare.npz", **{"unet.w": np.random.default_rng(0).normal(size=(64, 64)), "b": np.ones(3)})
    assert "relative RMS error" in netloupe("convert bare.npz small.ckpt --key unet --codec q6p").stderr
    tensors = json.loads(netloupe("info small.ckpt --json").stdout)["tensors"]
    assert [(each["name"], each["encoding"], each["stored_bytes"]) for each in tensors] == [
        ("__unet__[unet.w]", "q6p", 4 + 64 * 8 + 3072),
        ("__unet__[b]", "plain", 24),
    ]
    netloupe("edit small.ckpt --key unet --set 'b = 5' --out small.ckpt")
    netloupe("convert small.ckpt back.npz --key unet")
    netloupe("convert back.npz stripped.npz --key unet")
    assert (arrays("back.npz")["b"].tolist(), list(arrays("stripped.npz"))) == ([5, 5, 5], ["w"])
    assert "It has 'unet'" in netloupe("info small.ckpt --key vae", 2).stderr
