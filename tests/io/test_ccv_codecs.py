"""Decoding what ccv and s4nnc wrote, surviving damage to it, and compressing."""

import functools
import sqlite3
import struct
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.io import FormatError, load, save
from netloupe.io.project import fpzip_streams, palettes
from netloupe.io.project.encodings import ZIP, decoder_for

DATA = Path(__file__).parents[1] / "data/ccv"
ENCODED = ["palettized", "s4nnc_ezm7", "s4nnc_fpzip", "s4nnc_i8x", "s4nnc_palette", "s4nnc_zip"]
NORMAL = np.random.default_rng(0).normal(size=(181, 183))


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


@functools.cache
def encoded_rows(name):
    return [row for row in load(DATA / name / "model.ckpt").tensors.values() if row.encoding != "plain"]


@pytest.mark.parametrize("name", [*ENCODED, "datatypes", "bfloat16", "old_dim8", "s4nnc_external", "s4nnc_trailer"])
def test_rows_read_exactly_as_their_writer_reads_them(case, name):
    files = case(f"ccv/{name}")
    model = load(files.path)
    assert not model.notes
    for key, want in files.arrays("tensors").items():
        np.testing.assert_array_equal(model.tensors[key].read().astype(want.dtype), want, strict=True)


@pytest.mark.parametrize("name", ENCODED)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_damaged_row_gives_values_of_its_shape_or_a_format_error(name, data):
    row = data.draw(st.sampled_from(encoded_rows(name)))
    payload = bytearray(row.payload())
    places = st.integers(0, min(24, len(payload) - 1)) | st.integers(0, len(payload) - 1)
    for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=3)):
        payload[place] = byte
    payload = bytes(payload[: data.draw(st.none() | places)])
    shape = data.draw(st.sampled_from([row.shape] * 4 + [(0,), (1,), (1 << 24, 1 << 24)]))
    try:
        values = row._decoder(payload, shape, row.dtype)
    except FormatError:
        return
    assert (values.size, values.dtype) == (np.prod(shape), row.dtype)


def test_a_cut_or_altered_fpzip_stream_is_refused_and_the_next_is_read():
    row = max((row for row in encoded_rows("s4nnc_fpzip") if row.encoding == "fpzip"), key=lambda row: row.size)
    stream = bytes(row.payload())
    for damaged in (stream[:-9], stream[:60], stream[:60] + b"\xff" * 200 + stream[260:]):
        with pytest.raises(FormatError, match="not sound"):
            fpzip_streams.decode(damaged, row.size, row.dtype)
    assert row.read().shape == row.shape


def test_without_fpzip_the_rows_say_how_to_get_it(monkeypatch):
    monkeypatch.setattr(fpzip_streams, "is_available", lambda: False)
    model = load(DATA / "s4nnc_fpzip/model.ckpt")
    assert "pip install fpzip" in model.notes[0]
    with pytest.raises(FormatError, match="pip install fpzip"):
        next(row for row in model.tensors.values() if row.encoding == "fpzip").read()


def test_a_deflate_bomb_is_not_unpacked():
    with pytest.raises(FormatError, match="the 4 bytes"):
        decoder_for(ZIP, np.dtype("f4"))(zlib.compress(bytes(1 << 24), wbits=-15), (1,), np.dtype("f4"))


def test_an_unknown_codec_is_named_and_survives_a_save(checkpoint, tmp_path):
    path = checkpoint({"packed": NORMAL, "new": NORMAL, "fine": NORMAL})
    for name, codec in (("packed", 0x8A1EAB), ("new", 0x123)):
        sql(path, "UPDATE tensors SET type = ? WHERE name = ?", codec << 32 | 1, name)
    model = load(path)
    assert [row.encoding for row in model.tensors.values()] == ["i8x q4k", "codec 0x123", "plain"]
    with pytest.raises(FormatError, match="cannot decode i8x q4k"):
        model.tensors["packed"].read()
    save(model, tmp_path / "copy.ckpt", codec="zip")
    assert sql(tmp_path / "copy.ckpt", "SELECT * FROM tensors")[:2] == sql(path, "SELECT * FROM tensors")[:2]


