"""PyTorch, safetensors and NumPy files, and the export of any graph to ONNX."""

import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors
from building import assert_close, normal

from netloupe.io import FormatError, load, save

DATA = Path(__file__).parents[1] / "data"
CHECKPOINTS = [
    *("pytorch/legacy_ckpt", "pytorch/training_state", "pytorch/views_and_types", "pytorch/whole_module"),
    *("safetensors/types", "safetensors/sharded"),
]
RUNNABLE = sorted(
    path.parent.relative_to(DATA).as_posix() for path in DATA.glob("*/*/outputs.npz") if path.parts[-3] != "onnx"
)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_tensors_are_those_that_pytorch_saved(case, name):
    found = case(name)
    tensors, wanted = load(found.path).tensors, found.arrays("tensors")
    assert sorted(name for name, each in tensors.items() if each.encoding != "sparse_coo") == sorted(wanted)
    for key, want in wanted.items():
        np.testing.assert_array_equal(tensors[key].read().astype(want.dtype), want, key, strict=True)


def with_pickle(case, change):
    path = case("pytorch/views_and_types").path
    with zipfile.ZipFile(path) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, change(data) if name.endswith("data.pkl") else data)
    return path


def test_nothing_in_a_pickle_is_called(case, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    trap = pickle.dumps(Trap(), 2)
    path = with_pickle(case, lambda data: trap[:-1] + data[2:-1] + b"\x86.")  # The pair (trap, what was saved).
    assert "1.transposed" in load(path).tensors
    assert not (tmp_path / "ran").exists()
    pickle.loads(trap)
    assert (tmp_path / "ran").exists()


def test_a_pickle_that_doubles_itself_is_refused(case, monkeypatch):
    monkeypatch.setattr("netloupe.io.formats.pytorch.walking.MAX_VISITS", 1000)
    with pytest.raises(FormatError, match="at most"):
        load(with_pickle(case, lambda data: data[:-1] + b"2\x86" * 60 + b"."))


def test_a_pytorch_checkpoint_is_converted(case, tmp_path, contents):
    model = load(case("pytorch/legacy_ckpt").path)
    for name in ("copy.ckpt", "copy.safetensors", "copy.npz", "copy.sqlite"):
        assert contents(load(save(model, tmp_path / name)[0])) == contents(model)


def test_the_safetensors_package_reads_what_is_saved(case, tmp_path):
    source = case("safetensors/types").path
    before, model = dict(safetensors.deserialize(source.read_bytes())), load(source)
    model.edit("a.weight", 7, (0, 0, 0))
    save(model, source)
    after = dict(safetensors.deserialize(source.read_bytes()))
    before["a.weight"]["data"][:4] = struct.pack("<f", 7)
    assert after == before
    assert safetensors.safe_open(source, "numpy").metadata() == {"format": "pt"}


def test_a_tensor_of_an_unknown_type_is_named_and_kept(tmp_path):
    entries = {"packed": ("F4", [4], 0, 2), "w": ("U8", [1], 2, 3)}
    header = json.dumps(
        {name: {"dtype": t, "shape": s, "data_offsets": ends} for name, (t, s, *ends) in entries.items()}
    )
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header.encode() + b"\1\2\3")
    model = load(tmp_path / "a.safetensors")
    assert (list(model.tensors), "'packed'" in model.notes[0]) == (["w"], True)
    saved = dict(safetensors.deserialize(save(model, tmp_path / "b.safetensors")[0].read_bytes()))
    assert (saved["packed"]["data"], saved["w"]["data"]) == (b"\1\2", b"\3")


@pytest.mark.parametrize(
    ("place", "complaint"), [("absent.safetensors", "is missing"), ("../other", "outside its folder")]
)
def test_a_shard_must_lie_beside_its_index(case, place, complaint):
    path = case("safetensors/sharded").path
    path.write_text(json.dumps({"weight_map": {"w": place}}))
    with pytest.raises(FormatError, match=complaint):
        load(path)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_an_archive_keeps_what_is_not_listed(tmp_path, write):
    arrays = {"fortran": np.asfortranarray(normal(3, 4)), "big": normal(5).astype(">f8"), "scalar": np.int8(3)}
    write(tmp_path / "a.npz", **arrays, config=np.array({"depth": 3}))
    model = load(tmp_path / "a.npz")
    for name, want in arrays.items():
        np.testing.assert_array_equal(model.tensors[name].read(), want)
    model.edit("scalar", 4)
    with np.load(save(model, tmp_path / "a.npz")[0], allow_pickle=True) as saved:
        assert (saved["config"].item(), saved["scalar"]) == ({"depth": 3}, 4)
        np.testing.assert_array_equal(saved["fortran"], arrays["fortran"])


def test_widening_for_numpy_is_said(case, tmp_path):
    model, said = load(case("safetensors/types").path), []
    save(model, tmp_path / "a.npz", warn=said.append)
    assert any("'b.bfloat' is saved as float32" in each for each in said)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["b.bfloat"], model.tensors["b.bfloat"].read().astype("f"))


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"\0\0\0\0ET12", "ExecuTorch"),
        (b"7767517", "ncnn"),
    ],
)
def test_a_known_but_unsupported_format_is_named(tmp_path, content, what):
    (tmp_path / "model.bin").write_bytes(content + bytes(100))
    with pytest.raises(FormatError, match=what):
        load(tmp_path / "model.bin")


@pytest.mark.parametrize("name", RUNNABLE)
def test_an_export_gives_the_sources_outputs_in_onnxruntime(case, tmp_path, name):
    found = case(name)
    spec = json.loads((found.folder / "case.json").read_text())
    path = save(load(found.path, spec["weights"] and found.folder / spec["weights"]), tmp_path / "export.onnx")[0]
    onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True)
    wanted = found.arrays("outputs")
    outputs = onnxruntime.InferenceSession(path).run(list(wanted), found.arrays("inputs"))
    for got, want in zip(outputs, wanted.values(), strict=True):
        assert_close(got, want, spec.get("tolerance", 1e-4))


def test_a_graph_that_cannot_run_is_not_exported(case, tmp_path):
    with pytest.raises(FormatError, match=r"node '.*' .* cannot be exported"):
        save(load(case("tvm-json/executor_split").path), tmp_path / "export.onnx")
