"""Identical blocks, and the layers of weights."""

import json

import pytest
from click.testing import CliRunner
from repeated_blocks import write_blocks

from netloupe.cli import main
from netloupe.engine.model.outline import outline_of
from netloupe.engine.model.repeats import repeats_of
from netloupe.io import load


def repeats_in(path):
    model = load(path)
    return repeats_of(outline_of(model.graph), model.graph, model.tensors)


def test_a_block_with_other_shapes_parts_a_run_but_not_the_marks(tmp_path):
    repeats = repeats_in(write_blocks(tmp_path / "m.onnx", wide=[2]))
    assert [[block.path[-1] for block in run] for run in repeats.runs] == [list("01"), list("34567")]
    assert {block.name: place for block, place in repeats.places.items()}["h.3"] == (3, 7)


@pytest.mark.parametrize("between", [False, True])
def test_an_open_block_parts_its_stack(tmp_path, between):
    repeats = repeats_in(write_blocks(tmp_path / "m.onnx", between=between))
    [run] = repeats.runs
    stacks = repeats.stacks({*run} - {run[1], run[5]})
    assert [(each.name, len(each.nodes)) for each in stacks] == [("h.2–4", 21 + 2 * between), ("h.6–7", 14 + between)]


def test_info_lists_renamed_weights_with_their_layers(tmp_path):
    path = str(write_blocks(tmp_path / "m.onnx", 2))
    tensors = json.loads(CliRunner().invoke(main, ["info", path, "--json"]).stdout)["tensors"]
    assert {each["name"]: each.get("layer") for each in tensors[3:]} == {
        "h.1.mlp.up.bias": None,
        "onnx::MatMul_2": "h.1.mlp.up",
        "onnx::MatMul_3": "h.1.mlp.down",
    }
    last = CliRunner().invoke(main, ["info", path]).stdout.splitlines()[-1]
    assert last.split() == ["onnx::MatMul_3", "4×4", "float32", "h.1.mlp.down"]
