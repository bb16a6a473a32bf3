"""PyTorch's checkpoints: aliases, saving back, prefixes and inputs. tests/pytorch holds these against PyTorch."""

import io
import json
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper

from netloupe.cli import main
from netloupe.engine import ArrayTensor, EditError
from netloupe.io import DataLoss, FormatError, load, load_input, save

BASE = np.arange(24, dtype="f").reshape(4, 6)


@pytest.fixture
def mixed(case):
    return case("pytorch/mixed").path


def records(path):
    """zipfile checks each CRC."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def netloupe(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_all_that_it_holds_is_shown(mixed):
    model = load(mixed)
    assert model.details == {"epoch": 7, "metrics.dice": 0.9, "args.rate": 0.1, "args.size": [96, 96]}
    np.testing.assert_array_equal(model.tensors["counts"].read(), np.arange(6, dtype="i2").reshape(2, 3), strict=True)
    np.testing.assert_array_equal(model.tensors["sparse"].read(), np.eye(3, dtype="f"), strict=True)
    assert ["epoch", "7"] in [line.split() for line in netloupe("info", mixed).output.splitlines()]


@pytest.mark.parametrize(("name", "index"), [("base", (1, 2)), ("tied", (1, 2)), ("turned", (2, 1)), ("column", 1)])
def test_an_edit_reaches_every_alias_and_no_other_byte(mixed, contents, name, index):
    model, before, size = load(mixed), records(mixed), mixed.stat().st_size
    model.edit(f"net.{name}", -1, index)
    (wanted := BASE.copy())[1, 2] = -1
    for alias, values in {"base": wanted, "tied": wanted, "turned": wanted.T, "column": wanted[:, 2]}.items():
        np.testing.assert_array_equal(model.tensors[f"net.{alias}"].read(), values)
    save(model, mixed, warn=pytest.fail)
    assert records(mixed) == before | {"model/data/0": wanted.tobytes()} and mixed.stat().st_size == size
    assert contents(load(mixed)) == contents(model)
    model.undo()
    save(model, mixed)
    assert records(mixed) == before


def test_one_element_cannot_have_two_values(mixed):
    (model := load(mixed)).edit("net.spread", 9, (0, 1))
    assert model.tensors["net.spread"].read().tolist() == [[0, 9, 2]] * 2
    with pytest.raises(EditError, match="share their place"):
        model.edit("net.spread", [[3, 3, 3], [4, 4, 4]])


def test_an_edit_that_a_sparse_tensor_has_no_place_for_is_refused(mixed):
    model, before = load(mixed), mixed.read_bytes()
    model.edit("sparse", 5, (0, 1))
    with pytest.raises(FormatError, match="no place"):
        save(model, mixed)
    assert mixed.read_bytes() == before


def test_other_names_types_and_arrays_are_saved_among_the_rest(mixed, contents):
    model = load(mixed)
    half = ArrayTensor.of(BASE.astype("e"))
    model.commit(
        "Several", {"sparse": None, "net.spread": None, "net.a.b": model.tensors["net.spread"], "net.tied": half}
    )
    model.edit("counts", 200, (0, 1))
    model.edit("net.base", -1, (1, 2))
    save(model, mixed, warn=pytest.fail)
    assert sorted(contents(load(mixed))) == sorted(contents(model)) and load(mixed).details == model.details
    assert sum("/data/" in name for name in records(mixed)) == 3


def test_a_flat_state_dict_does_not_replace_a_training_checkpoint_unasked(case, mixed, tmp_path, contents):
    model, said = load(path := case("pytorch/whole_module").path), []
    model.commit("Delete", {"listed.0": None})
    with pytest.raises(DataLoss, match="flat state dict"):
        save(model, path)
    assert contents(load(save(model, tmp_path / "flat.pth", warn=said.append)[0])) == contents(model)
    assert "flat state dict" in said[0]
    with pytest.raises(DataLoss, match="epoch"):
        save(load(save(load(mixed), tmp_path / "a.safetensors", warn=said.append)[0]), mixed)
    assert "'epoch'" in said[-1]


def test_the_tar_format_opens_and_is_saved_back(tmp_path):
    def row(*values):
        return b"".join(each if isinstance(each, bytes) else pickle.dumps(each, 2) for each in values)

    kind = b"\x80\x02(K\x01X\3\0\0\0cpuctorch\nFloatStorage\nt."
    parts = {
        "sys_info": row({"little_endian": True}),
        "pickle": b"\x80\x02}X\1\0\0\0wX\1\0\0\0003Qs.",
        "tensors": row(1, (3, 2, None), struct.pack("<i4x5q", 2, 2, 3, 6, 1, 1)),
        "storages": row(1, kind, struct.pack("<q", 24), BASE.tobytes(), [(2, 1, 6, 18)]),
    }
    with tarfile.open(path := tmp_path / "old.pth", "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in parts.items():
            (entry := tarfile.TarInfo(name)).size, entry.mtime = len(data), 0.5
            archive.addfile(entry, io.BytesIO(data))
    model, before = load(path), path.read_bytes()
    np.testing.assert_array_equal(model.tensors["w"].read(), BASE[1:3, 1:4])
    model.edit("w", -1, (0, 0))
    save(model, path)
    assert path.read_bytes() == before.replace(struct.pack("<f", 7), struct.pack("<f", -1))


def graph(path, inputs=("x",), weight="a.w"):
    declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, (4, 6)) for name in inputs]
    nodes, stored = [helper.make_node("Sum", [*inputs, weight], ["y"])], [numpy_helper.from_array(BASE * 0, weight)]
    body = helper.make_graph(nodes, "sum", declared, [helper.make_empty_tensor_value_info("y")], stored)
    onnx.save(helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


@pytest.mark.parametrize(
    ("wanted", "stored"),
    [("a.w", "state_dict.module.a.w"), ("a.w", "net.a._orig_mod.w"), ("module.a.w", "a.w"), ("a.w", "_orig_mod.a.w")],
)
def test_the_only_prefix_that_fits_is_found_and_kept(tmp_path, checkpoint, wanted, stored):
    weights = checkpoint({stored: BASE, "other.a.w": BASE[0]}, "a.pth")
    model = load(graph(tmp_path / "a.onnx", weight=wanted), weights)
    np.testing.assert_array_equal(model.tensors[wanted].read(), BASE)
    model.edit(wanted, 1)
    save(model, weights, warn=pytest.fail)
    assert {name: each.read().sum() for name, each in load(weights).tensors.items()} == {stored: 24, "other.a.w": 15}


def test_of_two_prefixes_that_fit_none_is_guessed(tmp_path, checkpoint):
    with pytest.raises(FormatError, match=r"under the key 'model' \(or under 'ema'\)"):
        load(graph(tmp_path / "a.onnx"), checkpoint({"model.a.w": BASE, "ema.a.w": -BASE}, "a.pth"))


def test_a_command_tells_how_to_run_a_state_dict(mixed):
    result = netloupe("run", mixed)
    assert result.exit_code == 2 and 'torch.export.save(program, "model.pt2")' in result.output.splitlines()


def test_saved_tensors_are_inputs(tmp_path, checkpoint):
    lone, pair = checkpoint({"tensor": BASE}, "x.pt"), checkpoint({"b": BASE, "a": 2 * BASE}, "pair.pt")
    np.testing.assert_array_equal(load_input(lone, "x").array, BASE)
    path, out = graph(tmp_path / "a.onnx", "abc"), tmp_path / "y.npy"
    assert netloupe("run", path, "--input", pair, "--input", f"c={lone}", "--out", out).exit_code == 0
    np.testing.assert_array_equal(np.load(out), 4 * BASE)
    assert "no array called 'c'" in netloupe("run", path, "--input", pair, "--input", f"c={pair}").output


def test_shards_are_saved_back(tmp_path, checkpoint, contents):
    places = {name: checkpoint({name: BASE}, f"{name}.bin").name for name in "ab"}
    (index := tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    (model := load(index)).edit("b", 1)
    assert tmp_path / "a.bin" not in save(model, index)
    assert tmp_path / "new-00002-of-00002.bin" in save(model, tmp_path / "new.bin.index.json")
    assert contents(load(index)) == contents(load(tmp_path / "new.bin.index.json")) == contents(model)
    assert load(tmp_path / "b.bin").format == "pytorch"
