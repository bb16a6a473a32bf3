import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from netloupe.engine import ArrayTensor, Model
from netloupe.engine.model import deltas
from netloupe.engine.model.persistent import updated
from netloupe.io import load, save


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=3, max_side=6), st.booleans())
def test_a_delta_is_the_cells_whose_bits_differ(data, shape, related):
    model = Model(None, {"w": ArrayTensor.of(np.zeros(shape, np.float32))})
    for _ in range(3):
        index = data.draw(arrays.basic_indices(shape, allow_ellipsis=False))
        model.edit("w", data.draw(st.sampled_from([np.nan, -0.0, 0.0, 1.0])), index)
    new, old = (data.draw(st.sampled_from(model.history)).tensors["w"] for _ in range(2))
    expected = np.flatnonzero(new.read().view(np.uint32) != old.read().view(np.uint32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deltas, "BLOCK", 7)
        found = deltas.delta(new if related else ArrayTensor.of(new.read()), old)
    if 12 * expected.size > 4 * new.size:
        assert found is None
    else:
        assert found.positions.tolist() == expected.tolist()
        assert deltas.patched(old, found.positions, found.new).read().tobytes() == new.read().tobytes()


def edited_at_random(seed, count, shape=(9, 8, 7)):
    """Each revision's values, by NumPy."""
    generator = np.random.default_rng(seed)
    arrays = [np.zeros(shape, np.float32)]
    model = Model(None, {"w": ArrayTensor.of(arrays[0])})
    for step in range(count):
        at = [int(generator.integers(size)) for size in shape]
        indices = [tuple(at), (at[0], at[1]), (slice(at[0], None, 3), at[1], at[2]), ([at[0], 0], [at[1], 1], at[2])]
        arrays.append(arrays[-1].copy())
        arrays[-1][index := indices[generator.integers(4)]] = value = int(generator.integers(3))
        model.edit("w", value, index)
        model.take_snapshot(str(step + 1))
    return model, arrays


@pytest.mark.parametrize("seed", range(3))
def test_any_part_of_a_much_edited_tensor_is_right(seed):
    model, arrays = edited_at_random(seed, 300)
    for number in (15, 16, 17, 64, 255, 256, 300):
        for index in ((3,), (slice(None), 2), (4, 5, 6), (slice(1, 8, 2), slice(2, 5))):
            assert (model.history[number].tensors["w"].read(index) == arrays[number][index]).all()


def test_many_snapshots_each_come_back_whole(tmp_path):
    model, arrays = edited_at_random(0, 200)
    save(model, tmp_path / "many.sqlite")
    snapshots = load(tmp_path / "many.sqlite").snapshots
    assert list(snapshots) == [str(number) for number in range(1, 201)]
    assert all((each.tensors["w"].read() == arrays[int(name)]).all() for name, each in snapshots.items())


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.dictionaries(st.sampled_from("abcde"), st.none() | st.integers(0, 3))))
def test_a_persistent_dict_keeps_every_version_in_a_dicts_order(steps):
    versions = [({"b": 0, "a": 1}, {"b": 0, "a": 1})]
    for changes in steps:
        ours, plain = versions[-1]
        versions.append((updated(ours, changes), {k: v for k, v in (plain | changes).items() if v is not None}))
    assert all(list(ours.items()) == list(plain.items()) and len(ours) == len(plain) for ours, plain in versions)
