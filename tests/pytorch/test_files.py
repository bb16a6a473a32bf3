"""Against PyTorch itself, where it is installed: what it writes is read, and what is saved loads in it."""

import argparse
import copy
import zipfile
from pathlib import Path

import numpy as np
import pytest

from netloupe.engine import ArrayTensor, InputError, Model, Session
from netloupe.io import FormatError, PartialWeights, copy_to_torch, from_torch, load, save
from netloupe.io.formats.pytorch.state_dicts import TYPES
from netloupe.io.live import example_of, to_numpy

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")
ZIPPED = pytest.mark.parametrize("zipped", [True, False])


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4)
        self.last.weight = self.first.weight
        self.register_buffer("scale", torch.full((4,), 2.0), persistent=False)

    def forward(self, x):
        return self.last(self.norm(self.first(x)).relu()) * self.scale


def written(value, path, zipped=True, **options):
    torch.save(value, path, _use_new_zipfile_serialization=zipped, **options)
    return path


def assert_shown(model, tensors):
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(model.tensors[name].read(), to_numpy(tensor), name, strict=True)


def views():
    base = torch.arange(24.0).reshape(4, 6)
    others = {"turned": base.t(), "column": base[:, 2], "cell": base[1, 2], "spread": base[1].expand(3, 6)}
    return {"base": base, "same": base, **others, "apart": torch.ones(3, dtype=torch.bfloat16), "empty": base[:0]}


@ZIPPED
@pytest.mark.parametrize("name", ["base", "same", "turned", "column", "cell", "spread", "apart"])
def test_an_edit_reaches_the_aliases_that_it_does_in_pytorch(tmp_path, zipped, name):
    tensors = views()
    model = load(path := written(tensors, tmp_path / "a.pt", zipped))
    index = (1, 2)[: tensors[name].ndim]
    model.edit(name, -5, index)
    tensors[name][index] = -5
    assert_shown(model, tensors)
    save(model, path, warn=pytest.fail)
    assert_shown(model, torch.load(path, weights_only=True, mmap=zipped))


def test_a_deflated_file_is_saved_so_that_it_can_be_mapped(tmp_path):
    with (
        zipfile.ZipFile(written(views(), tmp_path / "a.pt")) as source,
        zipfile.ZipFile(path := tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in source.namelist():
            packed.writestr(name, source.read(name))
    (model := load(path)).edit("column", 9)
    save(model, path)
    assert_shown(model, torch.load(path, weights_only=True, mmap=True))


def test_a_new_state_dict_holds_every_type(tmp_path):
    arrays = {f"{each}{shape}": np.ones(shape, each) for each in TYPES for shape in ((), (0, 2), (2, 3))}
    model = Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()})
    found = torch.load(save(model, tmp_path / "new.pth")[0], weights_only=True, mmap=True)
    assert list(found) == list(arrays)
    assert_shown(model, found)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_plain_values_are_shown(tmp_path, protocol):
    arrays = {"f": np.asfortranarray(np.arange(6.0).reshape(2, 3)), "b": np.arange(300, dtype=">i2"), "e": np.ones(0)}
    options = argparse.Namespace(
        rate=0.1, size=(96, 96), out=Path("/runs/a"), kind=torch.float16, on=torch.device("cpu")
    )
    saved = {**arrays, "epoch": 7, "dice": np.float32(0.9), "args": options, "net": nn.Linear(1, 1).state_dict()}
    model = load(written(saved, tmp_path / "a.pt", pickle_protocol=protocol))
    for name, array in arrays.items():
        np.testing.assert_array_equal(model.tensors[name].read(), array)
    given = {"rate": 0.1, "size": [96, 96], "out": "/runs/a", "kind": "torch.float16", "on": "cpu"}
    assert model.details == {"epoch": 7, "dice": 0.9} | {f"args.{name}": value for name, value in given.items()}


PATTERN = torch.tensor([[1.0, 2, 0, 0, 0, 0], [3, 4, 0, 0, 0, 0], [0, 0, 0, 0, 5, 6], [0, 0, 0, 0, 7, 8]])
SPARSE = {
    "coo": lambda: PATTERN.to_sparse(),
    "hybrid": lambda: torch.stack([PATTERN, PATTERN], 2).to_sparse(2),
    "uncoalesced": lambda: torch.sparse_coo_tensor([[0, 2, 0]], [1.0, 2, 3], (4,)),
    "csr": lambda: PATTERN.to_sparse_csr(),
    "csc": lambda: PATTERN.to_sparse_csc(),
    "batched": lambda: torch.stack([PATTERN, PATTERN.flip(1)]).to_sparse_csr(),
    "bsr": lambda: PATTERN.to_sparse_bsr((2, 1)),
    "bsc": lambda: PATTERN.to_sparse_bsc((1, 2)),
}


