"""What PyInstaller puts into the download. `build.py` runs this."""

import re
import runpy
import sys
from importlib.metadata import distributions, files, version
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, copy_metadata
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

import netloupe.resources

# Tables of operators and formats import their modules by name, so all of Netloupe's are listed.
OURS = [".".join(each.with_suffix("").parts).removesuffix(".__init__") for each in files("netloupe") if each.suffix == ".py"]
IMPORTED_BY_NAME = ["soundfile", "soxr", "tokenizers"]
# Packages look up their own versions, and each other's.
METADATA = [entry for each in distributions() for entry in copy_metadata(each.name)]
# readline is under the GPL.
UNUSED_MODULES = ["readline", "_curses", "tkinter", "setuptools", "huggingface_hub", "PySide6.QtNetwork", "PySide6.QtTest"]
UNUSED_FILES = re.compile(
    r"Qt6?(Quick|Qml|Network|Pdf|VirtualKeyboard|Egl)|opengl32sw"
    r"|PySide6/(Qt/)?translations/"
    r"|/plugins/(egldeviceintegrations|generic|networkinformation|tls)/"
    r"|/plugins/.*(eglfs|linuxfb|minimal|vkkhr|vnc|qpdf|virtualkeyboard)"
    r"|libonnxruntime\.(so|[\d.]*dylib)|capi/onnxruntime\.dll"  # For C programs. Python's module has its own copy.
    r"|nibabel/.*tests/|distributed/http/static/|dist-info/(direct_url\.json|RECORD)"
)
# What Python needs, and the few of Qt's that desktops often lack. The rest must match the user's drivers and fonts.
LINUX_LIBRARIES = ["ssl", "crypto", "sqlite3", "ffi", "lzma", "bz2"]
LINUX_LIBRARIES += [f"xcb-{name}" for name in ("cursor", "icccm", "image", "keysyms", "render-util", "util")]


def icon():
    """PyInstaller makes the system's own format from it."""
    (image := QImage(1024, 1024, QImage.Format.Format_ARGB32)).fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(str(Path(netloupe.resources.__file__).parent / "icons/netloupe.svg")).render(painter)
    image.save(path := str(Path(workpath, "netloupe.png")))
    return path


found = Analysis(
    ["launcher.py"],
    hiddenimports=OURS + IMPORTED_BY_NAME,
    excludes=UNUSED_MODULES,
    datas=collect_data_files("netloupe.resources") + METADATA,
    # The sources too: they name the kernels' cache, and child processes run some of them.
    module_collection_mode={"netloupe": "pyz+py"},
)
if sys.platform == "linux":
    found.exclude_system_libraries([f"lib{name}.so*" for name in LINUX_LIBRARIES])
binaries, datas = (
    [each for each in entries if not UNUSED_FILES.search(Path(each[0]).as_posix())]
    for entries in (found.binaries, found.datas)
)
sources = [Path(source) for _, source, kind in found.pure + binaries + datas if source and kind != "SYMLINK"]
runpy.run_path(str(Path(SPECPATH, "licences.py")))["gather"](sources, Path(workpath, "licences"))

# Each program's name, and whether it has a console. Only Windows needs two.
PROGRAMS = {"win32": {"netloupe": True, "netloupe-window": False}, "darwin": {"netloupe": False}}
modules, picture = PYZ(found.pure), icon()
programs = [
    EXE(modules, found.scripts, name=name, console=console, icon=picture, exclude_binaries=True, upx=False)
    for name, console in PROGRAMS.get(sys.platform, {"netloupe": True}).items()
]
folder = COLLECT(*programs, binaries, datas, name="netloupe", upx=False)
if sys.platform == "darwin":
    BUNDLE(folder, name="Netloupe.app", icon=picture, version=version("netloupe"))