def test_a_short_side_file_is_flagged(case):
    path = case("ccv/s4nnc_external").path
    path.with_name("model.ckpt-tensordata").write_bytes(b"short")
    assert "ends before" in load(path).notes[0]


@pytest.mark.parametrize("name", ["palettized", "s4nnc_palette"])
def test_an_edited_row_is_saved_exactly_and_the_others_keep_their_bytes(case, tmp_path, name):
    model = load(path := case(f"ccv/{name}").path)
    model.edit(first := next(iter(model.tensors)), 0.123, 0)
    save(model, copy := tmp_path / "copy.ckpt")
    row = load(copy).tensors[first]
    assert (row.encoding, row.read().tobytes()) == ("plain", model.tensors[first].read().tobytes())
    assert sql(copy, "SELECT * FROM tensors")[1:] == sql(path, "SELECT * FROM tensors")[1:]


def test_palettes_have_s4nncs_length_and_keep_its_values():
    for row in (row for row in encoded_rows("s4nnc_palette") if row.encoding.startswith("q")):
        bits, values = int(row.encoding[1]), row.read()
        data = palettes.encode(values, bits)
        assert struct.pack("<I", palettes.BLOCK_SIZES[bits]) == row.payload()[:4]
        assert len(data) + 4 == row.stored_bytes
        decoded = palettes.decode(data, row.size, row.dtype, bits, palettes.BLOCK_SIZES[bits])
        np.testing.assert_array_equal(decoded, values.ravel())


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("bits", range(4, 9))
def test_a_palette_is_near_the_optimum_and_its_error_is_told(checkpoint, tmp_path, bits, dtype):
    weight, told = NORMAL.astype(dtype), []
    exact = {"bias": weight[0], "broken": np.where(weight > 3, np.nan, weight), "counts": weight.astype(np.int32)}
    save(load(checkpoint({"w": weight, **exact})), tmp_path / "small.ckpt", codec=f"q{bits}p", warn=told.append)
    tensors = load(tmp_path / "small.ckpt").tensors
    assert [row.encoding for row in tensors.values()] == [f"q{bits}p", "plain", "plain", "plain"]
    error = tensors["w"].read().astype(float) - weight
    assert np.mean(error**2) < 2.72 / 4**bits  # Panter and Dite's figure for a normal distribution.
    assert f"{np.abs(error).max():.3g}" in told[0]


def test_outliers_get_entries_of_their_own():
    values = NORMAL.ravel()[:512].astype(np.float32)
    values[[7, 99]] = 3e30, -1e4
    decoded = palettes.decode(palettes.encode(values, 4), 512, values.dtype, 4, 512)
    assert np.abs(decoded - values).max() < 1


def test_zip_is_exact_and_plain_undoes_it(checkpoint, contents, tmp_path):
    model = load(checkpoint({"w": NORMAL.round(), "tiny": np.float16([1.2])}))
    for codec, encodings in (("zip", ["zip", "plain"]), ("plain", ["plain", "plain"])):
        save(model, tmp_path / f"{codec}.ckpt", codec=codec)
        before, model = contents(model), load(tmp_path / f"{codec}.ckpt")
        assert ([row.encoding for row in model.tensors.values()], contents(model)) == (encodings, before)
    for name, codec in (("a.ckpt", "q3p"), ("a.npz", "zip")):
        with pytest.raises(FormatError, match=f"codec '{codec}'"):
            save(model, tmp_path / name, codec=codec)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_converting_needs_memory_for_a_tensor_and_not_for_the_file(checkpoint, tmp_path):
    checkpoint(dict.fromkeys(map(str, range(64)), np.ones(1 << 19, np.float32)), "a.safetensors")
    script = """
from netloupe.io import load, save
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before = peak()
save(load("a.safetensors"), "b.sqlite")
save(load("b.sqlite"), "c.safetensors")
print((peak() - before) >> 10)
"""
    megabytes = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert megabytes < 40  # Of 128.
