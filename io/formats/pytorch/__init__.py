"""PyTorch's files, read and written without PyTorch. This module has the format of `torch.save`."""

from dataclasses import replace
from pathlib import Path

from netloupe.engine import ArrayTensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.files import MappedFile
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import listed
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.formats.pytorch.checkpoints import is_checkpoint, saved_in
from netloupe.io.formats.pytorch.patching import TorchSource, write_patched
from netloupe.io.formats.pytorch.restructuring import write_restructured
from netloupe.io.formats.pytorch.state_dicts import TYPES, write_state_dict
from netloupe.io.formats.pytorch.walking import contents_of, is_flat


class PyTorch(Format):
    name = "pytorch"
    title = "PyTorch checkpoint"
    suffixes = (".pth", ".pt", ".bin", ".ckpt")
    keeps_graph = False
    dtypes = TYPES

    def recognises(self, probe: Probe) -> bool:
        return is_checkpoint(probe)

    def read(self, path: Path) -> Contents:
        saved, storages = saved_in(file := MappedFile(path))
        contents = contents_of(saved, storages)
        return replace(contents, original=TorchSource(file, contents.tensors, is_flat(saved)))

    def holds(self, graph: GraphSource | None) -> bool:
        return True

    def write(self, job: SaveJob) -> None:
        """A patched copy of the model's checkpoint if it has one that still fits, and otherwise a new state dict."""
        if isinstance(original := job.original, TorchSource):
            if not (misfits := _misfits(job, original)):
                job.leave_out([name for name in job.tensors if name not in original.tensors])
                write_patched(job, original)
                return
            if write_restructured(job, original, misfits):
                job.leave_out([name for name in job.tensors if job.graph and name not in original.tensors])
                return
            if not original.is_flat:
                what = (
                    f"for the sake of {listed(misfits, 3)} it is written as a flat state dict, "
                    f"without the nesting and the other values of {original.file.path.name}"
                )
                if job.path.resolve() == original.file.target:
                    job.lose(what, "Save under another name")
                else:
                    job.warn(f"{job.path.name}: {what}.")
        elif job.graph:
            job.warn("A state dict holds the tensors alone, without the graph.")
        names = job.state_dict_names or {name: name for name in job.tensors}
        kept = set(names.values())
        job.leave_out([name for name in job.tensors if name not in kept and name in job.edited])
        write_state_dict(job, {key: job.tensors[name] for key, name in names.items() if name in job.tensors})


def _misfits(job: SaveJob, original: TorchSource) -> list[str]:
    """The tensors whose change takes more than new bytes in a storage. A graph's own are not meant for it."""
    old, new = ({name: (t.shape, t.dtype) for name, t in each.items()} for each in (original.tensors, job.tensors))
    arrays = {
        name for name, t in original.tensors.items() if isinstance(t, ArrayTensor) and job.tensors.get(name) is not t
    }
    return [name for name in (old if job.graph else old | new) if old.get(name) != new.get(name) or name in arrays]
