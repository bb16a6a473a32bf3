"""Whatever happens to a save, neither the file nor the edits are lost."""

import itertools
import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import killed_saves
import numpy as np
import pytest

from netloupe.engine import ArrayTensor, Control, Stopped
from netloupe.io import FileChanged, FormatError, load, save
from netloupe.io.saving import export_warnings

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


@pytest.fixture
def path(checkpoint, monkeypatch):
    """A checkpoint that is read lazily, as a large one is."""
    monkeypatch.setattr("netloupe.io.project.database.SMALLEST_SHARED", 0)
    monkeypatch.setattr("netloupe.io.binary.databases.LOCK_SECONDS", 0.05)
    return checkpoint({name: np.zeros(600_000, np.float32) for name in "abc"} | {"flags": np.zeros(9, bool)})


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection, connection:
        return [connection.execute(statement).fetchall() for statement in script.split(" / ")][-1]


@posix
@pytest.mark.parametrize("kind", ["in place", "another file", "two files"])
def test_a_killed_save_leaves_the_old_or_the_new(kind, tmp_path):
    script = [sys.executable, killed_saves.__file__, kind, tmp_path]
    results = json.loads(subprocess.check_output([*script, os.environ.get("NETLOUPE_KILLS", "4")]))
    print(kind, {each: results.count(each) for each in set(results)})
    assert set(results) == {"old", "new"}
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("call", ["fsync", "replace", "chmod"])
def test_a_failure_at_any_stage_of_a_pair_loses_nothing(call, tmp_path, monkeypatch, contents):
    model, real = load(path := killed_saves.pair(tmp_path)), getattr(os, call)
    for stage in range(10):
        old, calls = contents(load(path)), itertools.count()
        for name in model.tensors:
            model.edit(name, 2 + stage)

        def failing(*arguments, stage=stage, calls=calls, **options):
            if next(calls) == stage:
                raise OSError(28, "No space left on device")
            return real(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, failing)
            try:
                save(model, path)
            except FormatError as error:
                assert "No space left" in str(error)
        assert contents(load(path)) == (old if model.modified else contents(model))
        assert stage or model.modified
    assert not model.modified
    assert not list(tmp_path.glob(".*"))


