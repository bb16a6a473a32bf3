"""Made-up inputs suit the graph. The names here say nothing, so that only the structure can tell."""

import numpy as np
import pytest
from building import model_of, node, normal

from netloupe.engine import InputError, Session, ValueType
from netloupe.io.inputs.choices import choices_of, feeds_of
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.remembering import recalled, remember


def kind(dtype, *shape):
    return ValueType(np.dtype(dtype), shape)


def made_up(model, **choices):
    """They must also run."""
    arrays = {name: each.array for name, each in feeds_of(model.graph, choices).samples(model).items()}
    assert np.isfinite(Session(model).run(arrays)["y"]).all()
    return arrays


@pytest.mark.parametrize("dtype", ["i8", "i4", "f4"])
def test_ids_span_a_quantised_table_through_a_cast_a_reshape_and_an_offset(dtype):
    nodes = [
        node("Cast", "x", "whole", to=7),
        node("Reshape", "whole flat", "row"),
        node("Add", "row two", "ids"),
        node("DequantizeLinear", "bytes scale", "table"),
        node("Gather", "table ids", "y"),
    ]
    weights = {"flat": [-1], "two": 2, "bytes": np.ones((50, 4), "u1"), "scale": np.float32(1)}
    assert set(made_up(model_of(nodes, types={"x": kind(dtype, 4, 500)}, **weights))["x"].flat) == set(range(48))


MASKS = {
    "lowered": ([node("Cast", "m", "f", to=1), node("Sub", "one f", "g"), node("Mul", "g low", "h")], "i8", 1),
    "padding": ([node("Where", "m low x", "h")], "?", 0),
    "kept": ([node("Where", "m x low", "h")], "?", 1),
    "filled": ([node("Equal", "m zero", "e"), node("Where", "e low x", "h")], "i8", 1),
    "pooled": ([node("Cast", "m", "f", to=1), node("Mul", "x f", "h")], "i8", 1),
}


@pytest.mark.parametrize("way", MASKS)
def test_a_mask_hides_nothing(way):
    nodes, dtype, showing = MASKS[way]
    types = {"x": kind("f4", 1, "n"), "m": kind(dtype, 1, "n")}
    model = model_of(
        [*nodes, node("Add", "x h", "y")], "x m", types=types, one=np.float32(1), low=np.float32(-1e9), zero=0
    )
    assert made_up(model)["m"].tolist() == [[showing] * 32]


def voice():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "size"),
        node("Range", "zero size one", "places"),
        node("Less", "places n", "valid"),
        node("Cast", "valid", "weights", to=1),
        node("Mul", "x weights", "kept"),
        node("Gather", "s one", "speed"),
        node("Mul", "kept speed", "y"),
    ]
    types = {"x": kind("f4", "b", "t"), "n": kind("i8", "b"), "s": kind("f4", 3)}
    return model_of(nodes, "x n s", types=types, zero=0, one=1)


def test_lengths_span_their_sequence_and_scales_are_one():
    arrays = made_up(voice(), dim={"t": "9"})
    assert (arrays["n"].tolist(), arrays["s"].tolist()) == ([9], [1, 1, 1])


@pytest.mark.parametrize("flag", ["generate", "input"])
def test_typed_values_settle_a_size_and_are_remembered(flag):
    model, choices = voice(), {flag: {"s": "0.5, 1, -2e0", "x": "1,2,3,4"}}
    arrays = made_up(model, **choices)
    assert [each.tolist() for each in arrays.values()] == [[[1, 2, 3, 4]], [4], [0.5, 1, -2]]
    remember(model, feeds_of(model.graph, choices))
    assert choices_of(model.graph, recalled(model.graph, model.settings)[0])["generate"]["s"] == "0.5,1,-2.0"


@pytest.mark.parametrize(("name", "text", "message"), [("s", "1,2", "takes 3 values"), ("n", "1.5", "does not fit")])
def test_typed_values_that_do_not_fit_are_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        made_up(voice(), generate={name: text})


def test_channels_come_from_the_first_convolution_wherever_they_lie():
    nodes = [node("Transpose", "x", "t", perm=(0, 3, 1, 2)), node("Conv", "t w", "y", group=2)]
    model = model_of(nodes, types={"x": kind("f4", None, None, None, None)}, w=normal(4, 3, 3, 3))
    assert made_up(model)["x"].shape == (1, 32, 32, 6)
    assert made_up(model_of([node("Conv", "x w", "y")], w=normal(4, 5, 40)))["x"].shape == (1, 5, 64)


def test_sizes_grow_until_a_skip_connection_fits():
    nodes = [
        node("MaxPool", "x", "low", kernel_shape=(3,), strides=(3,)),
        node("ConvTranspose", "low w", "up", strides=(3,)),
        node("Concat", "x up", "y", axis=1),
    ]
    assert made_up(model_of(nodes, types={"x": kind("f4", 1, 1, "n")}, w=normal(1, 1, 3)))["x"].shape == (1, 1, 96)


@pytest.mark.parametrize("side", [28, 75])
def test_sizes_reach_what_a_classifier_was_made_for(side):
    nodes = [node("Conv", "x w", "c"), node("Flatten", "c", "f"), node("Gemm", "f v", "y", transB=1)]
    weights = {"w": normal(1, 3, 3, 3), "v": normal(2, (side - 2) ** 2)}
    model = model_of(nodes, types={"x": kind("f4", "n", "c", "h", "w")}, **weights)
    assert made_up(model)["x"].shape == (1, 3, side, side)


def test_a_sequence_stays_within_its_position_table():
    nodes = [*voice().graph.nodes[:3], node("Gather", "table places", "p"), node("Add", "x p", "y")]
    model = model_of(nodes, types={"x": kind("f4", 1, "t", 4)}, zero=0, one=1, table=normal(20, 4))
    assert made_up(model)["x"].shape == (1, 16, 4)


def test_a_sequence_stays_within_a_buffer_that_is_sliced_and_expanded():
    nodes = [
        node("Shape", "x", "shape"),
        node("Slice", "buffer start shape", "part"),
        node("Expand", "part shape", "y"),
    ]
    model = model_of(nodes, types={"x": kind("f4", "b", "t")}, start=[0, 0], buffer=normal(1, 20))
    assert made_up(model)["x"].shape == (1, 16)


def test_a_cache_starts_empty_so_that_the_mask_fits():
    nodes = [node("Concat", "past x", "present", axis=1), node("Mul", "present m", "y")]
    types = {"x": kind("f4", 1, "new"), "past": kind("f4", 1, "old"), "m": kind("f4", 1, "all")}
    assert made_up(model_of(nodes, "x past m", "y present", types))["past"].shape == (1, 0)


def test_only_sizes_that_were_guessed_are_blamed():
    model = model_of([node("Relu", "x", "y")], types={"x": kind("f4", "n", "h", "w")})
    feeds = Feeds(sizes={"h": 5})
    assert feeds.guessed_sizes(model.graph, feeds.samples(model), "y_node") == {"w": 32}
