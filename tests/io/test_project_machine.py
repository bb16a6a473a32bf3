"""Any course of edits, snapshots and saves agrees with plain dictionaries of arrays."""

import sqlite3
import struct
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from netloupe.engine import ArrayTensor, Model
from netloupe.io import load, save

NAMES = st.sampled_from("abcd")
CCV_TYPES = {0x4000: "<f4", 0x20000: "<f2"}


def plain(tensors):
    arrays = {name: each if isinstance(each, np.ndarray) else each.read() for name, each in tensors.items()}
    return {name: (each.dtype, each.shape, each.tobytes()) for name, each in arrays.items()}


def as_ccv_reads(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchall() == [(0,)]
        assert connection.execute("PRAGMA journal_mode").fetchall() == [("delete",)]
        rows = connection.execute("SELECT name, type, format, datatype, dim, data FROM tensors").fetchall()
    assert {(type, format) for _, type, format, *_ in rows} == {(1, 1)}
    return {
        name: np.frombuffer(data, CCV_TYPES[datatype]).reshape([size for size in struct.unpack("<12i", dim) if size])
        for name, _, _, datatype, dim, data in rows
    }


class Project(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # Windows keeps an open file.
        arrays = {"a": np.zeros((4, 9), np.float32), "b": np.zeros((4, 9), np.int8), "e": np.ones(3, np.float32)}
        self.model = Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()})
        self.history, self.place, self.snapshots, self.earlier = [arrays], 0, {}, []
        self.save("one", False)

    def teardown(self):
        self.folder.cleanup()

    @property
    def arrays(self):
        return self.history[self.place]

    def record(self, changes):
        arrays = {name: array for name, array in (self.arrays | changes).items() if array is not None}
        self.history[self.place + 1 :] = [arrays]
        self.place += 1

    @rule(name=NAMES, index=st.sampled_from([(0, 0), (3, 8), 1, ...]), value=st.integers(0, 3))
    def edit(self, name, index, value):
        if name in self.arrays:
            self.model.edit(name, value, index)
            (array := self.arrays[name].copy())[index] = value
            self.record({name: array})

    @rule(name=NAMES, dtype=st.sampled_from(["f4", "f2", "i1"]))
    def add_or_retype(self, name, dtype):
        self.model.commit("Put", {name: ArrayTensor.of(array := np.ones((4, 9), dtype))})
        self.record({name: array})

    @rule(old=NAMES, new=NAMES)
    def rename_or_delete(self, old, new):
        if old in self.arrays:
            self.model.commit("Move", {new: self.model.tensors[old]} | {old: None})
            self.record({new: self.arrays[old]} | {old: None})

    @rule(back=st.booleans())
    def undo_or_redo(self, back):
        self.model.undo() if back else self.model.redo()
        self.place = min(max(self.place + (-1 if back else 1), 0), len(self.history) - 1)

    @rule(name=st.sampled_from("xy"))
    def snapshot(self, name):
        self.model.take_snapshot(name, overwrite=True)
        self.snapshots[name] = self.arrays

    @rule(name=st.sampled_from(["one", "one", "two"]), reopen=st.booleans())
    def save(self, name, reopen):
        save(self.model, path := Path(self.folder.name, f"{name}.sqlite"), overwrite=True)
        assert plain(as_ccv_reads(path)) == plain({k: a for k, a in self.arrays.items() if a.dtype.kind == "f"})
        opened = load(path)
        self.earlier = [*self.earlier[-2:], (opened, self.arrays, dict(self.snapshots))]
        if reopen:
            self.model, self.history, self.place = load(path), [self.arrays], 0

    @invariant()
    def agrees(self):
        for model, arrays, snapshots in [*self.earlier, (self.model, self.arrays, self.snapshots)]:
            assert plain(model.tensors) == plain(arrays)
            assert {k: plain(s.tensors) for k, s in model.snapshots.items()} == {
                k: plain(s) for k, s in snapshots.items()
            }


@pytest.mark.parametrize("smallest_shared", [0, 1 << 30], ids=["lazy", "read whole"])
def test_a_project_agrees_with_a_dictionary(monkeypatch, smallest_shared):
    monkeypatch.setattr("netloupe.io.project.database.SMALLEST_SHARED", smallest_shared)
    options = settings(
        max_examples=12 if smallest_shared else 30, stateful_step_count=30, deadline=None, derandomize=True
    )
    run_state_machine_as_test(Project, settings=options)
