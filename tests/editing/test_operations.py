import tracemalloc
from dataclasses import dataclass
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import ArrayTensor, Control, Edit, EditError, Model, Restore, Tensor
from netloupe.engine.editing import Noise, Rename, Scale, parse_edit
from netloupe.engine.editing.preview import ChangeCounts, Preview
from netloupe.engine.model.boxes import sides
from netloupe.io import load, save
from netloupe.io.editing import OPERATIONS, edit

W = np.random.default_rng(0).normal(size=(8, 4, 3)).astype(np.float32)


def model_of(arrays):
    return Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()})


@pytest.fixture
def model():
    holes = np.array([1, np.nan, np.inf], np.float16)
    return model_of({"a.weight": W, "b.weight": W.astype(np.float16), "holes": holes, "steps": np.array(3)})


def quantised(x, top):
    step = float(np.abs(x).max()) / top
    return np.round(x.astype(float) / step) * step


def without_weakest(x, count):
    weakest = sorted(range(x.shape[1]), key=lambda channel: np.linalg.norm(x[:, channel]))[:count]
    return x * ~np.isin(np.arange(x.shape[1]), weakest)[:, None]


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("zero()", W * 0),
        ("0,5", W * 0 + 0.5),
        ("scale(-2)", W * -2),
        ("clamp(-inf, 0.5)", np.minimum(W, 0.5)),
        ("prune(0.25)", np.where(np.abs(W) > np.sort(np.abs(W), None)[23], W, 0)),
        ("prune_channels(0.5, axis=1)", without_weakest(W, 2)),
        ("quantise(8)", quantised(W, 127)),
        ('quantise(4, per="channel")', np.stack([quantised(each, 7) for each in W])),
        ('round_to("float16")', W.astype(np.float16)),
    ],
)
def test_an_operation_agrees_with_numpy_and_its_text_parses_back(model, text, want):
    edit(model, f"a.weight = {text}")
    np.testing.assert_allclose(model.tensors["a.weight"].read(), want, rtol=1e-6)
    assert parse_edit(model, str(model.revision.edit), OPERATIONS) == model.revision.edit


def test_quantising_with_a_zero_point_uses_every_level_and_keeps_zero():
    edit(model := model_of({"w": np.arange(-100, 901, dtype=np.float32)}), "w = quantise(4, symmetric=False)")
    levels = np.unique(model.tensors["w"].read())
    assert len(levels) == 16 and 0 in levels


@pytest.mark.parametrize(
    ("text", "std"),
    [
        ("noise(0.3)", 0.3),
        ('reinitialise("he_normal")', (2 / 180) ** 0.5),
        ('reinitialise("he_uniform", axis=1)', (2 / 900) ** 0.5),
        ('reinitialise("xavier_uniform")', (2 / 1080) ** 0.5),
    ],
)
def test_random_values_have_their_spread_and_follow_the_seed(text, std):
    first, second = (model_of(dict.fromkeys("vw", np.zeros((100, 20, 3, 3), np.float32))) for _ in range(2))
    edit(first, f"* = {text}")
    edit(second, f"w = {text}")
    v, w = (each.read() for each in first.tensors.values())
    assert w.std() == pytest.approx(std, rel=0.03) and (v != w).any()
    np.testing.assert_array_equal(w, second.tensors["w"].read())


def test_a_pattern_is_one_entry_and_marks_only_what_changed(model):
    edit(model, "* = replace_nan(7)")
    assert model.edited == ["holes"] and model.tensors["holes"].read().tolist() == [1, 7, 7]
    edit(model, "* = replace_nan(7)")
    edit(model, "*.weight[0]*=2")
    assert len(model.history) == 3
    np.testing.assert_array_equal(model.tensors["a.weight"].read(), np.concatenate([W[:1] * 2, W[1:]]))
    edit(model, "*.weight = revert()")
    assert model.edited == ["holes"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("*.weight = scale(1e6)", "'b.weight'.*does not fit float16"),
        ("* = prune(2)", "share must be from 0 to 1"),
        ("* = prune(0.5) * 2", r"written prune\(share=0.3\)"),
        ("* = noise(seed=-1)", "seed must be at least 0"),
        ("holes = quantise(8)", "NaN or Inf"),
        ("holes = 1,234", "ambiguous"),
        ("holes = reinitialise()", "no fan-in"),
        ("steps = noise()", "works on floats"),
        ("a.weight = prune_channels(axis=3)", "no axis 3"),
        ('a.weight = cast("int8")', "does not fit int8"),
        ('a.weight[0] = cast("float16")', "whole tensors"),
        ('a.weight = rename("holes")', "already is"),
        ('*.weight = rename("c")', "two tensors would be called 'c'"),
        ("new = create([1.5])", "whole numbers"),
        ("c*.bias = 0", "No tensor matches"),
    ],
)
def test_a_refusal_changes_nothing(model, statement, message):
    with pytest.raises(EditError, match=message):
        edit(model, statement)
    assert len(model.history) == 1


