"""A save changes only what the user changed, in the files that the user named."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from file_system import link_or_skip
from onnx import numpy_helper
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tiny import netloupe, two_layers

from netloupe.io import DataLoss, load, save

pytestmark = pytest.mark.usefixtures("here")
DATA = Path(__file__).parents[1] / "data"
ONES = np.ones((4, 4), np.float32)
EXTERNAL = {"save_as_external_data": True, "size_threshold": 0}


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(line, *words):
    """It changes nothing, and names the flag. With that, it goes ahead."""
    before = files()
    said = netloupe(line, 2)
    assert files() == before
    assert all(word in said for word in (*words, "--overwrite")), said
    netloupe(f"{line} --overwrite")


def values(path):
    return {name: tensor.read() for name, tensor in load(path).tensors.items()}


@pytest.mark.parametrize("name", ["w.safetensors", "w.npz", "w.ckpt"])
@pytest.mark.parametrize("prefix", ["", "model."])
def test_a_weights_file_keeps_what_the_graph_does_not_use(name, prefix):
    two_layers()
    np.savez("all.npz", **{f"{prefix}a": ONES, f"{prefix}b": ONES, f"{prefix}unused": ONES * 3, "ema.a": ONES * 4})
    netloupe(f"convert all.npz {name}")
    netloupe(f"edit m.onnx --weights {name} {'--key model' * bool(prefix)} --set 'a[0] = 2' --out {name}")
    found = {name.removeprefix(prefix): array.sum() for name, array in values(name).items()}
    assert found == {"a": 20, "b": 16, "unused": 48, "ema.a": 64}


def test_a_weights_file_does_not_gain_the_graphs_own_tensors():
    two_layers()
    save_file({"a": ONES}, "w.safetensors")
    netloupe("edit m.onnx --weights w.safetensors --set 'a = 2' --out w.safetensors")
    assert list(load_file("w.safetensors")) == ["a"]


@pytest.mark.parametrize("name", ["w.safetensors", "w.npz", "w.ckpt"])
@pytest.mark.parametrize("edit", ["a[0, 0] = 2", "a = where(x > 3, 2, x)"])
def test_values_that_were_not_edited_keep_their_bits(name, edit):
    two_layers(dtype=np.float16)
    full = {"a": ONES * 1.0001234, "b": ONES * 1e-9}
    full["a"][0, 0] = 5
    np.savez("all.npz", **full)
    netloupe(f"convert all.npz {name}")
    netloupe(f"edit m.onnx --weights {name} --set '{edit}' --out {name}")
    full["a"][0, 0] = 2
    with closing(sqlite3.connect(name)) as database:  # A project would give them as its graph computes.
        rows = name.endswith("ckpt") and dict(database.execute("SELECT name, data FROM tensors"))
    assert (rows or {key: a.tobytes() for key, a in values(name).items()}) == {k: a.tobytes() for k, a in full.items()}


def test_a_narrow_checkpoint_is_widened_only_where_an_edit_needs_it():
    two_layers()
    save_file(dict.fromkeys("ab", ONES.astype(ml_dtypes.bfloat16)), "w.safetensors")
    for value, dtype in ((2, "bfloat16"), (0.1, "float32")):
        netloupe(f"edit m.onnx --weights w.safetensors --set 'a[0, 0] = {value}' --out w.safetensors")
        found = values("w.safetensors")
        assert (found["a"].dtype.name, found["b"].dtype.name) == (dtype, "bfloat16")
        assert found["a"][0, 0] == np.float32(value)


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("run m.onnx --save p.sqlite --name base", "runs 'base'"),
        ("edit m.onnx --snapshot dense --out p.sqlite", "snapshots 'dense'"),
        ("train m.onnx --data d.npz --steps 2 --out p.sqlite", "state after 2 steps"),
        ("run m.onnx --input x.npy --save p.sqlite", "settings for 'inputs'"),
    ],
)
def test_another_project_is_not_emptied(line, word):
    two_layers()
    np.savez("d.npz", x=ONES, y=ONES)
    np.save("x.npy", ONES[:1])
    netloupe(line)
    refused("edit m.onnx --set 'a = 3' --out p.sqlite", word)
    project = load("p.sqlite")
    assert not (project.runs or project.snapshots or project.training or project.settings)


def test_a_command_may_be_repeated_when_nothing_is_lost():
    two_layers(location="m.data", **EXTERNAL)
    netloupe("edit m.onnx --snapshot dense --out p.sqlite")
    for value in (1, 2):
        for out in ("q.sqlite", "e.onnx", "e.safetensors", "e.npz"):
            netloupe(f"edit {'p.sqlite' if out == 'q.sqlite' else 'm.onnx'} --set 'a = {value}' --out {out}")
            assert (values(out)["a"] == value).all()
        netloupe(f"run m.onnx {'--all' * (value == 1)} --out y.npz")
    assert [path.name for path in Path().glob("e.onnx.*")] == ["e.onnx.data"]


def test_names_are_not_taken_twice():
    two_layers()
    netloupe("edit m.onnx --snapshot dense --out p.sqlite")
    netloupe("run p.sqlite --save p.sqlite --name base")
    refused("edit p.sqlite --set 'a = 0' --snapshot dense --out p.sqlite", "snapshot 'dense'")
    refused("run p.sqlite --save p.sqlite --name base", "run 'base'")
    assert "cannot hold the snapshot" in netloupe("edit m.onnx --snapshot dense --out e.onnx", 2)


def test_a_run_adds_only_itself_to_a_project():
    netloupe(f"convert {two_layers()} p.sqlite")
    np.savez("other.npz", a=ONES, b=ONES)
    netloupe("run p.sqlite --weights other.npz --generate ones --save p.sqlite")
    project = load("p.sqlite")
    assert list(project.runs) == ["run 1"] and not project.settings
    np.testing.assert_array_equal(project.tensors["a"].read(), values("m.onnx")["a"])


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx --weights w.npz --out w.npz",
        "run m.onnx --input x.npy --out x.npy",
        "run m.onnx --supply h=x.npy --out x.npy",
        "run m.onnx --out w.npz",
        "train m.onnx --data d.npz --steps 1 --out d.npz",
        """edit m.onnx --set 'a = blend("w.npz", share=0.5)' --out w.npz""",
        "convert m.onnx d.npz",
    ],
)
def test_what_a_command_reads_or_does_not_know_is_not_replaced(line):
    two_layers()
    np.savez("w.npz", a=ONES, b=ONES)
    np.savez("d.npz", x=ONES, y=ONES)
    np.save("x.npy", ONES[:1])
    refused(line)


def test_other_programs_files_are_not_replaced():
    with closing(sqlite3.connect("notes.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    refused(f"convert {two_layers()} notes.db", "no table 'tensors'")
    shutil.copy(DATA / "pytorch/legacy_ckpt/model.ckpt", "lightning.ckpt")
    refused("convert m.onnx lightning.ckpt", "PyTorch checkpoint")
    Path("config.json").write_text('{"hidden_size": 4}')
    refused(f"convert '{DATA}/tvm-json/relay_cnn3d/model.json' config.json", "config.json")


def test_a_sibling_that_was_never_named_is_not_replaced():
    shutil.copytree(DATA / "mxnet/c3d", ".", dirs_exist_ok=True)
    shutil.copy("c3d-0000.params", "c3d-0050.params")
    refused("convert c3d-symbol.json c3d.json --weights c3d-0000.params", "c3d-0050.params", "not named")
    shutil.copytree(DATA / "tvm-json/relay_cnn3d", ".", dirs_exist_ok=True)
    Path("model.params").rename("copy.params")
    refused("convert model.json copy.json --weights copy.params", "copy.params", "not named")
    netloupe("convert model.json copy.json --weights copy.params --out-weights copy.params")


@pytest.mark.parametrize("other", ["variant.onnx", "m.onnx.bak"])
def test_a_data_file_stays_whole_for_another_graph(other):
    shutil.copy(two_layers(location="weights.bin", **EXTERNAL), other)
    before = values("m.onnx")
    for value in (1, 2):
        netloupe(f"edit m.onnx --set 'a = {value}' --out m.onnx")
    for path, expected in ((other, before), ("m.onnx", before | {"a": 2 * ONES})):
        for tensor in onnx.load(path, "protobuf").graph.initializer:
            np.testing.assert_array_equal(numpy_helper.to_array(tensor), expected[tensor.name])
    assert sorted(path.name for path in Path().iterdir()) == sorted(["m.onnx", "m.onnx.data", other, "weights.bin"])


def test_a_model_behind_a_link_opens_by_both_names_after_a_save():
    for folder in ("models", "work"):
        Path(folder).mkdir()
    two_layers("models/v3.onnx", location="v3.data", **EXTERNAL)
    for link, name in (("current.onnx", "v3.onnx"), ("v3.data", "v3.data")):
        link_or_skip(Path("work", link), f"../models/{name}")
    netloupe("edit work/current.onnx --set 'a = 1' --out work/current.onnx")
    assert all((values(path)["a"] == 1).all() for path in ("models/v3.onnx", "work/current.onnx"))


def test_metadata_survives_a_project_and_is_not_dropped_from_a_file():
    save_file({"a": ONES}, "w.safetensors", {"format": "pt"})
    netloupe("convert w.safetensors p.sqlite")
    netloupe("edit p.sqlite --set 'a = 2' --out p.sqlite")
    netloupe("convert p.sqlite w.safetensors")
    assert safe_open("w.safetensors", "np").metadata() == {"format": "pt"}
    np.savez("w.npz", a=ONES)
    refused("convert w.npz w.safetensors", "metadata 'format'")


def test_entries_that_cannot_be_read_are_not_left_out_unasked():
    np.savez("w.npz", a=ONES, names=np.array(["cat", "dog"]))
    netloupe("edit w.npz --set 'a = 2' --out w.npz")
    assert list(np.load("w.npz")["names"]) == ["cat", "dog"]
    refused("convert w.npz w.safetensors", "'names.npy'")


def test_the_api_asks_the_same(here):
    two_layers()
    np.savez("d.npz", x=ONES)
    with pytest.raises(DataLoss, match="drop the tensors 'x'"):
        save(load("m.onnx"), "d.npz", only=["a"])
    save(load("m.onnx"), "d.npz", only=["a"], overwrite=True)
    assert list(values("d.npz")) == ["a"]


def test_every_suffix_that_is_advised_works():
    shutil.copy(DATA / "pytorch/training_state/model.pth", "model.pth")
    advice = netloupe("convert model.pth out.mnn", 2).partition("Save it as ")[2].rstrip(".").split(" or ")
    assert len(advice) == len(set(advice)) > 2
    for suffix in advice:
        netloupe(f"convert model.pth out{suffix}")


def test_ambiguous_and_damaged_files_name_the_cause():
    Path("g.json").write_text('{"nodes": [{"op": "input", "name": "x", "attrs": {}, "attrs": {}}]}')
    assert "(the one named 'x') has the key 'attrs' twice" in netloupe("info g.json", 2)
    spans = {"a": [0, 8], "b": [4, 12]}
    header = json.dumps({name: {"dtype": "F32", "shape": [2], "data_offsets": each} for name, each in spans.items()})
    Path("w.safetensors").write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(12))
    assert "'a' and 'b' overlap" in netloupe("info w.safetensors", 2)
    np.savez("w.npz", a=np.ones(5000, np.float32))
    Path("w.npz").write_bytes((data := Path("w.npz").read_bytes())[:15000] + bytes(8) + data[15008:])
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        np.load("w.npz")["a"]
    assert "fails its CRC" in netloupe("info w.npz --stats", 2)
