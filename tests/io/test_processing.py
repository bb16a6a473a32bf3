"""Text, photos and sound on their way into a model."""

import numpy as np
import pytest
import soundfile
from PIL import Image
from scipy import signal
from tiny_folders import classifier, decoder, passing, write_json

from netloupe.engine import InputError
from netloupe.io import load
from netloupe.io.inputs.choices import choices_of, feeds_of
from netloupe.io.inputs.features import mel_filters
from netloupe.io.inputs.feeds import FeedShapeError
from netloupe.io.processors.tokenizer import tokenizer_of

CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 14, "crop_pct": 0.875, "resample": 3}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor", "sampling_rate": 16000, "chunk_length": 1}


def fed(path, **flags):
    model = load(path)
    feeds = feeds_of(model.graph, {flag.replace("_", "-"): {"": str(text)} for flag, text in flags.items()})
    assert feeds_of(model.graph, choices_of(model.graph, feeds)) == feeds
    return {name: each.array for name, each in feeds.samples(model).items()}


def configured(folder, shape, config):
    return passing(write_json(folder, preprocessor_config=config) / "model.onnx", shape)


def tone(path, rate, seconds=0.5, hertz=1000):
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)
    soundfile.write(path, np.stack([wave * 1.5, wave * 0.5], 1), rate)
    return path


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 47, 3), np.uint8)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_a_pair_fills_the_types_and_a_fixed_length_is_padded_and_masked(tmp_path):
    arrays = fed(classifier(tmp_path / "net", 7), text="Good", text_pair="bad")
    rows = [[[2, 6, 3, 7, 3, 0, 0]], [[1, 1, 1, 1, 1, 0, 0]], [[0, 0, 0, 1, 1, 0, 0]]]
    assert [each.tolist() for each in arrays.values()] == rows


def test_a_decoder_gets_positions_and_an_empty_cache_and_nothing_is_cut_off(tmp_path):
    ids, mask, positions, cache = fed(decoder(tmp_path / "net"), text="a good film", append="7").values()
    assert (ids.tolist(), mask.tolist(), positions.tolist()) == ([[5, 6, 8, 7]], [[1] * 4], [[0, 1, 2, 3]])
    assert cache.shape == (1, 2, 0, 4)


def test_tokens_are_found_in_their_text(tmp_path):
    found = tokenizer_of(load(classifier(tmp_path / "net"))).encode(" GÖOD  zzz films", "a", appended=[7])
    assert [found.text[start:end] for start, end in found.offsets] == [
        "",
        "GÖOD",
        "zzz",
        "film",
        "s",
        "",
        "a",
        "",
        " bad",
    ]


def test_too_long_a_text_is_refused_with_both_lengths(tmp_path):
    with pytest.raises(InputError, match=r"has 9 tokens.*at most 8"):
        fed(classifier(tmp_path / "net"), text="a " * 7)


def test_a_photo_is_prepared_as_configured_unless_the_user_says_otherwise(tmp_path, photo):
    model = configured(tmp_path, ("n", "c", "h", "w"), CONVNEXT | HALVES)
    wanted = np.asarray(Image.open(photo).resize((25, 16), Image.BICUBIC))[1:15, 5:19].transpose(2, 0, 1)[None] / 255
    np.testing.assert_allclose(fed(model, input=photo)["x"], (wanted - 0.5) / 0.25, atol=1e-6)
    np.testing.assert_allclose(fed(model, input=photo, normalise="bytes")["x"], wanted * 255, atol=1e-4)
    own = fed(model, input=photo, size="8x8")["x"]
    assert own.shape == (1, 3, 8, 8) and own.min() < -1


def test_an_unknown_rule_for_photos_is_refused(tmp_path, photo):
    with pytest.raises(InputError, match="keep_aspect_ratio"):
        fed(configured(tmp_path, (1, 3, 8, 8), {"size": 8, "keep_aspect_ratio": True}), input=photo)


def test_a_bare_model_is_offered_imagenets_normalisation_with_the_size(tmp_path, photo):
    with pytest.raises(FeedShapeError) as raised:
        fed(passing(tmp_path / "bare.onnx", (1, 3, 8, 8)), input=photo)
    assert ("cover", "imagenet") in [(each.fit, each.normalise) for each in raised.value.offers.values()]


@pytest.mark.parametrize(("name", "hertz", "level"), [("a.wav", 1000, 0.5), ("a.flac", 1000, 0.5), ("a.wav", 9000, 0)])
def test_a_recording_is_mixed_down_and_resampled_without_aliases(tmp_path, name, hertz, level):
    model = passing(tmp_path / "net.onnx", ("batch", "time"), sample_rate="16000")
    [wave] = fed(model, input=tone(tmp_path / name, 44100, hertz=hertz))["x"]
    wanted = level * np.sin(2 * np.pi * hertz * np.arange(8000) / 16000)
    np.testing.assert_allclose(wave[200:-200], wanted[200:-200], atol=1e-3)


def test_log_mel_features_agree_with_scipys_transform(tmp_path):
    model, path = configured(tmp_path, (1, 80, 100), WHISPER), tone(tmp_path / "a.wav", 16000)
    wave = np.pad(soundfile.read(path)[0].mean(1), (0, 8000))
    power = abs(signal.stft(wave, nperseg=400, noverlap=240, boundary="even")[2][:, :100] * 200) ** 2
    levels = np.log10(np.maximum(mel_filters(80, 400, 16000, 8000) @ power, 1e-10))
    np.testing.assert_allclose(fed(model, input=path)["x"][0], np.maximum(levels, levels.max() - 8) / 4 + 1, atol=1e-4)
    assert mel_filters(80, 400, 16000, 8000)[0, 1] == pytest.approx(0.0248625949)  # As Whisper's own table has it.


def test_too_long_a_recording_is_refused_until_it_is_cropped(tmp_path):
    model, path = configured(tmp_path, (1, 80, 100), WHISPER), tone(tmp_path / "a.wav", 8000, 1.5)
    with pytest.raises(InputError, match=r"1\.50 s.*at most 1 s.*0:16000"):
        fed(model, input=path)
    assert fed(model, input=path, crop="0:16000")["x"].shape == (1, 80, 100)
