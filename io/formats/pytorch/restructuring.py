"""Edits that change a zipped checkpoint's pickle: a tensor added, renamed, deleted or retyped, or a NumPy array."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from netloupe.engine import Tensor
from netloupe.engine.arrays import is_float
from netloupe.io.binary.archives import SIGNATURE
from netloupe.io.format import SaveJob
from netloupe.io.formats.pytorch.archive import Archive
from netloupe.io.formats.pytorch.arrays import holding, is_array
from netloupe.io.formats.pytorch.copying import LAYOUT_MARK, Copy, add_member, add_record
from netloupe.io.formats.pytorch.patching import TorchSource, patch
from netloupe.io.formats.pytorch.pickles import Inert
from netloupe.io.formats.pytorch.pickling import CannotPickle, pickled
from netloupe.io.formats.pytorch.state_dicts import NewStorages
from netloupe.io.formats.pytorch.walking import PickleWalker, entries_of


def write_restructured(job: SaveJob, original: TorchSource, names: list[str]) -> bool:
    """The entries of these names are made anew, and all else stays. False if the file has no way to hold that."""
    if original.file.view(0, len(SIGNATURE), "the header") != SIGNATURE:
        return False
    archive = Archive(original.file)
    saved, storages = archive.saved()
    (walk := PickleWalker(storages)).visit("", saved)
    new = NewStorages(taken=storages)
    if not _rearranged(job, original, names, walk, new):
        return False
    # A dict that is reached by two paths has changed under both.
    kept = {name: each for name, each in original.tensors.items() if name not in names}
    (after := PickleWalker(storages, made=new.calls)).visit("", saved)
    wanted = kept | {name: job.tensors[name] for name in names if name in job.tensors}
    if _types(after.tensors) != _types(wanted) or any(after.calls[name] is not walk.calls[name] for name in kept):
        return False
    try:
        data, used = pickled(saved, archive.record("data.pkl").read(2)[1])
    except CannotPickle:
        return False
    root = archive.record("data.pkl").name.removesuffix("data.pkl")
    unused = {member for key, member in storages.items() if key not in used}
    with job.staging.file(job.path).open("w+b") as file:
        with zipfile.ZipFile(file, "w") as written:
            add_record(written, f"{root}data.pkl", len(data), [data])
            for name, member in archive.records.items():
                if name not in ("data.pkl", LAYOUT_MARK) and member not in unused:
                    job.control.report(member.offset, original.file.size, f"Copying {original.file.path.name}")
                    add_member(written, member)
            new.write(written, root, job.control)
        patch(Copy(file), job, kept)
    return True


def _types(tensors: dict[str, Tensor]) -> dict[str, object]:
    return {name: (each.shape, each.dtype) for name, each in tensors.items()}


def _rearranged(job: SaveJob, original: TorchSource, names: list[str], walk: PickleWalker, new: NewStorages) -> bool:
    is_edited = any(job.tensors.get(name, old) is not old for name, old in original.tensors.items())
    # A renamed tensor keeps its storage, and so its ties, unless the edit of another might reach it there.
    former = {} if is_edited else {each: name for name, each in original.tensors.items()}
    changes: dict[Inert, dict[int, tuple[Any, Inert] | None]] = {}
    places = {
        (id(holder), key): place
        for holders in walk.holders.values()
        for holder in holders
        for place, (key, _) in enumerate(entries_of(holder))
    }
    for name in names:
        tensor, around = job.tensors.get(name), list(_around(name, walk))
        if name in original.tensors:
            found = ((holder, places[id(holder), key]) for holder, key in around if (id(holder), key) in places)
            holder, place = next(found, (None, 0))
            if holder is None or place >= len(holder.entries):
                return False
            key, old = holder.entries[place]
            changes.setdefault(holder, {})[place] = (key, _in_place_of(name, old, tensor, new)) if tensor else None
        elif tensor and around:
            holder, key = around[0]
            holder.entries.append((key, walk.calls[former[tensor]] if tensor in former else new.call_for(name, tensor)))
        else:
            return False
    for holder, changed in changes.items():
        holder.entries = [each for place, old in enumerate(holder.entries) if (each := changed.get(place, old))]
    return True


def _around(name: str, walk: PickleWalker) -> Iterator[tuple[Inert, str]]:
    """The dicts that a name may lie in, the innermost first, each with the key that it would have there."""
    parts = name.split(".")
    for depth in reversed(range(len(parts))):
        for holder in walk.holders.get(".".join(parts[:depth]), ()):
            yield holder, ".".join(parts[depth:])


def _in_place_of(name: str, old: Inert, tensor: Tensor, new: NewStorages) -> Inert:
    """A parameter stays a parameter, and an array an array."""
    if is_array(old) and (array := holding(old, tensor.read())):
        return array
    made = new.call_for(name, tensor)
    if "_rebuild_parameter" in old.name and is_float(tensor.dtype):
        made = replace(old, arguments=(made, *old.arguments[1:]))
        new.calls[made] = tensor
    return made
