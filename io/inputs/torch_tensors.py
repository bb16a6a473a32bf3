"""A tensor, or a dict of them, that `torch.save` wrote."""

from collections.abc import Collection, Mapping
from pathlib import Path

from netloupe.engine import Tensor, ValueType
from netloupe.io.binary.dtypes import nearest_in_numpy
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.formats.pytorch import PyTorch
from netloupe.io.formats.pytorch.walking import LONE
from netloupe.io.inputs.readers import Data

SUFFIXES = (".pt", ".pth")
MOST_RECORDS = 100
"""A zip of more is a model's."""


def is_saved(path: Path) -> bool:
    """By its first bytes. An .npz file may have folders in its names too."""
    return PyTorch().recognises(probe := Probe(path)) and not probe.first_member.endswith(".npy")


def tensors_in(path: Path) -> Mapping[str, Tensor]:
    with about(path):
        return PyTorch().read(path).tensors


def read_tensor(path: Path, name: str, wanted: ValueType) -> Data:
    tensors = tensors_in(path)
    if name not in tensors and len(tensors) != 1:
        raise FormatError(f"it has no tensor called '{name}', only {listed(list(tensors))}")
    return Data(nearest_in_numpy(tensors.get(name, next(iter(tensors.values()))).read()))


def names_in(path: Path) -> list[str] | None:
    """Of the tensors, where a lone one has none. None for any other file, or one that cannot be read."""
    try:
        with about(path):
            if path.suffix.lower() in SUFFIXES and is_saved(path):
                records = Probe(path).members
                if len(records) <= MOST_RECORDS and not any(each.endswith("/constants.pkl") for each in records):
                    return [name for name in tensors_in(path) if name != LONE]
    except FormatError:
        pass
    return None


def is_model(path: Path, inputs: Collection[str]) -> bool:
    """Whether a file with one of these suffixes is something other than a sample for these inputs."""
    if path.suffix.lower() not in SUFFIXES:
        return False
    return (names := names_in(path)) is None or not (names == [] or any(name in inputs for name in names))