@pytest.mark.parametrize("kind", SPARSE)
def test_a_sparse_tensor_is_read_and_its_values_are_saved(tmp_path, kind):
    dense = (sparse := SPARSE[kind]()).to_dense()
    model = load(path := written({"s": sparse}, tmp_path / "a.pt"))
    assert_shown(model, {"s": dense})
    model.edit("s", dense.numpy() * 3)
    save(model, path)
    assert torch.equal(torch.load(path, weights_only=True)["s"].to_dense(), dense * 3)
    model.edit("s", 1)
    with pytest.raises(FormatError, match="sparse"):
        save(model, path)


def test_a_quantised_tensor_keeps_its_scale(tmp_path):
    tensor = torch.quantize_per_channel(PATTERN, torch.full((4,), 0.5), torch.arange(4), 0, torch.qint8)
    model, said = load(path := written({"q": tensor}, tmp_path / "a.pt")), []
    model.edit("q", 1.6, (2, 0))
    save(model, path, warn=said.append)
    (wanted := PATTERN.clone())[2, 0] = 1.5
    assert torch.equal(torch.load(path, weights_only=True)["q"].dequantize(), wanted) and "rounded" in said[0]


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_whole_module_gives_the_names_of_its_state_dict(tmp_path, protocol):
    shared = nn.Linear(2, 2)
    shared.register_buffer("passing", torch.ones(1), persistent=False)
    module = nn.Sequential(shared, nn.LSTM(2, 2), shared, torch.fx.symbolic_trace(nn.Sequential(nn.BatchNorm1d(2))))
    model = load(written(module, tmp_path / "a.pt", pickle_protocol=protocol))
    assert list(model.tensors) == list(module.state_dict())
    assert_shown(model, module.state_dict())


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_new_pickle_keeps_all_else(tmp_path, protocol):
    module, options = Tied(), argparse.Namespace(names={"a"}, nested=(1, [2.5, None], 1 << 70))
    saved = {"module": module, "state": module.state_dict(), "array": np.arange(3, dtype=">i2"), "options": options}
    model = load(path := written(saved, tmp_path / "a.pt", pickle_protocol=protocol))
    double = ArrayTensor.of(np.ones(4))
    model.commit("Several", {"module.last.bias": double, "state.last.bias": None, "state.new": double})
    model.edit("array", 200, 1)
    model.edit("module.first.weight", 3, (0, 1))
    save(model, path, warn=pytest.fail)
    found = torch.load(path, weights_only=False, mmap=True)
    assert found["options"] == options and found["array"].tolist() == [0, 200, 2]
    assert found["state"]._metadata == saved["state"]._metadata and "last.bias" not in found["state"]
    assert (
        isinstance(found["module"].last.bias, nn.Parameter)
        and found["module"].last.weight is found["module"].first.weight
    )
    assert_shown(
        model, found["module"].state_dict(prefix="module.") | {f"state.{k}": t for k, t in found["state"].items()}
    )


def test_renaming_keeps_a_checkpoint_fit_for_weights_only(tmp_path):
    state = nn.DataParallel(module := Tied()).state_dict()
    optimizer = torch.optim.Adam(module.parameters()).state_dict()
    model = load(path := written({"epoch": 3, "model": state, "optimizer": optimizer}, tmp_path / "a.pt"))
    renamed = {name.replace("module.", ""): each for name, each in model.tensors.items()}
    model.commit("Rename", dict.fromkeys(model.tensors) | renamed)
    save(model, path, warn=pytest.fail)
    found = torch.load(path, weights_only=True)
    assert (found["epoch"], found["optimizer"], list(found["model"])) == (3, optimizer, list(module.state_dict()))
    assert found["model"]["first.weight"].data_ptr() == found["model"]["last.weight"].data_ptr()


