"""GGUF's container and block types, and saving."""

import json
import shutil
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf_writing import llama, matrices_as, write

from netloupe.io import FormatError, load, save
from netloupe.io.errors import NeedsCodec
from netloupe.io.formats.gguf.blocks import TYPES, BlockType
from netloupe.io.formats.gguf.codes import PARTS

DATA = Path(__file__).parents[1] / "data/gguf"
EVERY_TYPE, SPLIT = DATA / "types/model.gguf", DATA / "llama_f16_split/model-00001-of-00003.gguf"


def stored(path):
    return {each.name: (each.tensor_type.name, each.data.tobytes()) for each in gguf.GGUFReader(path).tensors}


def test_the_table_of_types_is_the_librarys():
    theirs = {kind.value: (kind.name, *sizes) for kind, sizes in gguf.GGML_QUANT_SIZES.items()}
    assert all(theirs[id] == (each.name, each.values, each.nbytes) for id, each in TYPES.items())


def test_every_type_decodes_as_in_ggml_whole_and_in_part():
    model = load(EVERY_TYPE)
    assert len(model.tensors) == len(TYPES)
    for name, want in np.load(DATA / "types/tensors.npz").items():
        np.testing.assert_array_equal(model.tensors[name].read(), want, name)
        for index in (np.s_[..., -1], np.s_[-1], np.s_[::2, ..., 3::37]):
            np.testing.assert_array_equal(model.tensors[name].read(index), want[index], name)


@pytest.mark.parametrize("kind", PARTS)
def test_codes_give_the_decoded_values(tmp_path, kind):
    nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][1]
    blocks = np.random.default_rng(0).integers(0, 256, (40, 3 * nbytes), np.uint8)
    blocks[:, 1::2] &= np.where(np.arange(40) % 2, 0xFF, 0xBF).astype(np.uint8)[:, None]
    blocks[0, :2] = 0
    tensor = load(write(tmp_path / "m.gguf", {}, {"w": (blocks, kind)})).tensors["w"]
    codes, scale, zero = tensor.codes(range(40))
    want = tensor.read().reshape(*scale.shape, -1)
    finite = np.isfinite(want).all(-1)
    got = (codes.astype(np.float32).reshape(want.shape)[finite] - zero[finite, None]) * scale[finite, None]
    assert finite.mean() > 0.8 and (abs(got - want[finite]) <= 1e-5 * abs(want[finite]).max(-1, keepdims=True)).all()


def test_a_part_decodes_only_its_blocks(tmp_path, monkeypatch):
    path = write(tmp_path / "m.gguf", {}, {"w": np.ones((64, 320), np.float32)}, matrices_as("Q8_0"))
    counts, decode = [], BlockType.decode
    monkeypatch.setattr(BlockType, "decode", lambda self, blocks: counts.append(len(blocks)) or decode(self, blocks))
    assert load(path).tensors["w"].read(np.s_[10:13, 60:70]).shape == (3, 10) and counts == [6]


def test_metadata_of_every_type_is_shown_and_copied(tmp_path):
    model = load(path := DATA / "metadata_aligned/model.gguf")
    wanted = {name: field.contents() for name, field in gguf.GGUFReader(path).fields.items() if name[:5] != "GGUF."}
    assert list(json.loads(json.dumps(model.details))) == list(wanted)
    for name, value in wanted.items():
        assert model.details[name] == (pytest.approx(value) if "float" in name else value)
    assert save(model, tmp_path / "copy.gguf")[0].read_bytes() == path.read_bytes()


@pytest.mark.parametrize(("version", "error"), [(2, None), (1, "version 1"), (3 << 24, "big-endian")])
def test_versions(tmp_path, version, error):
    (path := tmp_path / "m.gguf").write_bytes(b"GGUF" + struct.pack("<I", version) + EVERY_TYPE.read_bytes()[8:])
    if error:
        with pytest.raises(FormatError, match=error):
            load(path)
    else:
        assert save(load(path), tmp_path / "copy.gguf")[0].read_bytes() == path.read_bytes()


def test_a_tensor_of_a_new_type_is_listed_and_keeps_its_bytes(tmp_path):
    arrays = {"new": np.arange(16, dtype=np.float32), "old": np.ones(8, np.float32)}
    data, record = write(path := tmp_path / "m.gguf", {}, arrays).read_bytes(), b"new" + struct.pack("<IQ", 1, 16)
    path.write_bytes(data := data.replace(record + bytes(4), record + struct.pack("<I", 99)))
    model = load(path)
    assert model.tensors["new"].encoding == "type 99" and "'new'" in model.notes[0]
    with pytest.raises(FormatError, match="type 99"):
        model.tensors["new"].read()
    model.edit("old", 2)
    assert save(model, tmp_path / "out.gguf")[0].read_bytes() == data[:-32] + np.full(8, 2, np.float32).tobytes()


