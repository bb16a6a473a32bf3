"""What every format must do. One that is registered without a sample here fails."""

import shutil
import struct
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netloupe.io import Format, FormatError, load, save
from netloupe.io.formats.registry import BUILT_IN, format_named, format_of
from netloupe.io.loading.origin import sources_of
from netloupe.io.staging import Staging

DATA = Path(__file__).parents[1] / "data"


def project(folder):
    return save(load(DATA / "tvm-json/relay_split_short_spelling/model.json"), folder / "project.sqlite")[0]


def array(folder):
    with zipfile.ZipFile(DATA / "pytorch/training_state/tensors.npz") as archive:
        return Path(archive.extract("model.conv.weight.npy", folder))


def paddle_parameters(folder):
    data = (DATA / "paddle-lite/mlp_arm_meta1/model.nb").read_bytes()
    (folder / "params.nb").write_bytes(data[26 + struct.unpack_from("<Q", data, 18)[0] :])
    return folder / "params.nb"


def zipped(sample):
    return lambda folder: Path(shutil.make_archive(folder / "model", "zip", DATA, sample))


# Files of tests/data, or functions that make one.
SAMPLES = {
    "ccv": ["ccv/cnnp_nchw/model.ckpt", "ccv/datatypes/model.ckpt", "ccv/s4nnc_trailer/model.ckpt", project],
    "gguf": ["gguf/llama_f16_split/model-00001-of-00003.gguf", "gguf/metadata_aligned/model.gguf"],
    "keras": ["keras/lambda_layer/model.keras"],
    "keras-h5": ["keras/legacy_keras3/model.h5"],
    "mnn": ["mnn/unet2d_int8_symmetric/model.mnn", "mnn/pool3d_same/model.mnn", "mnn/x3d_fp16/model.mnn"],
    "monai-bundle": [zipped("monai_bundle")],
    "mxnet-params": ["mxnet/params_dtypes/dtypes.params", "mxnet/legacy_batchnorm/legacy_batchnorm-0000.params"],
    "mxnet-symbol": [
        "mxnet/resnet2d/resnet2d-symbol.json",
        "mxnet/c3d/c3d-symbol.json",
        "mxnet/legacy_batchnorm/legacy_batchnorm-symbol.json",
        "mxnet/two_inputs/two_inputs-symbol.json",
    ],
    "nnunet": ["nnunet/plain_2d/fold_0/checkpoint_final.pth", zipped("nnunet/plain_2d")],
    "npy": [array],
    "npz": ["pytorch/legacy_ckpt/tensors.npz"],
    "onnx": ["onnx/transformer_ts13/model.onnx"],
    "paddle-lite": ["paddle-lite/mlp_arm_meta1/model.nb", "paddle-lite/mlp_x86_w8_matmul/model.nb"],
    "paddle-lite-params": [paddle_parameters],
    "pt2": ["pt2/cond_mutation_core/model.pt2"],
    "pytorch": [
        "pytorch/training_state/model.pth",
        "pytorch/legacy_ckpt/model.ckpt",
        "pytorch/views_and_types/model.pt",
        "pytorch/whole_module/model.pt",
        "pytorch/mixed/model.pt",
    ],
    "torchscript": ["torchscript/frozen.pt"],
    "safetensors": ["safetensors/types/model.safetensors"],
    "shard-index": ["safetensors/sharded/model.safetensors.index.json"],
    "tflite": ["tflite/mobilenet_int8/model.tflite", "tflite/lstm_while/model.tflite"],
    "tvm-json": ["tvm-json/relay_dnnl_fused2d/model.json"],
    "tvm-params": ["tvm-json/params_dtypes/dtypes.params"],
}
# A Hugging Face model is never one file. test_hugging_face.py asks the same of its folders.
OF_FILES = [each for each in BUILT_IN if each.name != "hugging-face"]
every_format = pytest.mark.parametrize(("name", "number"), [(each.name, 0) for each in OF_FILES])
every_sample = pytest.mark.parametrize(
    ("name", "number"), [(each.name, n) for each in OF_FILES for n in range(len(SAMPLES.get(each.name, [None])))]
)


@pytest.fixture
def path(name, number, tmp_path):
    """A private copy of a sample, with the files that lie beside it."""
    assert name in SAMPLES, f"the format '{name}' needs a sample"
    sample, folder = SAMPLES[name][number], tmp_path / "sample"
    if callable(sample):
        folder.mkdir()
        return sample(folder)
    return shutil.copytree((DATA / sample).parent, folder) / Path(sample).name


