import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from netloupe.engine import ArrayTensor, Model
from netloupe.engine.model import deltas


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
        assert found[0].tolist() == expected.tolist()
        assert deltas.patched(old, *found).read().tobytes() == new.read().tobytes()