@posix
@pytest.mark.parametrize("room", [0, 1e4, 1e6, 3e6, 7.3e6])
def test_a_full_disk_loses_nothing_in_place(path, room, contents):
    import resource

    old, model = contents(load(path)), load(path)
    model.edit("c", 1, 5)
    model.commit("Add", {"d": ArrayTensor.of(np.ones(600_000, np.float32))})
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), usual[1]))
    try:
        with pytest.raises(FormatError, match="full"):
            save(model, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert contents(load(path)) == old
    save(model, path)
    assert contents(load(path)) == contents(model) != old


def test_a_stop_at_any_stage_rolls_back(path, contents):
    class StopsAt(Control):
        def check(self):
            if next(checks) == stage:
                raise Stopped

    old, model = contents(load(path)), load(path)
    model.take_snapshot("before")
    model.edit("a", 1, 5)
    for stage in itertools.count():  # noqa: B007
        checks = itertools.count()
        try:
            save(model, path, control=StopsAt())
            break
        except Stopped:
            assert contents(load(path)) == old
    assert stage > 5
    assert contents(load(path)) == contents(model)


def test_saves_write_in_place_what_changed_while_others_read(path, tmp_path, monkeypatch):
    model, seen, done = load(path), set(), threading.Event()
    save(model, path := tmp_path / "project.sqlite")
    other, inode = load(path), path.stat().st_ino

    def read():
        with other.tensors["a"].held_open():
            while not done.is_set():
                seen.add(float(other.tensors["a"].read(7)))

    (reader := threading.Thread(target=read)).start()
    written = []
    monkeypatch.setattr("netloupe.io.project.updating.raw_bytes", lambda array: written.append(array) or array.data)
    try:
        for value in (1, 2, 3):
            model.edit("a", value, 7)
            model.edit("flags", True, value)
            save(model, path)
    finally:
        done.set()
        reader.join()
    assert (len(written), path.stat().st_ino, seen) == (3, inode, {0.0})
    assert not other.tensors["a"].read().any()
    assert not other.tensors["flags"].read().any()
    with pytest.raises(FileChanged):
        save(other, path)


def test_a_change_by_another_program_is_never_silent(path, tmp_path):
    model = load(path)
    model.edit("a", 1, 5)
    sql(path, "CREATE TABLE notes (text) / INSERT INTO notes VALUES ('mine')")
    with pytest.raises(FileChanged):
        save(model, path)
    for destination in (tmp_path / "copy.sqlite", path):
        save(model, destination, overwrite=True)
        assert load(destination).tensors["a"].read().sum() == 1
    assert sql(path, "SELECT * FROM notes") == [("mine",)]


@pytest.mark.parametrize("name", ["w.npz", "w.safetensors", "w.ckpt"])
def test_a_removed_file_is_written_again_only_on_request(checkpoint, name):
    model = load(path := checkpoint({"a": np.ones(3, np.float32)}, name))
    path.unlink()
    with pytest.raises(FileChanged, match="removed"):
        save(model, path)
    save(model, path, overwrite=True)
    assert load(path).tensors["a"].read().sum() == 3


@pytest.mark.parametrize("names", ["a", "abc"], ids=["in place", "copy"])
def test_a_locked_database_is_left_alone(path, names):
    model = load(path)
    for name in names:
        model.edit(name, 1)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(FormatError, match="locked"):
            save(model, path)
    save(model, path)
    assert load(path).tensors["a"].read().all()


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_read_only_place_is_named_and_the_edit_is_kept(path, what, monkeypatch):
    model, before = load(path), path.read_bytes()
    model.edit("a", 1)
    # Permissions do not bind root, as whom the tests may run.
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda place, _: place != (path if what == "file" else path.parent).resolve())
        with pytest.raises(FormatError, match=f"{what} is read-only"):
            save(model, path)
    assert path.read_bytes() == before
    save(model, path)
    assert load(path).tensors["a"].read().all()


def test_what_others_added_survives_a_rename_and_an_edit(path):
    trigger = "CREATE TRIGGER t AFTER UPDATE ON tensors BEGIN DELETE FROM tensors; END"
    sql(
        path,
        f"ALTER TABLE tensors ADD note / UPDATE tensors SET note = name / CREATE INDEX i ON tensors (note) / {trigger}",
    )
    model = load(path)
    model.commit("Rename", {"a": None, "z": model.tensors["a"]})
    save(model, path)
    model.edit("z", 1, 0)
    save(model, path)
    assert sql(path, "SELECT name, note FROM tensors ORDER BY rowid") == [("z", "a"), ("b", "b"), ("c", "c")]
    assert sql(path, "SELECT name FROM sqlite_master WHERE length(name) = 1 ORDER BY name") == [("i",), ("t",)]


def test_a_newer_project_is_left_untouched(path, checkpoint):
    sql(path, "UPDATE netloupe_meta SET value = 3 WHERE key = 'version'")
    before = path.read_bytes()
    for attempt in (lambda: load(path), lambda: checkpoint({"a": [1.0]}, path.name)):
        with pytest.raises(FormatError, match="format version 3"):
            attempt()
    assert path.read_bytes() == before


def test_a_snapshot_stores_one_cell_across_a_rename(path):
    model = load(path)
    model.take_snapshot("before")
    model.edit("a", 1, 5)
    model.commit("Rename", {"a": None, "z": model.tensors["a"]})
    save(model, path)
    assert sql(path, "SELECT sum(length(data)) FROM netloupe_chunks") == [(9 + 8 + 4,)]
    assert not load(path).snapshots["before"].tensors["a"].read().any()
    assert "snapshots ('before')" in export_warnings(model, "copy.npz")[0]
    assert export_warnings(model, "copy.sqlite") == []


def test_an_export_is_no_save(path, tmp_path):
    model = load(path)
    model.edit("a", 1)
    save(model, tmp_path / "part.ckpt", only=["a"])
    assert list(load(tmp_path / "part.ckpt").tensors) == ["a"]
    assert model.modified
    with pytest.raises(FormatError, match="model itself"):
        save(model, path, only=["a"])