def test_without_the_library_it_is_listed_and_the_install_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    model = load(EVERY_TYPE)
    assert "netloupe[gguf]" in model.notes[0] and model.tensors["f16"].read().any()
    with pytest.raises(FormatError, match=r"pip install 'netloupe\[gguf\]'"):
        model.tensors["q4_0"].read()


def test_any_part_opens_the_model_and_a_missing_one_is_named(tmp_path):
    first, second, third = sorted(shutil.copytree(SPLIT.parent, tmp_path / "split").glob("*.gguf"))
    assert list(load(third).tensors) == [*stored(first), *stored(second), *stored(third)]
    shutil.copy(third, second)
    with pytest.raises(FormatError, match="not part 2 of 3"):
        load(first)
    second.unlink()
    with pytest.raises(FormatError, match=f"Put '{second.name}' beside it"):
        load(first)


def test_a_split_model_is_saved_as_its_parts_or_as_one_file(tmp_path, contents):
    model = load(SPLIT)
    model.edit("output_norm.weight", 2)
    parts = save(model, tmp_path / "new-00001-of-00003.gguf")
    pairs = zip(parts, sorted(SPLIT.parent.glob("*.gguf")), strict=True)
    assert sum(new.read_bytes() != old.read_bytes() for new, old in pairs) == 1
    [whole] = save(model, tmp_path / "one.gguf")
    assert contents(load(whole)) == contents(load(parts[0])) == contents(model)
    assert not [name for name in gguf.GGUFReader(whole).fields if name.startswith("split.")]
    with pytest.raises(FormatError, match="has 3 parts"):
        save(model, tmp_path / "new-00001-of-00002.gguf")


@pytest.mark.parametrize("name", ["q4_0", "q5_1", "q8_0", "mxfp4", "f16", "bf16", "f64", "i8"])
def test_an_edit_keeps_its_type_and_changes_one_block(tmp_path, name):
    model, before = load(EVERY_TYPE), stored(EVERY_TYPE)
    row = model.tensors[name].read(0)
    model.edit(name, row.flat[abs(row[..., :32]).argmax()] * -1, (0,) * (row.ndim + 1))
    after = stored(save(model, tmp_path / "out.gguf", warn=print, ask_for_codec=True)[0])
    (kind, new), (was, old) = after.pop(name), before.pop(name)
    nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][1]
    assert after == before and kind == was and new[nbytes:] == old[nbytes:] and new != old


@pytest.mark.parametrize(
    ("name", "change", "why", "codecs"),
    [
        ("q4_k", lambda x: x + 1, "only llama.cpp can encode Q4_K", ("Q8_0", "F16", "F32")),
        ("q4_0", lambda x: np.nan, "cannot hold NaN", ("F16", "F32")),
        ("q8_0", lambda x: 1e9, "out of the range", ("F32",)),
        ("f16", lambda x: 1e6, "out of the range", ("F32",)),
        ("q4_0", lambda x: x + 1e-5, "round the edit away", ("Q8_0", "F16", "F32")),
    ],
)
def test_an_edit_that_its_type_cannot_hold_gets_another(tmp_path, name, change, why, codecs):
    model, out, told, before = load(EVERY_TYPE), tmp_path / "out.gguf", [], stored(EVERY_TYPE)
    cell = tuple(np.unravel_index(abs(values := model.tensors[name].read()).argmin(), values.shape))
    model.edit(name, change(values[cell]), cell)
    with pytest.raises(NeedsCodec, match=why) as asked:
        save(model, out, ask_for_codec=True)
    assert asked.value.codecs == codecs and not list(tmp_path.iterdir())
    after = stored(save(model, out, warn=told.append)[0])
    assert after.pop(name)[0] == codecs[0] and f"stored as {codecs[0]}" in told[0]
    assert after == {key: each for key, each in before.items() if key != name}
    save(model, out, codec="F32", warn=print)
    np.testing.assert_array_equal(load(out).tensors[name].read(), model.tensors[name].read())


def test_any_type_can_be_pruned_by_rows(tmp_path):
    model = load(EVERY_TYPE)
    for name in model.tensors:
        model.edit(name, 0, 0)
    again = load(save(model, tmp_path / "out.gguf", ask_for_codec=True)[0])
    for name, tensor in again.tensors.items():
        np.testing.assert_array_equal(tensor.read(), model.tensors[name].read())
        assert tensor.encoding == model.opened.tensors[name].encoding


def test_a_project_goes_back_into_the_files_own_bytes(tmp_path):
    path = write(tmp_path / "m.gguf", *llama(), matrices_as("Q4_1"))
    save(load(path), project := tmp_path / "m.sqlite")
    assert save(load(path, project), tmp_path / "back.gguf")[0].read_bytes() == path.read_bytes()