@pytest.mark.parametrize("suffix", [".ckpt", ".safetensors", ".npz"])
def test_a_checkpoint_is_restructured_in_order_and_saved_over_itself(model, tmp_path, suffix):
    save(model, path := tmp_path / f"w{suffix}")
    names = list((model := load(path)).tensors)
    model.take_snapshot("start")
    for each in ('*.weight = rename("kernel", part="weight")', "holes = delete()", "new = create([2], value=3)"):
        edit(model, each)
    edit(model, 'a.kernel = cast("float64")')
    assert list(model.tensors) == [*(each.replace("weight", "kernel") for each in names if each != "holes"), "new"]
    Restore(model.snapshot("start")).apply(model)
    assert list(model.tensors) == names and not model.edited
    model.undo()
    save(model, path, warn=lambda _: None)
    saved = load(path).tensors
    assert saved.keys() == model.tensors.keys()
    for name, tensor in model.tensors.items():
        np.testing.assert_array_equal(saved[name].read(), tensor.read(), strict=True)


def test_values_come_from_a_file_or_another_checkpoint(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("row.npy", np.ones((4, 3)))
    np.savetxt("turned.csv", np.ones((3, 4)), delimiter=",")
    np.savez("other.npz", **{"a.weight": W * 3})
    edit(model, 'a.weight = blend("other.npz", share=0.5)')
    edit(model, 'a.weight[7] = load("row.npy")')
    np.testing.assert_allclose(model.tensors["a.weight"].read(), [*W[:7] * 2, np.ones((4, 3))], rtol=1e-6)
    with pytest.raises(EditError, match=r"turned\.csv is 3×4, but the selection is 4×3"):
        edit(model, 'a.weight[7] = load("turned.csv")')
    with pytest.raises(EditError, match=r"other\.npz has no tensor 'b\.weight'"):
        edit(model, '*.weight = blend("other.npz")')


@dataclass(frozen=True, eq=False)
class Vast(Tensor):
    reads_parts = True

    def _decode(self):
        pytest.fail("It was read whole")

    def _part(self, box):
        return np.ones(sides(box), self.dtype)


def test_a_cell_of_a_vast_tensor_is_edited_without_reading_the_rest():
    edit(model := Model(None, {"w": Vast((1 << 14, 1 << 14), np.dtype("f4"))}), "w[5, 6] = x * 3")
    assert model.tensors["w"].read(np.s_[5, 5:8]).tolist() == [1, 3, 1]


@pytest.mark.parametrize("statement", ["w = replace_nan()", "w[isnan(x)] = 0", "w[1::2, 3:] = nan_to_num(x)"])
def test_an_edit_that_changes_few_cells_keeps_only_those(statement):
    (array := np.ones((1000, 1000), np.float32))[7, 9] = np.nan
    model = model_of({"w": array})
    tracemalloc.start()
    edit(model, statement)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < array.nbytes / 40
    np.testing.assert_array_equal(model.tensors["w"].read(), np.nan_to_num(array))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text(), st.text(), st.sampled_from(["", "[0]", "[x == 1]"]))
def test_a_statement_is_one_line_that_parses_back_whatever_the_names(name, other, index):
    model = model_of({name: W, f"{name}[0]": W, other: W})
    for operation in (Rename(other, part=name), Noise(1e-9, seed=3), Scale(-1)):
        text = str(made := Edit((name, other), operation, index))
        assert len(text.splitlines()) == 1 and parse_edit(model, text) == made


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [each for each in OPERATIONS if each.word not in ("load", "blend")])
def test_an_operation_on_an_odd_tensor_is_previewed_truly_or_refused(kind):
    arrays = [
        np.array(2.5, np.float32),
        np.zeros((0, 3), np.float32),
        np.array([True, False]),
        np.array([[np.nan, np.inf], [-0.0, 6e4]], np.float16),
        np.array([[-1e300, 1e300]]),
        np.array([1 + 2j], np.complex64),
        np.array(["a", ""], object),
        np.arange(6).reshape(2, 3).T.astype(ml_dtypes.float8_e4m3fn),
        np.arange(6, dtype=np.uint8),
    ]
    for array, index in product(arrays, ("", "0", "::-1", "[[0]]")):
        model, made = model_of({"w": array}), Edit("w", kind(), index)
        try:
            preview = Preview.of(made, model, Control())
        except EditError as error:
            assert "'w'" in str(error)
        else:
            made.apply(model)
            for name, tensor in model.tensors.items():
                assert tensor.read().tobytes() == preview.tensors[name].read().tobytes()
                assert ChangeCounts.of(model.saved.tensors[name], tensor).changed == preview.changed
