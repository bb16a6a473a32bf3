"""Hugging Face folders, without transformers. tests/pytorch/test_hugging_face.py holds them against it."""

import json
from importlib import metadata

import numpy as np
import pytest
from file_system import link_or_skip
from safetensors.numpy import load_file, save_file
from tiny_folders import SCORES, classifier, passing, write_json

from netloupe.io import FormatError, load, save
from netloupe.io.formats.hugging_face import exporting
from netloupe.io.inputs.photos import configured
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.processors.classes import class_names, parse_labels
from netloupe.io.processors.preprocessor import sampling_rate
from netloupe.io.processors.tokenizer import tokenizer_of


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(exporting.metadata, "version", missing)
    folder = write_json(tmp_path / "net", config={"model_type": "bert", "id2label": {"0": "no", "1": "yes"}})
    places = {name: f"model-{name}.safetensors" for name in "ab"}
    for name, place in places.items():
        save_file({name: np.ones(3, np.float32)}, folder / place, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def test_a_folder_opens_its_plainest_variant_and_a_project_keeps_its_terms(tmp_path):
    model = load(classifier(tmp_path / "net"))
    assert np.array_equal(model.tensors["scores"].read(), SCORES) and "onnx/model_int8.onnx" in model.notes[0]
    save(model, tmp_path / "kept.sqlite")
    for each in map(load, (tmp_path / "kept.sqlite", tmp_path / "net/onnx/model_int8.onnx")):
        assert class_names(each) == ["NEGATIVE", "POSITIVE"]
        assert tokenizer_of(each).encode("Good films").tokens == ("[CLS]", "good", "film", "##s", "[SEP]")


@pytest.mark.parametrize("name", ["net", "copy"])
def test_an_edit_of_its_onnx_file_is_saved_as_a_folder(tmp_path, name):
    model, warnings = load(classifier(tmp_path / "net")), []
    model.edit("scores", 7)
    save(model, tmp_path / name, warn=warnings.append)
    again = load(tmp_path / name)
    assert (again.tensors["scores"].read() == 7).all() and class_names(again) and tokenizer_of(again)
    assert (tmp_path / name / "onnx/model_int8.onnx").exists() == ("model_int8" in "".join(warnings)) == (name == "net")


def test_without_transformers_the_tensors_open_and_the_note_says_what_to_install(sharded):
    model = load(sharded)
    assert list(model.tensors) == ["a", "b"] and not model.graph
    assert "pip install torch transformers" in model.notes[0]


@pytest.mark.parametrize(("opened", "saved"), [("net", "net"), ("net", "copy"), ("net/config.json",) * 2])
def test_only_the_edited_shard_is_written(sharded, tmp_path, opened, saved):
    model, before = load(tmp_path / opened), (sharded / "model-a.safetensors").stat().st_ino
    for value in (2, 3):
        model.edit("b", value)
        save(model, tmp_path / saved)
    folder = tmp_path / saved.partition("/")[0]
    assert load_file(folder / "model-b.safetensors")["b"].tolist() == [3] * 3
    assert (sharded / "model-a.safetensors").stat().st_ino == before
    assert {each.name for each in folder.iterdir()} == {each.name for each in sharded.iterdir()}


def test_a_download_cache_is_followed_but_no_other_link(tmp_path):
    folder, blobs = classifier(tmp_path / "net"), tmp_path / "blobs"
    blobs.mkdir()
    for number, file in enumerate([each for each in folder.rglob("*") if each.is_file()]):
        link_or_skip(file, file.rename(blobs / str(number)))
    (tmp_path / "private.txt").write_text("private")
    (folder / "notes.txt").symlink_to(tmp_path / "private.txt")
    save(load(folder), tmp_path / "copy")
    assert tokenizer_of(load(tmp_path / "copy")) and not (tmp_path / "copy/notes.txt").exists()


def test_a_damaged_configuration_is_named_and_a_folder_without_weights_refused(tmp_path):
    (classifier(tmp_path / "net") / "tokenizer_config.json").write_text("{")
    model = load(tmp_path / "net")
    assert class_names(model) and not tokenizer_of(model) and "tokenizer_config.json" in model.notes[-1]
    with pytest.raises(FormatError, match="Download the whole"):
        load(write_json(tmp_path / "empty", config={}))


NUMBERS = [
    ("config.json", "pad_token_id", "pad_id"),
    ("config.json", "decoder_start_token_id", "decoder_start_id"),
    ("config.json", "max_position_embeddings", "max_length"),
    ("tokenizer_config.json", "model_max_length", "max_length"),
]


@pytest.mark.parametrize(("file", "key", "field"), NUMBERS)
def test_a_whole_number_counts_however_it_is_written(tmp_path, file, key, field):
    path = classifier(tmp_path / "net") / file
    before = json.loads(path.read_text()) if path.exists() else {}

    def opened(value):
        path.write_text(json.dumps(before | {key: value}))
        return load(path.parent)

    assert [repr(getattr(tokenizer_of(opened(each)), field)) for each in (6, 6.0, "6")] == ["6"] * 3
    for wrong in (6.5, "six", True, [6, 7]):
        assert not tokenizer_of(model := opened(wrong)) and f"{path}: its {key} is" in model.notes[-1]
    if field == "max_length":
        assert len({tokenizer_of(opened(each)).max_length for each in (None, 1e30, "inf")}) == 1


@pytest.mark.parametrize("size", [800, 800.0, "800"])
def test_a_single_size_keeps_a_photo_in_proportion_for_detr(size):
    config = {"image_processor_type": "DetrImageProcessor", "size": size, "max_size": 1333, "do_normalize": False}
    assert configured(config, Preparation()).edge == (800, 1333)


def test_transformers_is_not_told_of_code():
    config = {"auto_map": {}, "_attn_implementation_internal": "a/b", "text": {"attn_implementation": "a/b", "n": 1}}
    assert exporting._as_data(config) == {"text": {"n": 1}}


@pytest.mark.parametrize(
    "text",
    ["cat\r\ndog\r\n", "n01 cat\nn02 dog".replace("n0", "n0000000"), '["cat", "dog"]', "{1: 'dog', 0: 'cat'}"],
)
def test_labels_come_from_a_file_or_the_metadata(tmp_path, text):
    assert parse_labels(text) == ["cat", "dog"]
    model = load(passing(tmp_path / "a.onnx", (1, 2), names=text, sample_rate="8000"))
    assert class_names(model) == ["cat", "dog"] and sampling_rate(model) == 8000
    (tmp_path / "labels.txt").write_text(text, newline="")
    assert class_names(load(passing(tmp_path / "b.onnx", (1, 2))), 2) == ["cat", "dog"]
