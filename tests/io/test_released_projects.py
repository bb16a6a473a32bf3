"""A project of each format version, which every release must open whole. Never write these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from netloupe.engine import Key, Restore, Session
from netloupe.engine.debugging.breakpoints import Breakpoint
from netloupe.engine.pipeline.description import Pipeline
from netloupe.io import load, save


def values(tensors):
    return {name: (tensor.dtype.name, tensor.read().tolist()) for name, tensor in tensors.items()}


@pytest.mark.parametrize("saved_again", [False, True])
def test_version_1(tmp_path, saved_again):
    path = shutil.copy(Path(__file__).parents[1] / "data/projects/version1.sqlite", tmp_path)
    if saved_again:
        save(load(path), path)
    model = load(path)
    assert model.notes == ()
    assert [(node.name, node.op) for node in model.graph.nodes] == [("add", "Add"), ("mul", "Mul")]
    assert values(model.tensors) == {"w": ("float32", [0, 1, 2, 9, 4, 5, 6, 7]), "scale": ("float32", 2)}
    assert (model.training.minimizer, model.training.steps) == ({"name": "adam", "rate": 0.5}, 7)
    assert values(model.training.auxiliary["w"]) == {"m": ("float32", [0.25] * 8)}
    assert model.settings["inputs"] == {"generate": {"x": "ones"}}
    assert list(map(Breakpoint.from_json, model.settings["breakpoints"])) == [Breakpoint(node="mul")]
    run, snapshot = model.runs["baseline"], model.snapshots["before"]
    assert run.created.isoformat() == snapshot.created.isoformat() == "2026-01-02T03:04:05+00:00"
    assert (values(run.arrays), run.losses) == ({Key("y"): ("float32", [4] * 8)}, (1.5, 0.5))
    assert [(step.name, step.record.seconds, step.record.summary.mean) for step in run.steps] == [("mul", 0.125, 4)]
    assert values(snapshot.tensors) == {
        "w": ("float32", [0, 1, 2, 3, 4, 5, 6, 7]),
        "scale": ("float32", 2),
        "gone": ("int8", [1, -1]),
    }


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_pipeline_and_scores(tmp_path, saved_again):
    path = shutil.copy(Path(__file__).parents[1] / "data/projects/scores.sqlite", tmp_path)
    if saved_again:
        save(load(path), path)
    pipeline, evaluation = Pipeline.of(model := load(path)), model.evaluations["first"]
    assert [type(step).__name__ for step in pipeline.steps] == [
        "Orient",
        "Transpose",
        "Crop",
        "Resample",
        "Clip",
        "ZScore",
    ]
    assert (pipeline.patch, pipeline.mirror, pipeline.names) == ((8, 8, 8), (0,), {0: "air", 1: "bone", 4: "fat"})
    assert evaluation.cases == {"a": [("bone", 1, 0.75, 2.5, 3, 4), ("fat", 4, None, None, 0, 0)]}


@pytest.mark.parametrize("saved_again", [False, True])
def test_version_2(tmp_path, saved_again):
    path = shutil.copy(Path(__file__).parents[1] / "data/projects/version2.sqlite", tmp_path)
    if saved_again:
        save(load(path), path)
    model, ones = load(path), np.ones(8, np.float32)
    assert list(map(str, model.graph.edits)) == ["Rename x to signal", "Remove mul"] and model.notes == ()
    assert Session(model).run({"signal": ones})["y"].tolist() == [1, 2, 3, 10, 5, 6, 7, 8]
    Restore(model.snapshot("renamed")).apply(model)
    assert Session(model).run({"signal": ones})["y"].tolist() == [2, 4, 6, 20, 10, 12, 14, 16]
    assert model.snapshot("before").graph_edits == () and list(model.runs) == ["baseline"]