def program(kind, module, folder):
    example = torch.randn(3, 4)
    if kind == "export":
        torch.export.save(torch.export.export(module, (example,)), path := folder / "model.pt2")
        return path, lambda: torch.export.load(path).module()
    scripted = torch.jit.script(module) if kind == "script" else torch.jit.trace(module, example)
    torch.jit.save(scripted, path := folder / "model.pt")
    return path, lambda: torch.jit.load(path)


@pytest.mark.parametrize("kind", ["export", "script", "trace"])
def test_a_program_is_saved_back_and_as_a_state_dict(tmp_path, kind):
    path, loaded = program(kind, Tied().eval(), tmp_path)
    model, x = load(path), torch.randn(3, 4)
    model.edit("first.weight", 3, (0, 1))
    wanted = Session(model).run({"x": x.numpy()})["output"]
    save(model, path, warn=pytest.fail)
    fresh = Tied().eval()
    state = torch.load(save(model, tmp_path / "weights.pth")[0], weights_only=True)
    if kind != "export":  # TorchScript forgets which buffers are not persistent.
        assert list(state) == list(loaded().state_dict())
        del state["scale"]
    fresh.load_state_dict(state)
    for module in (loaded(), fresh):
        np.testing.assert_allclose(module(x).detach(), wanted, atol=1e-5)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_weights_in_a_zip_within_the_zip_are_saved(tmp_path, method):
    path, _ = program("export", module := nn.Linear(4, 4), tmp_path)
    nested = {"weights": dict(module.named_parameters()), "constants": {}}
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(path := tmp_path / "earlier.pt2", "w", method) as earlier:
        for name in source.namelist():
            if name.split("/")[-2] not in nested:
                earlier.writestr(name, source.read(name))
        for folder, tensors in nested.items():
            earlier.write(written(tensors, tmp_path / "nested.pt"), f"model/data/{folder}/model.pt")
    (model := load(path)).edit("weight", 3, (0, 1))
    save(model, path, warn=pytest.fail)
    assert torch.export.load(path).state_dict["weight"][0, 1] == load(path).tensors["weight"].read((0, 1)) == 3
    with zipfile.ZipFile(path) as outer, zipfile.ZipFile(outer.open("model/data/weights/model.pt")) as inner:
        assert outer.testzip() is inner.testzip() is None


@pytest.mark.parametrize("kind", ["export", "script"])
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod."])
def test_a_training_checkpoint_binds_to_a_program_and_is_saved_back(tmp_path, kind, prefix):
    path, _ = program(kind, Tied().eval(), tmp_path)
    trained, x = Tied().eval(), torch.randn(3, 4)
    state = {prefix + name: each.clone() if prefix else each for name, each in trained.state_dict().items()}
    model = load(path, last := written({"epoch": 3, "state_dict": state}, tmp_path / "last.ckpt"))
    np.testing.assert_allclose(Session(model).run({"x": x.numpy()})["output"], trained(x).detach(), atol=1e-5)
    model.edit("first.weight", 3, (0, 1))
    save(model, last, warn=pytest.fail)
    found = torch.load(last, weights_only=True)
    assert (found["epoch"], list(found["state_dict"])) == (3, list(state))
    assert found["state_dict"][f"{prefix}last.weight"][0, 1] == 3
    with pytest.raises(PartialWeights, match="one weight"):
        load(path, written(state | {f"{prefix}last.weight": torch.ones(4, 4)}, tmp_path / "untied.pth"))


@pytest.mark.parametrize("wrap", [lambda module: module, torch.jit.script], ids=["eager", "scripted"])
def test_a_live_module_runs_and_takes_its_edits_back(wrap):
    module, x = wrap(Tied().eval()), torch.randn(3, 4)
    model, before = from_torch(module, (x,)), copy.deepcopy(module.state_dict())
    np.testing.assert_allclose(Session(model).run(example_of(model))["output"], module(x).detach(), atol=1e-5)
    model.edit("first.weight", 3, (0, 1))
    assert copy_to_torch(model, module) == ["first.weight"]
    np.testing.assert_allclose(Session(model).run({"x": x.numpy()})["output"], module(x).detach(), atol=1e-5)
    with pytest.raises(InputError, match="Nothing was copied"):
        copy_to_torch(model, nn.Linear(4, 4))
    model.undo()
    copy_to_torch(model, module)
    assert all(torch.equal(each, before[name]) for name, each in module.state_dict().items())
