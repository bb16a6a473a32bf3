"""What the formats of PyTorch's programs share: they are saved as a patched copy of their file."""

from netloupe.io.format import Format, SaveJob
from netloupe.io.formats.pytorch.patching import TorchSource, write_patched


class ProgramFormat(Format):
    """Gives `write` to a format whose tensors lie in an `Archive`. Its `read` goes like this:

        archive = Archive(MappedFile(path))
        saved, storages = archive.saved("constants")    # or archive.nested(record).saved()
        tensors = {
            "a": rebuilt("a", part_of_saved, storages),                                     # from a pickle
            "b": storage_view("b", archive.record(record), dtype, offset, shape, strides),  # from a raw record
        }
        return Contents(tensors, GraphSource(self.name, ...), original=TorchSource(archive.file, tensors))

    List the views of equal `identity` once. Views that overlap otherwise need nothing: an edit reaches them all.
    Provide `state_dict_names` too, so that a new state dict is one that `load_state_dict` takes.
    """

    needs_original = fixed_tensors = True

    def write(self, job: SaveJob) -> None:
        assert isinstance(job.original, TorchSource)
        job.leave_out([name for name in job.tensors if name not in job.original.tensors])
        write_patched(job, job.original)
