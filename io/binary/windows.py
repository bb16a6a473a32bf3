"""Windows' calls on files that Python does not offer. Only Windows may call these."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

READ, WRITE, DELETE = 0x80000000, 0x40000000, 0x10000
SHARE_NOTHING, SHARE_ALL = 0, 7
OPEN_EXISTING, OPEN_ALWAYS = 3, 4
HIDDEN, FOLDER, DELETE_ON_CLOSE = 0x2, 0x02000000, 0x04000000
ACCESS_LIST = 4


def create_file(path: Path | str, access: int, share: int = SHARE_ALL, how: int = OPEN_EXISTING, flags: int = 0) -> int:
    """A descriptor from `CreateFileW`, which no child process inherits."""
    if sys.platform != "win32":
        raise NotImplementedError
    import msvcrt

    handle = _create_file()(os.fspath(path), access, share, None, how, flags, None)
    if handle == -1:
        raise OSError(None, ctypes.FormatError(code := ctypes.get_last_error()), os.fspath(path), code)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def copy_access_list(source: Path, target: Path) -> None:
    """Nothing happens on a file system that has none, such as FAT."""
    if sys.platform != "win32":
        raise NotImplementedError
    library, size = ctypes.windll.advapi32, ctypes.c_ulong()
    library.GetFileSecurityW(str(source), ACCESS_LIST, None, 0, ctypes.byref(size))
    descriptor = ctypes.create_string_buffer(size.value)
    if library.GetFileSecurityW(str(source), ACCESS_LIST, descriptor, size, ctypes.byref(size)):
        library.SetFileSecurityW(str(target), ACCESS_LIST, descriptor)


@cache
def _create_file() -> Any:
    if sys.platform != "win32":
        raise NotImplementedError
    word, pointer = ctypes.c_ulong, ctypes.c_void_p
    function = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    function.argtypes = ctypes.c_wchar_p, word, word, pointer, word, word, pointer
    function.restype = ctypes.c_ssize_t
    return function
