"""Groups, helpers and finding, on graphs made by hand and at random."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from netloupe.engine import Graph, Node, ValueType
from netloupe.engine.model.graph import Primitive
from netloupe.engine.model.layers import layers_of
from netloupe.engine.model.outline import READABLE, outline_of
from netloupe.engine.model.search import find_nodes, related
from netloupe.io import load


def node(name, *inputs, op="Relu", **attributes):
    lowering = (Primitive(op, inputs, (name,)),)
    return Node(name, op, inputs, (name,), attributes, lowering, scope=tuple(name.split(".")[:-1]))


def graph(*nodes):
    return Graph(nodes, ("x",), {"y": nodes[-1].name}, ("w",))


def groups(*nodes):
    return [(group.title, [each.name for each in group.nodes]) for group in outline_of(graph(*nodes)).groups]


def test_a_scope_that_is_interrupted_becomes_two_groups():
    nodes = node("a.1", "x"), node("a.2", "a.1"), node("b.1", "a.2"), node("a.3", "b.1"), node("a.4", "a.3")
    assert groups(*nodes) == [("a", ["a.1", "a.2"]), ("a", ["a.3", "a.4"])]


def test_nodes_without_a_scope_join_the_module_around_them():
    nodes = node("a.1", "x"), node("split", "a.1"), node("cast", "split", "x"), node("a.2", "cast"), node("c", "a.2")
    assert groups(*nodes, node("b.1", "c")) == [("a", ["a.1", "split", "cast", "a.2"])]


def test_a_long_stretch_between_modules_is_folded_too():
    names = [*(f"a.n{n}" for n in range(20)), *(f"n{n}" for n in range(15)), *(f"b.n{n}" for n in range(20))]
    found = groups(*map(node, names, ["x", *names]))
    assert [(title, len(members)) for title, members in found] == [("a", 20), ("after a", 15), ("b", 20)]


def test_a_weight_finds_its_layer_past_the_node_that_dequantises_it():
    nodes = node("real", "w", op="DequantizeLinear"), node("enc.fc.MatMul", "x", "real", op="MatMul")
    assert layers_of(graph(*nodes)) == {"w": ("enc", "fc")}


def test_branches_that_the_file_interleaves_are_gathered():
    nodes = node("a.1", "x"), node("b.1", "x"), node("a.2", "a.1"), node("b.2", "b.1"), node("sum", "a.2", "b.2")
    assert groups(*nodes) == [("a", ["a.1", "a.2"]), ("b", ["b.1", "b.2"])]


@pytest.mark.parametrize("seed", range(30))
def test_every_group_is_a_stretch_of_a_running_order(seed):
    generator, nodes = np.random.default_rng(seed), []
    for number in range(60):
        scope = generator.choice(["a", "b"], generator.integers(0, 4)).tolist()
        inputs = generator.choice(["x", "w", *(each.name for each in nodes)], generator.integers(1, 3)).tolist()
        nodes.append(node(".".join([*scope, str(number)]), *inputs, op=str(generator.choice(["Add", "Add", "Shape"]))))
    outline = outline_of(graph(*nodes))
    place = {each.name: number for number, each in enumerate(outline.nodes)}
    assert len(place) == len(nodes) and outline.groups
    assert all(place.get(name, -1) < place[each.name] for each in nodes for name in each.reads)
    for group in outline.groups:
        assert group.nodes == outline.nodes[place[group.nodes[0].name] : place[group.nodes[-1].name] + 1]


def test_shape_arithmetic_ends_where_data_begins():
    outline = outline_of(
        graph(
            node("turned", "w", op="Transpose"),
            node("shape", "x", op="Shape"),
            node("sizes", "shape", "turned", op="Concat"),
            node("mask", "sizes", op="ConstantOfShape"),
            node("view", "x", "sizes", op="Reshape"),
            node("sum", "view", "mask", op="Add"),
        )
    )
    assert set(outline.hosts) == {"turned", "shape", "sizes"} and outline.constants == {"turned"}


def test_densenet_is_grouped_by_the_names_of_its_weights():
    outline = outline_of(load(Path(onnx.__file__).parent / "backend/test/data/light/light_densenet121.onnx").graph)
    blocks = {group.title: [each.title for each in group.groups] for group in outline.groups if not group.parent}
    layers = [sum(title[-1].isdigit() for title in blocks[f"conv{number}"]) for number in (2, 3, 4, 5)]
    assert layers == [6, 12, 24, 16]
    assert (
        sum(group.parent not in (folded := outline.readable()) and group in folded for group in outline.groups)
        < READABLE
    )


def test_the_pieces_of_a_decomposed_mnn_operator_share_its_scope():
    nodes = load(Path(__file__).parents[1] / "data/mnn/x3d_fp16/model.mnn").graph.nodes
    assert all(each.scope for each in nodes if each.op == "Im2Col")
    assert not any("___tr4" in part for each in nodes for part in each.scope)


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("CONV", ["enc.first", "enc.conv"]),
        ("op:conv", ["enc.first"]),
        ("name:conv enc", ["enc.conv"]),
        ("strides = [2, 2]", ["enc.first"]),
        ("attr:alpha=0.1", ["enc.conv"]),
        ("64×32", ["enc.first", "enc.conv"]),
        ("shape:164,32", ["enc.conv", "last"]),
        ("shape:64x3", []),
        (" ", []),
    ],
)
def test_finding(query, names):
    nodes = node("enc.first", "x", op="Conv", strides=(2, 2)), node("enc.conv", "enc.first", alpha=0.1)
    types = {"enc.first": ValueType(None, (1, 64, 32)), "enc.conv": ValueType(None, (164, 32))}
    assert [each.name for each in find_nodes((*nodes, node("last", "enc.conv")), types, query)] == names


def test_what_a_node_depends_on_and_feeds():
    whole = graph(node("a", "x"), b := node("b", "a"), node("c", "a"), node("d", "b", "c"))
    assert (related(whole, [b], downstream=False), related(whole, [b], downstream=True)) == ({"a", "b"}, {"b", "d"})
