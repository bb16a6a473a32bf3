"""The download, unpacked for a user who has no Python and no cache: `make test-bundle`."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import nibabel
import numpy as np
import onnx
import onnxruntime
import pytest
from dicom_writing import write_slice
from distributed import LocalCluster
from naive_scans import banded, write_banding_model, write_volume
from onnx import helper, numpy_helper
from onnx_building import save, value
from PIL import Image
from safetensors.numpy import load_file, save_file
from tiny_folders import classifier, passing, write_json

from netloupe.engine.children import SCRIPT_FLAG
from netloupe.gui.graph_layout.placement.nesting import LARGE

FOLDER = os.environ.get("NETLOUPE_DIST")
pytestmark = pytest.mark.skipif(not FOLDER, reason="needs the download: make test-bundle")
DATA = Path(__file__).parents[1] / "data"
# The command, the program that opens the window, and Qt's name for the real screen.
COMMAND, WINDOW, SCREEN = {
    "linux": ("netloupe", "netloupe", "xcb"),
    "win32": ("netloupe.exe", "netloupe-window.exe", "windows"),
    "darwin": ("Netloupe.app/Contents/MacOS/netloupe", "Netloupe.app/Contents/MacOS/netloupe", "cocoa"),
}[sys.platform]
COMPILING = "Compiling the kernels"


class Download:
    def __init__(self, place):
        (archive,) = Path(FOLDER).glob(f"netloupe-*.{'zip' if sys.platform == 'win32' else 'tar.xz'}")
        shutil.unpack_archive(archive, place / "my prográms")
        (self.folder,) = (place / "my prográms").iterdir()
        self.home = place / "my home"
        self.home.mkdir()
        self.variables = {
            name: os.environ[name] for name in ("SYSTEMROOT", "DISPLAY", "XAUTHORITY") if name in os.environ
        }
        self.variables |= dict.fromkeys(("PATH", "HOME", "USERPROFILE", "TEMP", "TMPDIR"), str(self.home))
        self.variables["NETLOUPE_CACHE_DIR"] = str(self.home / "cache")  # Windows would find the real user's.

    def __call__(self, *words, program=COMMAND, status=0):
        command = [self.folder / program, *map(str, words)]
        done = subprocess.run(command, env=self.variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=1200)
        said = (done.stdout + done.stderr).decode(errors="replace")
        assert done.returncode == status and "Traceback" not in said, said[-3000:]
        return said

    def kernels(self):
        return {file: file.stat().st_mtime_ns for file in self.home.rglob("*.nb[ic]")}


@pytest.fixture(scope="module")
def netloupe(tmp_path_factory):
    """After its first start, which does the example's job and so compiles the kernels."""
    download = Download(place := tmp_path_factory.mktemp("download"))
    assert COMPILING in download("example", "--out", place / "example")
    assert (place / "example/window.png").exists()
    yield download
    shutil.rmtree(download.folder)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """With modules that neither the program nor its children may import."""
    monkeypatch.chdir(tmp_path)
    for name in ("numpy", "h5py", "fpzip", "pickle"):
        Path(f"{name}.py").write_text("raise SystemExit('Imported from the working folder')")


def assert_close(found, wanted, tolerance=1e-4):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * max(abs(wanted).max(), 1e-3))