def read_all(path):
    for tensor in (model := load(path)).tensors.values():
        values = tensor.read()
        assert (values.shape, values.dtype) == (tensor.shape, tensor.dtype)
    return model


def nodes_of(model):
    return model.graph and [(node.name, node.op, node.inputs, node.outputs) for node in model.graph.nodes]


@every_format
def test_it_saves_over_a_file_that_is_still_read(name, path, monkeypatch, contents):
    monkeypatch.setattr("netloupe.io.project.database.SMALLEST_SHARED", 0)
    monkeypatch.setattr("netloupe.io.binary.files.SMALLEST_MAPPED", 1)
    old, model = contents(other := load(path)), load(path)
    with Staging() as staging:
        for file in (file for source in sources_of(model) for file in source.statuses):
            staging.file(file).write_bytes(b"new")
    assert path.read_bytes() == b"new" and contents(model) == contents(other) == old


@every_sample
def test_it_opens_by_its_content(name, path):
    model = read_all(path)
    assert model.format == name and model.tensors and not model.missing_weights
    assert format_of(path.rename(path.with_name("nameless"))).name == name


@every_sample
def test_a_project_holds_all_that_was_read(path, tmp_path, contents):
    save(model := load(path), tmp_path / "all.sqlite", warn=print, overwrite=bool(model.unlisted))
    again = load(tmp_path / "all.sqlite")
    assert (contents(again), nodes_of(again)) == (contents(model), nodes_of(model))


@every_sample
def test_an_edit_is_saved_in_its_own_format_or_refused(name, path, contents):
    model, before = load(path), path.read_bytes()
    edited = next(key for key, each in model.tensors.items() if each.dtype.kind == "f" and each.read().any())
    model.edit(edited, np.zeros(model.tensors[edited].shape, model.tensors[edited].dtype))
    if type(format_named(name)).write is Format.write:
        with pytest.raises(FormatError, match="cannot be saved as"):
            save(model, path)
        assert path.read_bytes() == before
        return
    wanted = contents(model)
    save(model, path, warn=print)
    again = load(path)
    assert (again.format, contents(again), nodes_of(again)) == (name, wanted, nodes_of(model))


@every_sample
def test_a_cut_off_file_is_named(path):
    data = path.read_bytes()
    for kept in (1, 10, 30, len(data) // 10, len(data) // 2, len(data) * 9 // 10):
        path.unlink()
        path.write_bytes(data[:kept])
        with pytest.raises(FormatError, match=path.name):
            read_all(path)


@every_sample
def test_changed_bytes_give_only_format_errors(path):
    data = path.read_bytes()
    if path.suffix == ".json":  # Most other changes would get no further than the parser.
        places = [place for place, byte in enumerate(data) if chr(byte).isalnum()]
        values = st.sampled_from(b"0123456789-e(,\0\xff")
    else:  # Most of a database is empty space, so aim at the bytes that say something.
        places, values = [place for place, byte in enumerate(data) if byte or place < 200], st.integers(0, 255)

    @settings(max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.dictionaries(st.sampled_from(places), values, min_size=1, max_size=6))
    def check(changes):
        changed = bytearray(data)
        for place, byte in changes.items():
            changed[place] = byte
        path.unlink()
        path.write_bytes(changed)
        try:
            tensors = load(path).tensors
        except FormatError as error:
            assert error.path.parent == path.parent
            return
        for tensor in tensors.values():
            with suppress(FormatError):
                assert tensor.read().shape == tensor.shape

    check()


def lower_limit(monkeypatch, limit, value):
    for name, module in list(sys.modules.items()):
        if name.startswith("netloupe.") and limit in vars(module):
            monkeypatch.setattr(module, limit, value)


@every_format
def test_too_many_axes_are_refused(path, monkeypatch):
    rank = max(len(tensor.shape) for tensor in load(path).tensors.values())
    lower_limit(monkeypatch, "MAX_RANK", rank - 1)
    with pytest.raises(FormatError, match="axes"):
        read_all(path)


@pytest.mark.parametrize(
    ("name", "number"), [(each.name, 0) for each in BUILT_IN if type(each).lower is not Format.lower]
)
def test_too_many_nodes_are_refused(path, monkeypatch):
    lower_limit(monkeypatch, "MAX_NODES", len(load(path).graph.nodes) - 1)
    with pytest.raises(FormatError, match="nodes, which is the limit"):
        load(path)
