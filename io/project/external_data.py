"""Payloads that s4nnc keeps outside the table: after the database in the same file, or in a file beside it."""

from pathlib import Path

from netloupe.io.binary.files import MappedFile, data_file, side_file
from netloupe.io.errors import FormatError


class ExternalData:
    """Maps its file at once, as a save may replace that. If it is missing, the tensors can still be listed."""

    def __init__(self, path: Path, user_version: int, database_bytes: int) -> None:
        self._file: MappedFile | None = None
        self._start, self.problem = 0, ""
        # Other programs number their schemas there.
        self.is_trailer = database_bytes <= user_version <= path.stat().st_size
        if self.is_trailer:
            self._file, self._start = MappedFile(path), user_version
            return
        try:
            self._file = data_file(side_file(path, f"{path.name}-tensordata"))
        except FormatError as error:
            self.problem = f"{error.path.name}: {error.reason}" if error.path else error.reason

    def ends_before(self, offset: int) -> bool:
        return self._file is not None and self._file.size < self._start + offset

    def view(self, offset: int, length: int, what: str) -> memoryview:
        if self._file is None:
            raise FormatError(f"{what} cannot be read: {self.problem}")
        return self._file.view(self._start + offset, length, what)