def weights_of(path):
    return {each.name: numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


def test_a_u_net_is_run_edited_and_saved_as_onnx_runtime_has_it(netloupe):
    netloupe("example", "--files", ".")
    netloupe("edit", "unet.onnx", "--set", "head.conv.bias = x + 2", "--out", "edited.onnx")
    assert_close(weights_of("edited.onnx")["head.conv.bias"], weights_of("unet.onnx")["head.conv.bias"] + 2)
    oracle = onnxruntime.InferenceSession("edited.onnx")
    np.save("scan.npy", scan := np.random.default_rng(0).random(oracle.get_inputs()[0].shape, np.float32))
    netloupe("run", "edited.onnx", "--input", "scan.npy", "--out", "mask.npy")
    assert_close(np.load("mask.npy"), oracle.run(None, {"scan": scan})[0])


def test_a_training_step_follows_the_gradients_of_pytorch(netloupe):
    case = DATA / "onnx/transformer_ts13"
    np.savez("data.npz", **np.load(case / "inputs.npz"), **np.load(case / "targets.npz"))
    flags = "--data data.npz --minimizer sgd --lr 1 --steps 1 --out trained.onnx"
    netloupe("train", case / "model.onnx", *flags.split())
    before, after, gradients = weights_of(case / "model.onnx"), weights_of("trained.onnx"), np.load(case / "grads.npz")
    for name in ("0.weight", "0.bias", "1.n1.weight"):
        assert_close(before[name] - after[name], gradients[name], 2e-3)


def test_nothing_is_compiled_again_though_the_folder_has_moved(netloupe):
    assert (before := netloupe.kernels())
    netloupe.folder = netloupe.folder.rename(netloupe.folder.with_name("moved away"))
    for program in {COMMAND, WINDOW}:
        assert COMPILING not in netloupe("example", "--out", Path(program).stem, program=program)
    assert netloupe.kernels() == before


def test_the_window_opens_on_the_screen(netloupe):
    netloupe("example", "--files", ".")
    script = Path(__file__).with_name("in_window.py")
    netloupe(SCRIPT_FLAG, script, "unet.onnx", "--input", "scan.nii.gz", program=WINDOW)
    report = json.loads(Path("window.json").read_text())
    assert (report["platform"], report["has icon"]) == (SCREEN, True)
    files = [file for file in map(Path, report["files"]) if file.is_absolute()]  # The rest are built in.
    assert [file for file in files if not file.is_relative_to(netloupe.folder)] == [script]
    assert len(np.unique(Image.open("window.png").convert("L"))) > 100


def test_a_large_graph_is_laid_out(netloupe):
    operators = np.random.default_rng(0).choice(["Relu", "Tanh", "Abs", "Neg"], LARGE + 1)
    nodes = [helper.make_node(op, [f"v{n}"], [f"v{n + 1}"], f"step{n}") for n, op in enumerate(operators)]
    netloupe("render", save("long.onnx", nodes, [value("v0")], [value(f"v{len(nodes)}")]), "long.svg", "--expand")
    assert Path("long.svg").read_text("utf-8").count(">Tanh<") == sum(operators == "Tanh")


@pytest.mark.parametrize("model", ["keras/recurrent/model.keras", "tflite/unet3d/model.tflite"])
def test_a_model_gives_what_its_own_runtime_gave(netloupe, model):
    ((_, array),) = np.load((DATA / model).with_name("inputs.npz")).items()
    np.save("input.npy", array)
    netloupe("run", DATA / model, "--input", "input.npy", "--out", "outputs.npz")
    for name, wanted in np.load((DATA / model).with_name("outputs.npz")).items():
        assert_close(np.load("outputs.npz")[name], wanted)


@pytest.mark.parametrize(
    ("model", "name"), [("ccv/s4nnc_fpzip/model.ckpt", "f32_2d"), ("gguf/types/model.gguf", "q5_1")]
)
def test_a_packed_tensor_is_decoded(netloupe, model, name):
    netloupe("convert", DATA / model, "plain.safetensors")
    assert_close(load_file("plain.safetensors")[name], np.load((DATA / model).with_name("tensors.npz"))[name], 1e-6)


def test_a_reference_operator_runs_and_onnx_runtime_agrees(netloupe):
    save("det.onnx", [helper.make_node("Det", ["x"], ["y"])], [value("x", shape=(2, 3, 3))], [value("y", shape=[2])])
    np.save("x.npy", x := np.random.default_rng(0).random((2, 3, 3), np.float32))
    netloupe("run", "det.onnx", "--input", "x.npy", "--out", "y.npy")
    assert_close(np.load("y.npy"), np.linalg.det(x))
    netloupe("diff", DATA / "onnx/transformer_ts13/model.onnx", "--against", "onnxruntime", "--seed", 0)


def test_text_is_tokenised(netloupe):
    netloupe("run", classifier(Path("net")), "--text", "A good good bad film", "--out", "logits.npy")
    assert np.load("logits.npy").tolist() == [[3, 6]]


def test_sound_is_read_and_resampled(netloupe):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 1000 * np.arange(rate) / rate)

    with wave.open("tone.wav", "wb") as file:
        file.setparams((1, 2, 44100, 0, "NONE", ""))
        file.writeframes(np.int16(32768 * tone(44100)).tobytes())
    model = passing(Path("net.onnx"), ("batch", "time"), sample_rate="16000")
    netloupe("run", model, "--input", "tone.wav", "--out", "heard.npy")
    assert_close(np.load("heard.npy")[0, 200:-200], tone(16000)[200:-200], 2e-3)


def test_nifti_and_dicom_are_segmented(netloupe):
    write_banding_model("net.onnx")
    scan = write_volume("scans/a.nii.gz")
    Path("scans/patient").mkdir()
    for number in range(3):
        write_slice(Path(f"scans/patient/{number}"), np.full((4, 5), 200 * number - 200), (0, 0, 2 * number))
    netloupe("segment", "net.onnx", "scans", "--out", "out")
    assert np.array_equal(nibabel.load("out/a.nii.gz").dataobj, banded(scan))
    assert nibabel.load("out/patient.nii.gz").dataobj[0, 0].tolist() == [2, 0, 1]


def test_cases_go_to_workers_that_pip_installed(netloupe):
    for module in Path().glob("*.py"):  # Dask's workers do import from the working folder.
        module.unlink()
    write_banding_model("net.onnx")
    scan = write_volume("scans/a.nii.gz")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        netloupe("segment", "net.onnx", "scans", "--out", "out", "--scheduler", cluster.scheduler_address)
    assert np.array_equal(nibabel.load("out/a.nii.gz").dataobj, banded(scan))


def test_it_says_what_it_cannot_take(netloupe):
    folder = write_json(Path("net"), config={"model_type": "bert"})
    save_file({"a": np.ones(3, np.float32)}, folder / "model.safetensors")
    assert "Install Netloupe with pip, and then: pip install torch transformers" in netloupe("info", folder)


@pytest.mark.skipif(sys.platform != "linux", reason="desktop entries are for Linux")
def test_the_desktop_entry_starts_it(netloupe):
    netloupe("desktop")
    (entry := configparser.ConfigParser(interpolation=None)).read(next(netloupe.home.rglob("netloupe.desktop")))
    program, *words = shlex.split(entry["Desktop Entry"]["Exec"].replace("%f", "--help"))
    assert "Open the window" in netloupe(*words, program=program)


def test_it_carries_licences_and_nothing_that_is_under_the_gpl_alone(netloupe):
    terms = {
        "[Pp]ython-*": b"PSF",
        "[Pp]y[Ss]ide6*": b"LESSER GENERAL",
        "onnxruntime-*": b"MIT",
        "numba-*": b"Anaconda",
    }
    for package, words in terms.items():
        assert any(words in file.read_bytes() for file in netloupe.folder.glob(f"licences/{package}/**/L[IG]*")), (
            package
        )
    names = " ".join(file.name.lower() for file in netloupe.folder.rglob("*"))
    assert not [name for name in ("espeak", "readline", "virtualkeyboard", "libtorch") if name in names]
