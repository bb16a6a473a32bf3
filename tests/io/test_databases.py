"""Saving beside other programs that use the same database."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

import numpy as np
import pytest

from netloupe.engine import ArrayTensor, Control, Model, NetloupeError
from netloupe.io import DataLoss, FileChanged, FormatError, load, load_input, save
from netloupe.io.editing import edit

ROW = "REPLACE INTO tensors SELECT name, type, format, datatype, dim, ? FROM tensors WHERE name = 'a'"
SEVENS = np.full(4, 7, np.float32).tobytes()


@pytest.fixture(params=["read whole", "lazy"])
def path(request, checkpoint, monkeypatch):
    if request.param == "lazy":
        monkeypatch.setattr("netloupe.io.project.database.SMALLEST_SHARED", 0)
    monkeypatch.setattr("netloupe.io.binary.databases.LOCK_SECONDS", 0.05)
    return checkpoint({name: np.ones(4, np.float32) for name in "ab"})


def connected(path):
    return closing(sqlite3.connect(path, isolation_level=None))


def is_locked(path):
    """As another process finds it."""
    program = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
    return b"locked" in subprocess.run([sys.executable, "-c", program, path], capture_output=True).stderr


def test_nothing_that_reads_a_database_drops_this_processs_lock(path, checkpoint):
    other = load(checkpoint({"a": np.ones(4, np.float32)}, "other.npz"))
    ways = [
        lambda: load(path),
        lambda: load_input(path, "x"),
        lambda: edit(other, f"a = load({str(path)!r})"),
        lambda: save(other, path),
    ]
    with connected(path) as own:
        own.execute("BEGIN IMMEDIATE")
        for way in ways:
            with suppress(NetloupeError):
                way()
            assert is_locked(path)
    assert not is_locked(path)


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_another_connection_keeps_its_commits_and_the_file_its_settings(path, mode):
    with connected(path) as other:
        other.executescript(f"PRAGMA journal_mode = {mode}; PRAGMA user_version = 2024; CREATE TABLE notes (n)")
        model = load(path)
        for value in (2, 3):
            for name in "ab":
                model.edit(name, value)
            save(model, path)
        other.execute("INSERT INTO notes VALUES (1)")
    save(load(path), copy := path.with_name("copy.ckpt"))
    for each in (path, copy):
        with connected(each) as database:
            queries = "PRAGMA journal_mode", "PRAGMA user_version", "SELECT n FROM notes", "PRAGMA integrity_check"
            assert [database.execute(query).fetchone()[0] for query in queries] == [mode, 2024, 1, "ok"]
        assert (load(each).tensors["b"].read() == 3).all()


def test_a_logged_database_that_is_open_elsewhere_is_never_renamed_over(path):
    with connected(notes := path.with_name("notes.db")) as other:
        other.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (n)")
        with pytest.raises(FormatError, match="locked"):
            save(load(path), notes, overwrite=True)
        other.execute("INSERT INTO notes VALUES (1)")
    with connected(notes) as database:
        assert database.execute("SELECT n FROM notes").fetchall() == [(1,)]
    save(load(path), notes, overwrite=True)
    assert list(load(notes).tensors) == ["a", "b"]


def test_another_name_of_the_file_keeps_the_old_values(path):
    (backup := path.with_name("backup.ckpt")).hardlink_to(path)
    (model := load(path)).edit("a", 2)
    save(model, path)
    assert [load(each).tensors["a"].read()[0] for each in (path, backup)] == [2, 1]


@pytest.mark.parametrize("name", ["new.ckpt", "new.safetensors"])
def test_of_two_saves_at_once_one_fails(tmp_path, name):
    both_are_writing, outcomes = threading.Barrier(2), {}

    class Waits(Control):
        def report(self, done, parts, activity=""):
            both_are_writing.wait(30)

    def work(tensor):
        try:
            outcomes[tensor] = save(Model(None, {tensor: ArrayTensor.of(np.ones(1))}), tmp_path / name, control=Waits())
        except FileChanged:
            outcomes[tensor] = None

    for thread in (threads := [threading.Thread(target=work, args=each) for each in "ab"]):
        thread.start()
    for thread in threads:
        thread.join()
    assert len(outcomes) == 2 and list(load(tmp_path / name).tensors) == [each for each in "ab" if outcomes[each]]


@pytest.mark.parametrize(
    "statements",
    [
        [(ROW, SEVENS), (ROW, bytes(16))],
        [("UPDATE tensors SET data = ?", SEVENS)],
        [("DELETE FROM tensors WHERE name = ?", "a")],
        [("UPDATE OR REPLACE tensors SET name = 'a' WHERE name = ?", "b")],
    ],
)
def test_a_snapshot_keeps_its_values_when_another_program_rewrites_rows(path, statements):
    model = load(path)
    model.take_snapshot("before")
    model.edit("a", 5, 0)
    model.take_snapshot("after")
    save(model, path)
    with connected(path) as other:
        for statement, parameter in statements:
            other.execute(statement, (parameter,))
    for _ in range(2):
        model = load(path)
        found = {title: [list(t.read()) for t in each.tensors.values()] for title, each in model.snapshots.items()}
        assert found == {"before": [[1] * 4] * 2, "after": [[5, 1, 1, 1], [1] * 4]}
        save(model, path)
        assert model.snapshot("before").tensors["a"].read().sum() == 4


def test_a_snapshot_whose_table_was_made_anew_is_not_believed(path):
    (model := load(path)).take_snapshot("before")
    save(model, path)
    with connected(path) as other:
        other.executescript(
            "CREATE TABLE t AS SELECT * FROM tensors; DROP TABLE tensors; ALTER TABLE t RENAME TO tensors"
        )
    model = load(path)
    assert not model.snapshots and "'before'" in model.notes[0]
    with pytest.raises(DataLoss, match="snapshots 'before'"):
        save(model, path)
