import statistics as exact
from dataclasses import astuple, dataclass, field

import ml_dtypes
import numpy as np
import pytest

from netloupe.engine import ArrayTensor, Control, Stopped, Tensor, statistics
from netloupe.engine.model.boxes import slices
from netloupe.engine.model.statistics import histogram, tensor_statistics

FLOATS = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]


def sample(dtype, size):
    values = np.random.default_rng(size).normal(3, 20, size).round(1)
    if dtype in FLOATS:
        values[[1, size // 2, -2, -1]] = np.nan, np.inf, -np.inf, -0.0
    return values.astype(dtype)


@pytest.mark.parametrize("size", [500, 200_001])
@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.int16, np.int32, np.int64, np.bool_, ml_dtypes.int4])
def test_figures_and_bins_are_those_of_numpy_in_float64(dtype, size):
    array = sample(dtype, size)
    wide, found = array.astype(np.float64), statistics(array)
    finite = wide[np.isfinite(wide)]
    counts = size, np.isnan(wide).sum(), np.isinf(wide).sum(), (wide == 0).sum()
    assert (found.count, found.nans, found.infinities, found.zeros) == counts
    assert (found.minimum, found.maximum) == (finite.min(), finite.max())
    assert (found.mean, found.std) == pytest.approx((finite.mean(), finite.std()), rel=1e-11)
    for low, high in ((found.minimum, found.maximum), (-0.3, 9.3)):
        np.testing.assert_array_equal(histogram(array, low, high)[0], np.histogram(finite, 96, (low, high))[0])


@pytest.mark.parametrize("true", [0, 1, 70_000, 200_000])
def test_a_large_mask(true):
    mask = np.arange(200_000) < true
    found = statistics(mask)
    assert (found.zeros, found.minimum, found.maximum) == (mask.size - true, mask.min(), mask.max())
    assert (found.mean, found.std) == pytest.approx((mask.mean(), mask.std()))


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1e-3), (0, 1e300), (0, 1e-300), (0.1, 0)])
def test_the_deviation_survives_offsets_and_extreme_magnitudes(offset, scale):
    array = offset + scale * np.random.default_rng(0).normal(size=300)
    assert statistics(array).std == pytest.approx(exact.pstdev(array.tolist()), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "array", [np.int64([2**62, 0, -3]), np.float32([3e38, 3e38, -0.0]), np.float32([0.1] * 3), np.array(True)]
)
def test_a_few_numbers(array):
    numbers, found = array.astype(float).ravel().tolist(), statistics(array)
    assert astuple(found)[:6] == (len(numbers), 0, 0, numbers.count(0), min(numbers), max(numbers))
    assert (found.mean, found.std) == pytest.approx((exact.mean(numbers), exact.pstdev(numbers)), rel=1e-12, abs=0)


@dataclass(frozen=True, eq=False)
class Counted(Tensor):
    array: np.ndarray
    decodings: list = field(default_factory=list)

    def _decode(self):
        self.decodings.append(self.size)
        return self.array


class Piecewise(Counted):
    reads_parts = True

    def _part(self, box):
        self.decodings.append(self.array[slices(box)].size)
        return self.array[slices(box)]


@pytest.mark.parametrize("shape", [(1001,), (1, 7, 143), (11, 13, 7)])
def test_a_large_tensor_is_read_once_and_in_pieces_if_it_can_be(shape, monkeypatch):
    monkeypatch.setattr("netloupe.engine.model.statistics.LARGEST_READ", 100)
    array = sample(np.float32, 1001).reshape(shape)
    whole, pieces = (kind(shape, array.dtype, array) for kind in (Counted, Piecewise))
    assert vars(tensor_statistics(pieces)) == pytest.approx(vars(statistics(array)))
    assert tensor_statistics(whole) == tensor_statistics(ArrayTensor.of(array))
    assert whole.decodings == [1001] and sum(pieces.decodings) == 1001 and max(pieces.decodings) <= 100


def test_a_stop_is_obeyed():
    (control := Control()).stop()
    with pytest.raises(Stopped):
        statistics(np.ones(3), control)


@pytest.mark.parametrize("values", [[-1.7e308, 0, 1.7e308], [np.finfo(float).max] * 2])
def test_a_histogram_spans_the_whole_of_float64(values):
    counts, edges = histogram(np.array(values), float(min(values)), float(max(values)))
    assert counts.sum() == len(values) and np.isfinite(edges).all()
