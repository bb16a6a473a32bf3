"""A file that is read on demand, and that another program touches or changes meanwhile."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from netloupe.io import FileChanged, SourceChanged, load, reopened, save

SIZE = 200_000


@pytest.fixture(params=["w.safetensors", "w.npz", "w.ckpt"])
def path(request, checkpoint, monkeypatch):
    monkeypatch.setattr("netloupe.io.project.database.SMALLEST_SHARED", 0)
    monkeypatch.setattr("netloupe.io.binary.files.SMALLEST_MAPPED", 1)
    return checkpoint({name: np.full(SIZE, value, np.float32) for value, name in enumerate("abc")}, request.param)


@pytest.fixture
def model(path):
    (model := load(path)).edit("a", 9, 5)
    return model


def touch(path):
    os.utime(path, ns=(10**18, 10**18))


def rewrite_c(path):
    """In place, to sevens."""
    sevens = np.full(SIZE, 7, np.float32)
    if path.suffix == ".ckpt":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE tensors SET data = ? WHERE name = 'c'", (sevens.tobytes(),))
        return
    (other := load(path)).edit("c", sevens)
    save(other, new := path.with_stem("new"))
    with path.open("r+b") as file:
        file.write(new.read_bytes())
    touch(path)


def sums(model):
    return [float(tensor.read().sum()) for tensor in model.tensors.values()]


def test_a_touch_changes_nothing(path, model):
    for _ in range(2):
        touch(path)
        assert sums(model) == [9, SIZE, 2 * SIZE]
        save(model, path)
        assert sums(load(path)) == sums(model)


@pytest.mark.parametrize("overwrite", [False, True])
def test_new_values_are_never_mixed_into_a_save(path, model, overwrite):
    rewrite_c(path)
    assert model.tensors["a"].read().sum() == 9
    with pytest.raises(SourceChanged, match=path.name):
        save(model, copy := path.with_stem("copy"), overwrite=overwrite)
    with pytest.raises(SourceChanged if overwrite else FileChanged):
        save(model, path, overwrite=overwrite)
    assert not copy.exists() and sums(load(path)) == [0, SIZE, 7 * SIZE]
    save(again := reopened(model), path)
    assert sums(load(path)) == [9, SIZE, 7 * SIZE]
    again.undo()
    assert sums(again) == [0, SIZE, 7 * SIZE]


def test_a_file_that_is_copied_over_is_noticed(path, model, checkpoint):
    other = checkpoint({name: np.full(SIZE, 5, np.float32) for name in "abc"}, f"other{path.suffix}")
    with path.open("r+b" if os.name == "nt" else "wb") as file:  # Windows lets nobody shorten a mapped file.
        file.write(other.read_bytes())
    touch(path)
    with pytest.raises(SourceChanged):
        model.tensors["b"].read()


def test_the_edits_of_a_file_too_large_for_checksums_are_not_stranded(path, monkeypatch):
    monkeypatch.setattr("netloupe.io.binary.stamps.MOST_CHECKSUMMED", 0)
    (model := load(path)).edit("a", 9, 5)
    touch(path)
    with pytest.raises(SourceChanged):
        save(model, path.with_stem("copy"))
    save(reopened(model), path)
    assert sums(load(path)) == [9, SIZE, 2 * SIZE]
