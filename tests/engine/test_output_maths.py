"""The arithmetic behind the inspector's classes and sounds."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from netloupe.engine import Control, NetloupeError
from netloupe.engine.viewing import sound
from netloupe.engine.viewing.ranking import best
from netloupe.io.inputs.wav import export_wav

quickly = settings(max_examples=25, derandomize=True, deadline=None)


@quickly
@given(st.integers(1024, 6000), st.integers(0, 7), st.integers(1, 60))
def test_the_spectrogram_is_scipys(length, skipped, most):
    samples = np.random.default_rng(length).standard_normal(length)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sound, "FRAMES_AT_ONCE", 7)
        decibels, step = sound.spectrogram(samples, range(skipped * 128, length), most, Control())
    frames = 20 * np.log10(2 * abs(signal.stft(samples, nperseg=512, noverlap=384)[2].T))[skipped : -(-length // 128)]
    pooled = [frames[at : at + step // 128].max(0) for at in range(0, len(frames), step // 128)]
    assert len(decibels) <= most
    np.testing.assert_allclose(decibels, np.maximum(pooled, sound.FLOOR), atol=1e-6)


def test_the_envelope_keeps_a_single_click():
    samples = np.zeros(100_003)
    samples[[777, -1]] = 1, -2
    places, heights = sound.envelope(samples, 100)
    assert len(places) <= 200 and (heights.max(), heights.min()) == (1, -2)


@quickly
@given(st.lists(st.sampled_from([0, 1, 2.5, -np.inf, np.inf]), min_size=1), st.integers(1, 9))
def test_the_best_are_those_of_a_stable_sort(scores, count):
    assert best(np.array(scores), count) == sorted(range(len(scores)), key=lambda at: -scores[at])[:count]


@pytest.mark.parametrize(("peak", "subtype"), [(1, "PCM_16"), (3, "FLOAT")])
def test_a_wav_file_is_not_clipped(tmp_path, peak, subtype):
    stereo = np.linspace(-peak, peak, 2002, dtype="f").reshape(2, -1)
    export_wav(stereo, 22050, path := tmp_path / "a.wav")
    read, rate = soundfile.read(path)
    assert (rate, soundfile.info(path).subtype) == (22050, subtype)
    np.testing.assert_allclose(read.T, stereo, atol=2**-15)


def test_nan_is_not_exported_as_sound(tmp_path):
    with pytest.raises(NetloupeError, match=r"a\.wav.*NaN"):
        export_wav(np.float32([[0, np.nan]]), 8000, tmp_path / "a.wav")
    assert not list(tmp_path.iterdir())
