"""A checkpoint of nnU-Net. Its state dict holds each weight under up to four names, of which the model lists one."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from netloupe.engine import Tensor
from netloupe.io.binary.files import MappedFile
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError
from netloupe.io.formats.folders import Weights
from netloupe.io.formats.pytorch.archive import MAX_PICKLE_BYTES, Archive
from netloupe.io.formats.pytorch.arrays import array_of, is_array
from netloupe.io.formats.pytorch.checkpoints import saved_in
from netloupe.io.formats.pytorch.details import NOT_PLAIN, plain
from netloupe.io.formats.pytorch.pickles import Inert
from netloupe.io.formats.pytorch.walking import PickleWalker, entries_of

WEIGHTS = "network_weights"
MARKS = WEIGHTS.encode(), b"init_args", b"configurations", b"dataset_json"
SHOWN = "trainer_name", "current_epoch", "_best_ema"
MAX_VALUES = 200_000


@dataclass(frozen=True)
class FoldCheckpoint:
    weights: Weights
    prefix: str
    tensors: Mapping[str, Tensor]
    """By the model's names, which start with the prefix."""
    arguments: Mapping[str, Any]
    """The trainer's `init_args`."""
    mirror: Any
    details: Mapping[str, Any]

    @property
    def configuration(self) -> str:
        return str(self.arguments.get("configuration"))

    @property
    def trainer(self) -> str:
        return str(self.details.get("trainer_name", "nnUNetTrainer"))


def is_checkpoint(probe: Probe) -> bool:
    """One that has the plans in it."""
    if "/" in probe.first_member and any(name.partition("/")[2] == "data.pkl" for name in probe.members):
        with suppress(FormatError):  # PyTorch's format says what is wrong.
            pickle = bytes(Archive(MappedFile(probe.path)).record("data.pkl").read(MAX_PICKLE_BYTES))
            return all(mark in pickle for mark in MARKS)
    return False


def read_checkpoint(file: MappedFile, prefix: str) -> FoldCheckpoint:
    saved, storages = saved_in(file)
    entries = dict(entries_of(saved)) if isinstance(saved, Inert) else {}
    (walk := PickleWalker(storages)).visit("", entries.get(WEIGHTS))
    if not walk.tensors or not isinstance(arguments := _data(entries.get("init_args")), dict):
        raise FormatError(f"it is no checkpoint of nnU-Net 2: it lacks '{WEIGHTS}' or 'init_args'")
    listed_as = {key: prefix + _own_name(key) for key in walk.tensors}
    # Should the copies of a weight differ, PyTorch is left with the one that it loads last.
    last = {
        listed_as[key]: key for key in sorted(walk.tensors, key=lambda key: ("decoder." in key, "all_modules" in key))
    }
    tensors = {name: walk.tensors[last[name]] for name in listed_as.values()}
    stored = {key: _shared(each, tensors[listed_as[key]]) for key, each in walk.tensors.items()}
    details = {key: shown for key in SHOWN if key in entries and (shown := plain(entries[key])) is not NOT_PLAIN}
    details["configuration"] = plain(str(arguments.get("configuration")))
    mirror = _data(entries.get("inference_allowed_mirroring_axes"))
    return FoldCheckpoint(Weights(file, stored, listed_as), prefix, tensors, arguments, mirror, details)


def aliases_of(name: str) -> list[str]:
    """A unit lists its layers again in `all_modules`, and the decoder holds the encoder."""
    again = re.sub(r"\.(conv|norm)\.(?=\w+$)", lambda found: f".all_modules.{int(found[1] == 'norm')}.", name)
    names = list(dict.fromkeys((name, again)))
    return names + [f"decoder.{each}" for each in names if each.startswith("encoder.")]


def _own_name(key: str) -> str:
    name = re.sub(r"^((module|_orig_mod)\.)*(decoder\.(?=encoder\.))?", "", key)
    return re.sub(r"\.all_modules\.(\d)\.(?=\w+$)", lambda found: ".conv." if found[1] == "0" else ".norm.", name)


def _shared(copy: Tensor, listed: Tensor) -> Tensor:
    """The listed tensor stands for those that lie in its very place, so that a save sees that they are unedited."""
    return listed if getattr(copy, "identity", copy) == getattr(listed, "identity", listed) else copy


def _data(root: Any) -> Any:
    """What was pickled, as JSON data. Any other object is None."""
    visits = count()

    def data(value: Any) -> Any:
        if next(visits) > MAX_VALUES:
            raise FormatError(f"its plans have more than {MAX_VALUES:,} values, which is the limit")
        match value:
            case None | int() | float() | str():
                return value
            case Inert("container" | "collections.OrderedDict", items=[]) if value.made_by[0] != "EMPTY_LIST":
                return {key: data(each) for key, each in entries_of(value)}
            case tuple(items) | Inert("container", items=items):
                return [data(each) for each in items]
            case Inert() if is_array(value) and (array := array_of(value)) is not None:
                return data(tuple(array.tolist())) if array.ndim == 1 else None
        return None if (shown := plain(value)) is NOT_PLAIN else shown

    return data(root)
