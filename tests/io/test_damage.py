"""Whatever is wrong with a file, only a FormatError that names it may come out."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tiny_folders import classifier, decoder

from netloupe.engine import NetloupeError
from netloupe.io import FormatError, load
from netloupe.io.processors.tokenizer import tokenizer_of

quick = settings(
    max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def open_and_read(path):
    try:
        tensors = load(path).tensors
    except FormatError as error:
        assert error.path.parent == path.parent
        return
    for tensor in tensors.values():
        with suppress(FormatError):
            assert tensor.read().shape == tensor.shape


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"\x89PNG\r\n", "not a model that Netloupe can open"),
        (b'{"hidden_size": 384}', "not a graph"),
        (b'{"nodes": [{"op": "input", "name": "x"},]}', "not valid JSON.*line 1"),
        (b'{"nodes":' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_what_is_not_a_model_is_called_what_it_is(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(FormatError, match=rf"model\.onnx: .*{message}"):
        load(tmp_path / "model.onnx")


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FormatError, match=r"absent\.onnx: No such file"):
        load(tmp_path / "absent.onnx")
    with pytest.raises(FormatError, match="not a file"):
        load(tmp_path)


def copy_of(sample):
    return lambda folder: shutil.copytree(Path(__file__).parents[1] / "data" / sample, folder)


@pytest.mark.parametrize("write", [copy_of("nnunet/plain_2d"), copy_of("monai_bundle"), classifier, decoder])
def test_each_file_of_a_folder_is_named_when_it_is_empty_or_cut_off(tmp_path, write):
    def said():
        try:
            model = load(folder)
            if tokenizer := tokenizer_of(model):
                tokenizer.encode("a")
        except NetloupeError as error:
            return str(error)
        return " ".join(model.notes)

    folder = write(tmp_path / "net")
    for path in sorted(each for each in folder.rglob("*.*") if each.name != "model_int8.onnx"):
        data = path.read_bytes()
        for kept in (0, len(data) // 3):
            path.unlink()
            path.write_bytes(data[:kept])
            assert path.name in said()
        path.unlink()
        path.write_bytes(data)


def places_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(item)


@pytest.mark.parametrize("name", ["relay_cnn3d", "relax_unet3d", "relay_split_short_spelling", "executor_split"])
def test_changed_json_values(case, name):
    path = case(f"tvm-json/{name}").path
    text = path.read_text()
    leaves = (
        st.none() | st.booleans() | st.integers(-5, 9) | st.integers() | st.floats() | st.text("-1.eNCx", max_size=5)
    )
    values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=4), max_leaves=6)

    @quick
    @given(st.lists(st.tuples(st.integers(0, 1 << 16), values), min_size=1, max_size=3))
    def check(changes):
        places = list(places_in(document := json.loads(text)))
        for number, value in changes:
            holder, key = places[number % len(places)]
            holder[key] = value
        path.write_text(json.dumps(document))
        open_and_read(path)

    check()
