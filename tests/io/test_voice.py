"""Text for a Piper voice, held against Piper's own package."""

import json
import sys

import pytest
from piper import PiperConfig, PiperVoice
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

from netloupe.engine import InputError
from netloupe.io.processors.voice import Voice

CONFIG = {
    "audio": {"sample_rate": 22050},
    "espeak": {"voice": "en-us"},
    "num_symbols": 256,
    "num_speakers": 1,
    "phoneme_id_map": DEFAULT_PHONEME_ID_MAP,
}


@pytest.mark.parametrize("text", ["Hello, world!", "Say [[ kæt ]] 12 times"])
def test_the_ids_are_pipers(text):
    theirs = PiperVoice(None, PiperConfig.from_dict(CONFIG))
    [phonemes] = theirs.phonemize(text)
    ours = Voice(json.dumps(CONFIG)).encode(text)
    assert list(ours.ids) == theirs.phonemes_to_ids(phonemes)
    assert [ours.text[start:end] for start, end in ours.offsets if end > start] == phonemes


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"phoneme_id_map": {"a": [1]}}, "phoneme_id_map"),
        ({"phoneme_type": "pinyin"}, "'pinyin'"),
        ({"espeak": {"voice": "some/file"}}, "is no language"),
        ({"espeak": {"voice": "nolanguage"}}, "cannot find phonemes"),
        ({"espeak": 3}, "cannot find phonemes"),
    ],
)
def test_a_bad_configuration_is_refused(change, said):
    with pytest.raises(InputError, match=said):
        Voice(json.dumps(CONFIG | change)).encode("Hello")


def test_without_the_package_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "piper", None)
    with pytest.raises(InputError, match="pip install piper-tts"):
        Voice(json.dumps(CONFIG)).encode("Hello")
