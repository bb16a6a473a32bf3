"""What Qt needs from the system. Without it Qt aborts the process, so this is checked first, and without Qt."""

import ctypes
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import NetloupeError

# Each library, and the Debian or Ubuntu package that has it.
ALWAYS = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11.so.6": "libx11-6",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libfreetype.so.6": "libfreetype6",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
}
FOR_X11 = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render.so.0": "libxcb-render0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-shm.so.0": "libxcb-shm0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}
FOR_WAYLAND = {"libwayland-client.so.0": "libwayland-client0", "libwayland-cursor.so.0": "libwayland-cursor0"}
WITHOUT_DISPLAY = "Without one, `netloupe info`, `run`, `edit`, `convert` and `render` still work."


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY")) or _has_wayland()


def missing_packages() -> list[str]:
    """The Debian packages that this machine lacks, for pictures and for a window."""
    libraries = ALWAYS | FOR_X11 | (FOR_WAYLAND if _has_wayland() else {}) if sys.platform == "linux" else {}
    return [package for library, package in libraries.items() if not _loads(library)]


def check_for_pictures() -> None:
    if sys.platform == "linux":
        _require(ALWAYS)


def check_for_window() -> None:
    if sys.platform != "linux":
        return
    platform, display = os.environ.get("QT_QPA_PLATFORM", ""), os.environ.get("DISPLAY")
    if platform and not platform.startswith(("xcb", "wayland")):
        _require(ALWAYS)
    elif not platform.startswith("xcb") and _has_wayland():
        _require(ALWAYS | FOR_WAYLAND)
    elif not display:
        raise NetloupeError(f"There is no display for the window: DISPLAY is not set. {WITHOUT_DISPLAY}")
    else:
        _require(ALWAYS | FOR_X11)
        if not _x_server_answers():
            raise NetloupeError(f"The display '{display}' cannot be reached. Check DISPLAY. {WITHOUT_DISPLAY}")


def _require(libraries: Mapping[str, str]) -> None:
    if missing := [library for library in libraries if not _loads(library)]:
        raise NetloupeError(
            f"Qt needs system libraries that are not installed: {', '.join(missing)}. On Debian or Ubuntu, run: "
            f"sudo apt-get install {' '.join(libraries[library] for library in missing)}"
        )


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _has_wayland() -> bool:
    name = os.environ.get("WAYLAND_DISPLAY")
    return bool(name and Path(os.environ.get("XDG_RUNTIME_DIR", ""), name).exists())


def _x_server_answers() -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    # A connection that works is left open: a server whose last client leaves resets, and would refuse Qt meanwhile.
    return not xcb.xcb_connection_has_error(connection)
