"""A sharded checkpoint goes back into its shards."""

import itertools
import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from netloupe.io import FileChanged, FormatError, load, save
from netloupe.io.editing import edit

INDEX = "model.safetensors.index.json"
PLACES = {name: f"model-0000{number}-of-00003.safetensors" for number, name in enumerate("abc", 1)}


@pytest.fixture
def index(tmp_path):
    for name, place in PLACES.items():
        save_file({name: np.ones(4, np.float32)}, tmp_path / place, {"format": "pt", "part": name})
    metadata = {"total_size": 48, "quantised": [f"model.layers.{number}.weight" for number in range(300)]}
    (tmp_path / INDEX).write_text(json.dumps({"metadata": metadata, "weight_map": PLACES}))
    return tmp_path / INDEX


def sums(index):
    """As transformers reads it."""
    places = json.loads(index.read_text())["weight_map"]
    return {name: load_file(index.parent / place)[name].sum() for name, place in places.items()}


def rewritten_by(work, folder):
    before = {path.name: path.stat().st_ino for path in folder.iterdir()}
    work()
    return {path.name for path in folder.iterdir() if before.get(path.name) != path.stat().st_ino}


def test_only_the_shards_that_changed_are_written(index):
    model = load(index)
    for name in "ab":
        model.edit(name, 2)
        assert rewritten_by(lambda: save(model, index), index.parent) == {PLACES[name]}
    assert sums(index) == {"a": 8, "b": 8, "c": 4}
    assert safe_open(index.parent / PLACES["a"], "np").metadata() == {"format": "pt", "part": "a"}
    model.undo()
    save(model, index)
    assert sums(index) == {"a": 8, "b": 4, "c": 4}


def test_the_index_follows_a_rename_and_a_cast(index):
    model = load(index)
    edit(model, 'a = rename("z")')
    edit(model, 'b = cast("float16")')
    assert rewritten_by(lambda: save(model, index), index.parent) == {INDEX, PLACES["a"], PLACES["b"]}
    written = json.loads(index.read_text())
    assert (written["weight_map"]["z"], written["metadata"]["total_size"]) == (PLACES["a"], 40)
    assert sums(index) == {"z": 4, "b": 4, "c": 4} and len(written["metadata"]["quantised"]) == 300


@pytest.mark.parametrize("name", [f"copy/{INDEX}", "edited.safetensors.index.json"])
def test_a_copy_has_shards_of_its_own(index, name):
    (model := load(index)).edit("a", 2)
    (copy := index.parent / name).parent.mkdir(exist_ok=True)
    save(model, copy)
    assert (sums(copy)["a"], sums(index)["a"]) == (8, 4)


def test_one_file_keeps_the_metadata_that_the_shards_share(index):
    save(load(index), single := index.with_name("one.safetensors"))
    assert safe_open(single, "np").metadata() == {"format": "pt"}


def test_a_shard_that_another_program_has_replaced_is_noticed(index):
    (model := load(index)).edit("a", 2)
    save_file({"c": np.zeros(4, np.float32)}, index.parent / PLACES["c"])
    with pytest.raises(FileChanged, match=PLACES["c"]):
        save(model, index)
    save(model, index, overwrite=True)
    assert sums(index) == {"a": 8, "b": 4, "c": 4}


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_rename_leaves_all_shards_old_or_all_new(index):
    seen = set()
    for stage in range(1, 7):
        old = load(index).tensors["a"].read()[0]
        if not (child := os.fork()):
            model, calls, real = load(index), itertools.count(1), os.replace
            os.replace = lambda *paths: os._exit(0) if next(calls) == stage else real(*paths)  # noqa: B023
            for name in "abc":
                model.edit(name, stage + 1)
            save(model, index)
            os._exit(0)
        os.waitpid(child, 0)
        [value] = {tensor.read()[0] for tensor in load(index).tensors.values()}
        assert value in (old, stage + 1)
        seen.add(value == old)
    assert seen == {True, False}


def test_a_model_that_has_no_shards_is_not_saved_as_an_index(index):
    with pytest.raises(FormatError, match="convert ORIGINAL"):
        save(load(index.parent / PLACES["a"]), index.with_name("new.safetensors.index.json"))
