"""Text as people and other programs write it is read as the clean file is, or refused with the cause."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import soundfile
from tiny_folders import classifier, passing, write_json

from netloupe.engine import InputError
from netloupe.io import FormatError, load, load_input
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.itk import is_detached_data
from netloupe.io.processors.classes import read_class_names
from netloupe.io.processors.preprocessor import sampling_rate
from netloupe.io.processors.tokenizer import tokenizer_of

DATA = Path(__file__).parents[1] / "data"
HEADER = """NDims = 3
ElementByteOrderMSB = False
Offset = 1.5 2 3
ElementSpacing = 0.5 1.5 2.5
DimSize = 2 3 4
ElementType = MET_SHORT
ElementDataFile = a.raw
"""


def labels(folder, text):
    (folder / "labels.txt").write_bytes(text.encode())
    return read_class_names(folder / "labels.txt")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcat\r\nbig dog, wild\r\n\r\n",
        "0 cat\n1 big dog, wild",
        "1: big dog, wild\n\n0: cat",
        'index,name\n0,cat\n1,"big dog, wild"\n,\n',
        'index,mid,display_name\n0,/m/01,cat\n1,/m/02,"big dog, wild"\n',
        "Class name;ID;seen\nbig dog, wild;1.0;yes\ncat;0.0;no\n",
        "index,name\n0,cat\n1,big dog, wild\n",
        "Our classes;\n;\nindex;name;\n0;cat;\n1;big dog, wild;\n",
        '"0"\t"cat"\r"1"\t"big dog, wild"',
    ],
)
def test_labels_are_read_by_line_or_by_index(tmp_path, text):
    assert labels(tmp_path, text) == ["cat", "big dog, wild"]


@pytest.mark.parametrize(
    "names", [["0", "1"], ["1 euro", "2 euros"], ["[PAD]", "[", "'", "{", '"'], ["none", "0 to 9"]]
)
def test_names_that_only_look_like_more_are_kept(tmp_path, names):
    assert labels(tmp_path, "\n".join(names)) == names


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("cat\n\ndog", "line 2 is empty"),
        ("id,name\n1,cat\n2,dog\n", "no classes. Give.* by index from 0"),
        ('[\n"cat",\n"dog"', "line 3 is not valid JSON"),
        ('// exported\n{\n"0": "cat"\n}', "line 1 is not valid JSON"),
        ('{"1": "cat"}', "by index from 0"),
    ],
)
def test_labels_that_would_be_shifted_are_refused(tmp_path, text, said):
    with pytest.raises(FormatError, match=said):
        labels(tmp_path, text)


@pytest.mark.parametrize(
    ("sample", "name"), [("nnunet/plain_2d", "dataset.json"), ("monai_bundle", "configs/metadata.json")]
)
def test_a_slip_in_json_is_given_its_line(tmp_path, sample, name):
    (shutil.copytree(DATA / sample, tmp_path / "net") / name).write_text('{\n"a": 1\n"b": 2}')
    with pytest.raises(FormatError, match=f"{name} is not valid JSON.* line 3"):
        load(tmp_path / "net")


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("tokenizer.json", "", "is empty"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("tokenizer_config.json", '{\n"a": 1\n"b": 2}', "line 3"),
    ],
)
def test_a_bad_file_beside_a_model_is_named_with_its_fault(tmp_path, name, text, said):
    (classifier(tmp_path) / name).write_text(text)
    note = load(tmp_path).notes[-1]
    assert name in note and said in note


def test_a_vocabulary_that_ends_early_is_not_used(tmp_path):
    vocabulary = classifier(tmp_path) / "vocab.txt"
    vocabulary.write_text(vocabulary.read_text().rstrip())
    assert tokenizer_of(load(write_json(tmp_path, config={"model_type": "bert", "vocab_size": 16})))
    model = load(write_json(tmp_path, config={"model_type": "bert", "vocab_size": 30522}))
    assert not tokenizer_of(model) and "vocab.txt ends in line 11" in model.notes[-1]


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_a_folder_from_another_system_gives_the_same_tokens(tmp_path, end):
    path = classifier(tmp_path) / "vocab.txt"
    path.write_text("\ufeff" + path.read_text(), "utf-8", newline=end)
    (tmp_path / "onnx/model_int8.onnx").unlink()
    (tmp_path / "onnx/model.onnx").rename(tmp_path / "onnx/MODEL.ONNX")
    assert tokenizer_of(load(tmp_path)).encode("good films").ids == (2, 6, 8, 9, 3)


def test_a_sampling_rate_is_followed_or_refused(tmp_path):
    def samples(rate):
        model = load(passing(write_json(tmp_path, preprocessor_config={"sampling_rate": rate}) / "a.onnx", (1, "n")))
        return Feeds().with_file(model.graph, tmp_path / "a.wav").samples(model)["x"].array.size

    soundfile.write(tmp_path / "a.wav", np.zeros(800), 8000)
    assert samples(16000.0) == 1600
    with pytest.raises(InputError, match="sampling_rate is '16000'"):
        samples("16000")


def test_a_voice_is_one_however_its_rate_is_written(tmp_path):
    config = {"audio": {"sample_rate": 22050.0}, "phoneme_id_map": {}, "inference": {"noise_w": np.nan}}
    (tmp_path / "a.onnx.json").write_text(json.dumps(config))
    model = load(passing(tmp_path / "a.onnx", (1, "n")))
    assert sampling_rate(model) == 22050
    with pytest.raises(InputError, match="no numbers"):
        tokenizer_of(model).rows  # noqa: B018


def test_a_cut_off_recording_is_refused_but_one_from_a_pipe_is_read(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(800), 8000)
    data = path.read_bytes()
    for kept, said in ((1000, "promises more sound"), (30, r"recording \(Error in WAV file")):
        path.write_bytes(data[:kept])
        with pytest.raises(FormatError, match=said):
            load_input(path, "x")
    path.write_bytes(data[:40] + struct.pack("<i", -1) + data[44:])
    assert load_input(path, "x").array.size == 800


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("Offset = 1.5", "Offset = 1,5", "decimal points"),
        ("0.5 1.5 2.5", "0.5 1.5", "Write 3 numbers"),
        ("ElementSpacing", "elementspacing", "Write it as 'ElementSpacing = "),
        ("ElementSpacing =", "ElementSpacing", "Write it as 'ElementSpacing = "),
        ("False", '"True"', "True or False"),
        ("DimSize = 2 3 4\n", "", "lacks DimSize"),
        ("2 3 4", "2 3 5", "a.raw does not hold the 30 values"),
    ],
)
def test_a_header_that_itk_would_misread_is_refused(tmp_path, capfd, old, new, said):
    (tmp_path / "a.raw").write_bytes(np.arange(24, dtype="<i2").tobytes())
    (path := tmp_path / "a.MHD").write_text(HEADER, newline="\r\n")
    assert load_input(path, "x").spacing == (0.5, 1.5, 2.5) and is_detached_data(tmp_path / "a.raw")
    path.write_text(HEADER.replace(old, new))
    with pytest.raises(FormatError, match=said):
        load_input(path, "x")
    assert not capfd.readouterr().err


@pytest.mark.parametrize("ending", [".mha", ".mhd", ".nrrd"])
def test_damaged_compressed_voxels_are_refused(tmp_path, capfd, ending):
    noise = np.random.default_rng(0).integers(0, 99, (9, 9, 9), np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(noise), path := tmp_path / f"a{ending}", True)
    assert np.array_equal(load_input(path, "x").array[0, 0], noise.T)
    data = bytearray((file := max(tmp_path.iterdir(), key=lambda each: each.stat().st_size)).read_bytes())
    data[-300] ^= 0x55
    file.write_bytes(data)
    with pytest.raises(FormatError, match=path.name):
        load_input(path, "x")
    assert not capfd.readouterr().err
