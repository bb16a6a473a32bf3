"""Saving over files that are mapped or open, which Windows does not allow as POSIX does."""

import gc
import os
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import killed_saves
import numpy as np
import pytest

from netloupe.io import FormatError, load, load_input, save
from netloupe.io.staging import Staging
from netloupe.io.staging.system import locked_folder

windows = pytest.mark.skipif(os.name != "nt", reason="only Windows refuses this")


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr("netloupe.io.project.database.SMALLEST_SHARED", 0)
    monkeypatch.setattr("netloupe.io.binary.files.SMALLEST_MAPPED", 1)
    monkeypatch.setattr("netloupe.io.staging.system.LONGEST_WAIT", 0.2)


@pytest.fixture(params=["w.safetensors", "w.npz", "w.ckpt", "linked.ckpt", "model.onnx"])
def path(request, checkpoint, tmp_path):
    if request.param == "model.onnx":
        return killed_saves.pair(tmp_path)
    path = checkpoint({name: np.ones(500_000, np.float32) for name in ("w0", "w1")}, request.param)
    if request.param == "linked.ckpt":  # It is replaced, where a database is otherwise changed in place.
        path.with_name("backup.ckpt").hardlink_to(path)
    return path


def test_all_who_read_the_file_keep_its_old_values(path):
    model, other, seen, done = load(path), load(path), set(), threading.Event()
    array = model.tensors["w0"].read()

    def read():
        try:
            with other.tensors["w0"].held_open():
                while not done.wait(0.001):
                    seen.add(float(other.tensors["w0"].read(7)))
        except Exception as error:
            seen.add(error)

    (reader := threading.Thread(target=read)).start()
    try:
        for value in (2, 3):
            model.edit("w0", value)
            save(model, path)
            assert (again := load(path)).tensors["w0"].read().min() == value
    finally:
        done.set()
        reader.join()
    model.undo()
    model.undo()
    assert seen == {1} and (array == 1).all() and (model.tensors["w0"].read() == 1).all()
    save(model, path)
    assert [each.tensors["w0"].read().max() for each in (again, load(path))] == [3, 1]
    model = other = again = array = None
    gc.collect()
    assert not list(path.parent.glob(".*"))


@pytest.mark.parametrize("name", ["w.safetensors", "w.ckpt"])
def test_the_old_values_are_not_kept_in_memory(checkpoint, name):
    model = load(path := checkpoint({f"w{n}": np.ones(1_000_000, np.float32) for n in range(8)}, name))
    tracemalloc.start()
    try:
        with Staging() as staging:
            staging.file(path).write_bytes(b"new")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4e6 and path.read_bytes() == b"new" and model.tensors["w7"].read().all()


DYING = """
import itertools, os, shutil, sys
from contextlib import suppress
from pathlib import Path
from netloupe.io import load, save
from netloupe.io.binary import files

files.SMALLEST_MAPPED, steps, path, copies = 1, itertools.count(10), Path(sys.argv[1]), Path(sys.argv[2])

def copy_folder(event, _):
    if event in ("os.rename", "os.remove"):
        (copy := copies / str(next(steps))).mkdir()
        for file in path.parent.iterdir():
            with suppress(PermissionError):  # It would go with the process.
                shutil.copyfile(file, copy / file.name)

def save_with(value, hook):
    model = load(path)
    for name in model.tensors:
        model.edit(name, value)
    sys.addaudithook(hook)
    save(model, path)

save_with(2, copy_folder)
copies = copies.with_name("later")
copies.mkdir()
names = list(path.parent.glob("[!.]*"))
save_with(3, lambda event, _: event == "os.rename" and not all(map(Path.exists, names)) and os._exit(9))
"""


@windows
@pytest.mark.parametrize("path", ["w.safetensors", "model.onnx"], indirect=True)
def test_a_save_that_dies_at_any_step_leaves_the_old_or_the_new(path, tmp_path_factory):
    """The folder is copied as a death before each step would leave it. Then the save dies with the file moved aside."""

    def value_in(file):
        [value] = {float(cell) for each in load(file).tensors.values() for cell in np.unique(each.read())}
        save(load(file), file)
        gc.collect()
        assert not list(file.parent.glob(".*"))
        return value

    (copies := tmp_path_factory.mktemp("killed") / "copies").mkdir()
    assert subprocess.run([sys.executable, "-c", DYING, path, copies]).returncode == 9
    assert list(path.parent.glob(".*.old")) and value_in(path) == 2
    found = [value_in(copy / path.name) for copy in sorted(copies.iterdir())]
    assert found == sorted(found) and set(found) == {1, 2}


@windows
@pytest.mark.parametrize("path", ["w.safetensors", "linked.ckpt", "model.onnx"], indirect=True)
def test_a_file_that_another_program_holds_is_left_alone(path):
    (model := load(path)).edit("w0", 2)
    model.edit("w1", 2)
    with path.open("rb"), pytest.raises(FormatError, match="another program has the file open"):
        save(model, path)
    assert load(path).tensors["w0"].read().max() == 1 and not list(path.parent.glob(".*"))
    save(model, path)
    assert load(path).tensors["w0"].read().min() == 2


@windows
@pytest.mark.parametrize("name", ["NUL", "aux.npz", "Com1.a.npz", "conv:0.npz", "a?.npz", "w.npz.", "w.npz "])
def test_a_name_that_windows_reads_otherwise_is_refused(tmp_path, name):
    with pytest.raises(OSError, match="Windows does not allow"), Staging() as staging:
        staging.file(Path(f"{tmp_path}/{name}"))
    assert not list(tmp_path.iterdir())


def test_an_input_can_be_written_anew_while_it_is_in_use(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones(9, np.float32))
    sample = load_input(path, "x")
    np.save(path, np.zeros(9, np.float32))
    assert sample.array.all()


def test_a_folder_has_one_lock(tmp_path):
    with locked_folder(tmp_path), pytest.raises(OSError, match="locked its folder"), locked_folder(tmp_path):
        pass
    with locked_folder(tmp_path):
        pass
    assert not list(tmp_path.iterdir())
