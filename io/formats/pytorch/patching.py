"""The one writer of PyTorch's files: a copy in which only the edited elements, and their CRCs, are new."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from netloupe.engine import Tensor
from netloupe.engine.arrays import bits_differ
from netloupe.engine.model.boxes import slices
from netloupe.io.binary.archives import Member
from netloupe.io.binary.files import MappedFile
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import SaveJob
from netloupe.io.formats.pytorch.copying import Copy, copied
from netloupe.io.formats.pytorch.sparse import Sparse
from netloupe.io.formats.pytorch.tensors import Quantized
from netloupe.io.formats.pytorch.views import StorageView, blocks

Edit = tuple[str, StorageView, Tensor]
"""A tensor's name, where it is stored, and what is to be there."""


@dataclass(frozen=True)
class TorchSource:
    file: MappedFile
    tensors: Mapping[str, Tensor]
    """As they were read, by the file's own names."""
    is_flat: bool = False
    """Whether the file is a state dict and nothing more."""


def write_patched(job: SaveJob, original: TorchSource) -> None:
    with copied(original.file, job.staging.file(job.path), job.control) as copy:
        patch(copy, job, original.tensors)


def patch(copy: Copy, job: SaveJob, stored: Mapping[str, Tensor]) -> None:
    edits, unedited = defaultdict[Member, list[Edit]](list), defaultdict[Member, list[Edit]](list)
    for edit in _edits(job, stored):
        edits[edit[1].storage].append(edit)
    for name, old in stored.items():
        if isinstance(old, StorageView) and old.storage in edits and job.tensors.get(name, old) is old:
            unedited[old.storage].append((name, old, old))
    for storage, its_edits in edits.items():
        with copy.changing(storage) as start:
            for _, view, tensor in its_edits:
                job.control.check()
                _write(copy, start, view, tensor)
            if lost := [name for name, view, tensor in its_edits if not _holds(copy, start, view, tensor)]:
                raise FormatError(
                    f"elements of {listed(lost)} share their place in the file with others that now have other "
                    "values. Make them equal, or save as .sqlite or .safetensors"
                )
            if reached := [name for name, view, _ in unedited[storage] if not _holds(copy, start, view, view)]:
                job.warn(f"The edit of '{its_edits[0][0]}' also changes {listed(reached)}, in the same storage.")


def _edits(job: SaveJob, stored: Mapping[str, Tensor]) -> Iterator[Edit]:
    for name, old in stored.items():
        if (new := job.tensors.get(name, old)) is old:
            continue
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise FormatError(f"the file fixes the shape and the type of '{name}'. Save as .sqlite or .safetensors")
        if isinstance(old, StorageView):
            yield name, old, new.sliceable()
        elif isinstance(old, Quantized):
            yield name, *old.holding(name, new, job.warn)
        elif isinstance(old, Sparse):
            yield name, *old.holding(new)
        elif bits_differ(old.read(), new.read()).any():
            raise FormatError(f"'{name}' cannot be changed in this file. Save as .sqlite or .safetensors")


def _write(copy: Copy, start: int, view: StorageView, tensor: Tensor) -> None:
    """Only the elements that differ, so that the edit of an alias stays."""
    source = view.sliceable()
    for box in blocks(view):
        part, new = view.within(box), tensor.read(slices(box))
        if (changed := bits_differ(source.read(slices(box)), new)).any():
            data = bytearray(copy.read(start + part.extent.start, len(part.extent)))
            part.laid_over(data)[changed] = new[changed]
            copy.write(start + part.extent.start, data)


def _holds(copy: Copy, start: int, view: StorageView, tensor: Tensor) -> bool:
    tensor = tensor.sliceable()
    for box in blocks(view):
        part = view.within(box)
        stored = part.laid_over(copy.read(start + part.extent.start, len(part.extent)))
        if bits_differ(stored, tensor.read(slices(box))).any():
            return False
    return True
