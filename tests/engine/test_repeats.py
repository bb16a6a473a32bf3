"""Identical blocks, and the layers of weights."""

import json
from contextlib import suppress

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from repeated_blocks import write_blocks

from netloupe.cli import main
from netloupe.engine import EditError
from netloupe.engine.editing import AddOutput, InsertNode, ReplaceOperator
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


@settings(max_examples=25, deadline=None, derandomize=True)
@given(data=st.data())
def test_the_repeats_that_are_kept_through_edits_are_those_found_anew(tmp_path_factory, data):
    model = load(write_blocks(tmp_path_factory.mktemp("blocks") / "m.onnx", 4, between=True))
    # Each block reads a weight through a helper. An edit of that leaves the block's own nodes alone.
    for number in range(4):
        InsertNode(f"h.{number}.mlp.up.bias", "Identity").apply(model)
    outline = outline_of(model.graph)
    repeats = repeats_of(outline, model.graph, model.tensors)
    assert len(repeats.places) >= 4
    for _ in range(4):
        graph = model.graph
        helper = data.draw(st.sampled_from([node for node in graph.nodes if node.op == "Identity"]))
        tanh = data.draw(st.sampled_from([node for node in graph.nodes if node.name.endswith("Tanh")]))
        edits = [AddOutput(helper.outputs[0]), ReplaceOperator(tanh.name, "Relu"), InsertNode(tanh.outputs[0], "Neg")]
        if len(graph.edits) > 4 and data.draw(st.booleans()):
            model.undo()
        else:
            with suppress(EditError):  # It is an output already.
                data.draw(st.sampled_from(edits)).apply(model)
        outline = outline.after_edit(model.graph)
        repeats, anew = (repeats_of(outline, model.graph, model.tensors, before) for before in (repeats, None))
        assert (repeats.places, repeats.runs, repeats.between) == (anew.places, anew.runs, anew.between)
