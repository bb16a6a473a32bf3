"""`FormatError` and its kinds, and turning the system's errors into them."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from netloupe.engine import NetloupeError
from netloupe.engine.errors import GraphError

FETCH_AGAIN = "The file is cut off or damaged: copy or download it again"
MAKE_ROOM = "Make room, or save to another disk"
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
WRONG_FORM = ArithmeticError, AttributeError, LookupError, TypeError, ValueError
"""What code raises when a file gives it values of another form than it takes."""
SQLITE_REASONS = {
    "SQLITE_BUSY": "another program has locked this database. Close that and try again, or save under another name",
    "SQLITE_FULL": f"the disk is full, or that of the temporary folder. {MAKE_ROOM}",
    "SQLITE_IOERR": "the disk could not be read or written, and may be full. Try again, or save to another disk",
}


class FormatError(NetloupeError):
    """A file that cannot be read or written. A parser gives the reason, and `about` adds the file on the way up."""

    def __init__(self, reason: str, path: Path | None = None) -> None:
        super().__init__(reason, path)
        self.reason, self.path = reason, path

    def __str__(self) -> str:
        sentence = self.reason if self.reason.endswith((".", "?")) else f"{self.reason}."
        return f"{self.path}: {sentence}" if self.path else sentence


class DataLoss(FormatError):
    """A save would drop or replace something that it was not asked to. `save(..., overwrite=True)` goes ahead."""


class FileChanged(DataLoss):
    """A save would replace what another program has done."""


class SourceChanged(FormatError):
    """Values that were to be read on demand are gone. `reopened` carries the edits over to the file as it is now."""

    def __init__(self, reason: str = "", path: Path | None = None) -> None:
        reason = reason or "another program has changed the file since it was opened. Open it again"
        super().__init__(reason, path)


class PartialWeights(FormatError):
    """Weights that would give a mixture of two models. `load(..., partial=True)` binds those that match."""


class NeedsCodec(FormatError):
    """An edited tensor cannot keep its encoding. A save with one of `codecs` can store it."""

    def __init__(self, reason: str, codecs: tuple[str, ...]) -> None:
        super().__init__(reason)
        self.codecs = codecs


class Damaged(FormatError):
    """A database that is broken in a way that SQLite overlooks."""


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into a `FormatError` that names it."""
    try:
        yield
    except FormatError as error:
        error.path = error.path or path
        raise
    except GraphError as error:
        raise FormatError(f"{error}. Mend the graph or export it again", path) from error
    except OSError as error:
        reason = error.strerror or str(error)
        raise FormatError(f"{reason}. {MAKE_ROOM}" if error.errno in NO_ROOM else reason, path) from error
    except sqlite3.Error as error:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        reason = f"{error}. {FETCH_AGAIN}" if is_damage(error) else SQLITE_REASONS.get(code, f"SQLite reports: {error}")
        raise FormatError(reason, path) from error
    except UnicodeEncodeError as error:
        raise FormatError(
            f"{error.object!a:.80} is not valid Unicode, and cannot be stored. Rename it", path
        ) from error
    except UnicodeError as error:
        raise FormatError("it holds text that is not UTF-8. Save it as UTF-8, or fetch it again", path) from error
    except RecursionError as error:
        raise FormatError("it is nested too deeply to be a model", path) from error


@contextmanager
def malformed(what: str) -> Iterator[None]:
    """For code that takes a graph's JSON to be as it was written. Anything may have changed a project's copy."""
    try:
        yield
    except WRONG_FORM as error:
        raise FormatError(f"its {what} is malformed. {FETCH_AGAIN}") from error


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorname", "")
    return isinstance(error, Damaged) or code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def listed(names: list[str], most: int = 5) -> str:
    """The first few of some names, for a message."""
    text = ", ".join(f"'{name}'" for name in names[:most])
    return f"{text} and {len(names) - most} more" if len(names) > most else text
