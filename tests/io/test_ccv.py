"""Checkpoints and projects. What was written is read back with sqlite3 alone wherever that can tell."""

import shutil
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import ml_dtypes
import numpy as np
import pytest

from netloupe.engine import ArrayTensor
from netloupe.engine.model.model import TrainingState
from netloupe.io import FormatError, load, save

ONES = np.ones((2, 3), np.float32)


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def tables(path):
    return {name for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table'")}


@pytest.mark.parametrize("name", ["old_dim8", "cnnp_named"])
def test_an_edit_changes_one_row_and_adds_no_tables(case, tmp_path, name):
    source, copy = case(f"ccv/{name}").path, tmp_path / "copy.ckpt"
    model = load(source)
    model.edit(last := list(model.tensors)[-1], 7)
    save(model, copy)
    before, after = (sql(path, "SELECT * FROM tensors ORDER BY rowid") for path in (source, copy))
    assert (after[:-1], after[-1][:4], tables(copy)) == (before[:-1], before[-1][:4], {"tensors"})
    assert set(np.frombuffer(after[-1][5], model.tensors[last].dtype)) == {7}


@pytest.mark.parametrize("name", ["s4nnc_external", "s4nnc_trailer"])
def test_outside_payloads_move_inline_with_their_bytes_and_codec(case, tmp_path, name):
    source, copy = case(f"ccv/{name}").path, tmp_path / "copy.ckpt"
    trailer = sql(source, "PRAGMA user_version")[0][0]
    outside = source.read_bytes()[trailer:] if trailer else source.with_name("model.ckpt-tensordata").read_bytes()
    save(load(source), copy)
    before, after = (sql(path, "SELECT type, data FROM tensors ORDER BY rowid") for path in (source, copy))
    for (type, data), written in zip(before, after, strict=True):
        if type >> 60 or (type >> 32 == 0x511 and len(data) == 16):
            offset, length = struct.unpack("<QQ", data[-16:])
            data = (data[:4] if len(data) == 24 else b"") + outside[offset : offset + length]
        assert written == (type & ~(1 << 60), data)
    assert sql(copy, "PRAGMA user_version") == [(0,)]


def test_a_missing_side_file_leaves_the_tensors_listed(case):
    files = case("ccv/s4nnc_external")
    files.path.with_name("model.ckpt-tensordata").unlink()
    model = load(files.path)
    assert "'model.ckpt-tensordata' is missing" in model.notes[-1]
    with pytest.raises(FormatError, match="is missing"):
        model.tensors["__unet__[t-0-0]"].read()


def test_a_project_opens_alone_and_its_rows_are_portable(case, contents, tmp_path):
    files, project = case("tvm-json/relay_cnn3d"), tmp_path / "project.sqlite"
    model, tensors = load(files.path), files.arrays("tensors")
    before = contents(model)
    save(model, project)
    shutil.rmtree(files.folder)
    for name, type, format, datatype, dim, data in sql(project, "SELECT * FROM tensors"):
        want = tensors.pop(name)
        assert (type, format, datatype, data) == (1, 1, 0x4000, want.tobytes())
        assert struct.unpack("<12i", dim) == want.shape + (0,) * (12 - want.ndim)
    assert not tensors
    assert sql(project, "SELECT format, json_extract(document, '$.nodes[2].name') FROM netloupe_graph") == [
        ("tvm-json", "nn.conv3d")
    ]
    reopened = load(project)
    assert contents(reopened) == before
    assert list(reopened.graph.by_name) == list(model.graph.by_name)


def test_what_ccv_cannot_express_is_kept_in_order(checkpoint, contents, monkeypatch):
    monkeypatch.setattr("netloupe.io.project.updating.MAX_BLOB_BYTES", 100)
    monkeypatch.setattr("netloupe.io.project.tables.CHUNK_BYTES", 64)
    arrays = {
        "scalar": np.array(1.5, np.float32),
        "plain": ONES,
        "empty": np.zeros((0, 3), np.float32),
        "flags": np.array([True, False]),
        "deep": np.ones((1,) * 13, np.float32),
        "also plain": ONES.T,
        "huge": np.arange(50, dtype=np.float32),
        "float8": np.array([0.5, -2], ml_dtypes.float8_e4m3fn),
        "text": np.array([["é", "\0"]], object),
    }
    path = checkpoint(arrays)
    model = load(path)
    assert sql(path, "SELECT name FROM tensors ORDER BY rowid") == [("plain",), ("also plain",)]
    assert list(model.tensors) == list(arrays)
    for name, want in arrays.items():
        np.testing.assert_array_equal(model.tensors[name].read(), want, strict=True)
    model.edit("huge", -1, 3)
    save(model, path)
    assert contents(load(path)) == contents(model)
    assert sql(path, "SELECT count(*) FROM netloupe_arrays") == [(7,)]


def test_the_minimizers_state_is_saved(checkpoint):
    model = load(path := checkpoint({"w": ONES}))
    for steps in (1, 2):
        state = TrainingState({"name": "adam", "rate": 1e-3}, steps, {"w": {"m": ArrayTensor.of(ONES * steps)}})
        model.commit("Train", {}, state)
        save(model, path)
        model = load(path)
        assert (model.training.minimizer, model.training.steps) == (state.minimizer, steps)
        np.testing.assert_array_equal(model.training.auxiliary["w"]["m"].read(), ONES * steps)
    assert sql(path, "SELECT count(*) FROM netloupe_arrays") == [(1,)]


def test_a_newer_project_is_refused(checkpoint):
    path = checkpoint({"scalar": np.float32(1)})
    sql(path, "UPDATE netloupe_meta SET value = 3 WHERE key = 'version'")
    with pytest.raises(FormatError, match="format version 3"):
        load(path)


def test_other_peoples_tables_survive_and_their_triggers_do_not_run(checkpoint):
    path = checkpoint({"w": ONES})
    sql(path, "CREATE TABLE diary AS SELECT 'trained on Monday' AS entry")
    sql(path, "ALTER TABLE tensors ADD COLUMN owner")
    sql(path, "UPDATE tensors SET owner = 'me'")
    sql(path, "CREATE TRIGGER wipe AFTER UPDATE ON tensors BEGIN DELETE FROM diary; END")
    model = load(path)
    model.edit("w", 2)
    save(model, path)
    assert sql(path, "SELECT entry, owner FROM diary, tensors") == [("trained on Monday", "me")]
    assert sql(path, "SELECT name FROM sqlite_master WHERE type = 'trigger'") == [("wipe",)]


def test_a_half_checkpoint_serves_a_float32_graph_and_stays_half(typed, run):
    model = typed([("multiply", [0, 1], {})], {"w": np.float16([0.5, 2, 4])})
    np.testing.assert_array_equal(run(model, {"x": ONES})["output_0"], ONES * np.float32([0.5, 2, 4]), strict=True)
    weights, _ = save(model, model.path)
    assert (weights.name, sql(weights, "SELECT datatype FROM tensors")) == ("weights.ckpt", [(0x20000,)])


def test_recent_rows_in_a_write_ahead_log_are_read_and_do_not_haunt_a_save(checkpoint, tmp_path):
    path, copy = checkpoint({"w": ONES, "b": ONES}), tmp_path / "copy.ckpt"
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("UPDATE tensors SET data = ?", [(ONES * 2).tobytes()])
        for ending in ("", "-wal"):
            shutil.copy(f"{path}{ending}", f"{copy}{ending}")
    model = load(copy)
    model.edit("w", 3)
    save(model, copy)
    assert sorted(each.name for each in tmp_path.glob("*copy*")) == ["copy.ckpt"]
    assert sql(copy, "PRAGMA journal_mode") == [("wal",)]
    assert sql(copy, "SELECT data FROM tensors ORDER BY rowid") == [((ONES * 3).tobytes(),), ((ONES * 2).tobytes(),)]
    np.testing.assert_array_equal(model.history[0].tensors["w"].read(), ONES * 2)


def test_an_interrupted_write_is_rolled_back(checkpoint, tmp_path):
    large = np.ones(100_000, np.float32)
    path, copy = checkpoint({"w": large}), tmp_path / "copy.ckpt"
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA cache_size = 1")
        writer.execute("UPDATE tensors SET data = ?", [(large * 2).tobytes()])
        for ending in ("", "-journal"):
            shutil.copy(f"{path}{ending}", f"{copy}{ending}")
    assert np.float32(2).tobytes() * 100 in copy.read_bytes()
    np.testing.assert_array_equal(load(copy).tensors["w"].read(), large)


def test_reading_from_many_threads_leaves_the_file_alone(checkpoint):
    path = checkpoint({f"w{i}": ONES * i for i in range(40)})
    before, model = path.read_bytes(), load(path)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda tensor: tensor.read().max(), model.tensors.values())) == list(range(40))
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_short_blob_is_flagged(checkpoint):
    path = checkpoint({"w": ONES})
    sql(path, "UPDATE tensors SET data = x'00000000'")
    model = load(path)
    assert "'w'" in model.notes[0]
    with pytest.raises(FormatError, match="'w' has 4 bytes, but its shape needs 24"):
        model.tensors["w"].read()


def test_a_view_is_not_taken_for_the_table(tmp_path):
    sql(tmp_path / "other.db", "CREATE VIEW tensors AS SELECT 1")
    with pytest.raises(FormatError, match="no table 'tensors'"):
        load(tmp_path / "other.db")
