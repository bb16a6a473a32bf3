import os
from contextlib import suppress
from pathlib import Path

import pytest

QUESTION_MARK = "" if os.name == "nt" else "?"
"""For odd names of files, where the system allows it."""


def try_link(path, target):
    """Windows makes symbolic links only for some users, and Wine 8 only pretends to."""
    with suppress(OSError):
        Path(path).symlink_to(Path(target), (Path(path).parent / target).is_dir())
    return Path(path).is_symlink()


def link_or_skip(path, target):
    if not try_link(path, target):
        pytest.skip("symbolic links cannot be made here")
