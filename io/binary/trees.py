"""The files of a folder or of a zip, by their paths inside it."""

from pathlib import Path

from netloupe.engine.memory import MB, size_text
from netloupe.io.binary.archives import SIGNATURE, NestedFile, members
from netloupe.io.binary.files import MappedFile, head_of
from netloupe.io.errors import FormatError, about

MAX_TEXT_BYTES = 16 * MB


def zip_around(path: Path) -> Path | None:
    """The zip that a path such as `models.zip/liver` leads into."""
    file = None if path.exists() else next((each for each in path.parents if each.is_file()), None)
    return file if file and head_of(file).startswith(SIGNATURE) else None


class Tree:
    """`path` is a folder, a zip, or a folder inside a zip. Each file is opened once."""

    def __init__(self, path: Path) -> None:
        archive = None if path.is_dir() else zip_around(path) or path
        self.path, self.is_zip = path, archive is not None
        prefix = "" if archive in (None, path) else f"{path.relative_to(archive or path).as_posix()}/"
        found = members(archive).items() if archive else ()
        self._members = {
            name.removeprefix(prefix): each
            for name, each in found
            if name.startswith(prefix) and not name.endswith("/") and not name.startswith("__MACOSX/")
        }
        self._opened: dict[str, MappedFile] = {}

    def names(self, folder: str = "", depth: int = 1) -> list[str]:
        """Of the files up to so deep below `folder`, which is empty or ends in a slash."""
        if self.is_zip:
            names = [name for name in self._members if name.startswith(folder)]
            return sorted(name for name in names if name.count("/") < folder.count("/") + depth)
        found = (each for level in range(depth) for each in (self.path / folder).glob("*/" * level + "*"))
        return sorted(each.relative_to(self.path).as_posix() for each in found if each.is_file())

    def has(self, name: str) -> bool:
        return name in self._members if self.is_zip else (self.path / name).is_file()

    def is_inside(self, name: str) -> bool:
        """False for a link that leads out of the folder."""
        return self.is_zip or (self.path / name).resolve().is_relative_to(self.path.resolve())

    def file(self, name: str) -> MappedFile:
        if not self.has(name):
            raise FormatError(f"it lacks {name}. Copy or download the whole folder again", self.path)
        if name not in self._opened:
            with about(self.path / name):
                if not self.is_zip and name.endswith((".pth", ".pt", ".ts")):
                    head_of(self.path / name)  # It names what a failed download leaves in place of a large file.
                self._opened[name] = NestedFile(self._members[name]) if self.is_zip else MappedFile(self.path / name)
        return self._opened[name]

    def text(self, name: str) -> bytes:
        if self.has(name) and self._size(name) > MAX_TEXT_BYTES:
            raise FormatError(f"{name} may have at most {size_text(MAX_TEXT_BYTES)}")
        return bytes((file := self.file(name)).view(0, file.size, name))

    def _size(self, name: str) -> int:
        return self._members[name].size if self.is_zip else (self.path / name).stat().st_size
