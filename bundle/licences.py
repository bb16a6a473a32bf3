"""Gathers the licence of everything that the download carries, into a folder for each package."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.request import urlretrieve

NOTICE = re.compile(r"licen[cs]e|copying|notice|/sboms/", re.IGNORECASE)
QT = ("pyside6_essentials", "shiboken6")
"""Their wheels name the LGPL, but lack its text, and that of the GPL, which it amends."""
GNU_TEXTS = (
    "file:///usr/share/common-licenses/{0}-3" if sys.platform == "linux" else "https://www.gnu.org/licenses/{1}-3.0.txt"
)


def gather(sources: list[Path], out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    carried = {source.resolve() for source in sources}
    for package in distributions():
        files = {Path(str(each.locate())).resolve() for each in package.files or ()}
        # PyInstaller's loader is in every program.
        if package.name != "netloupe" and (files & carried or package.name == "pyinstaller"):
            _copy_notices(package, out / f"{package.name}-{package.version}")
        carried -= files
    python = sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib")
    _copy(next(Path(python).glob("LICENSE*.txt")), out / f"Python-{sys.version.split()[0]}/LICENSE.txt")
    if sys.platform == "linux":
        for name in _debian_packages(carried):
            _copy(Path("/usr/share/doc", name, "copyright"), out / name / "copyright")


def _copy_notices(package: Distribution, out: Path) -> None:
    notices = [each for each in package.files or () if NOTICE.search(str(each)) and each.suffix not in (".py", ".pyc")]
    for each in notices:
        _copy(Path(str(each.locate())), out.joinpath(*each.parts[1:] or each.parts))
    if package.name.lower().replace("-", "_") in QT:
        out.mkdir(parents=True, exist_ok=True)
        for name in ("GPL", "LGPL"):
            urlretrieve(GNU_TEXTS.format(name, name.lower()), out / f"{name}-3.0.txt")
    elif not notices:
        raise SystemExit(f"{package.name} comes without a licence, so the download cannot carry it.")
    # It names the authors, the licence and where the sources are.
    (out / "METADATA").write_text(package.read_text("METADATA") or "", "utf-8")


def _debian_packages(files: set[Path]) -> Iterator[str]:
    for file in files:
        if ".so" in file.suffixes and file.is_relative_to("/usr/lib"):
            # By the end of its path, since dpkg may know it under /lib.
            owner = subprocess.check_output(["dpkg", "--search", f"*/{file.parent.name}/{file.name}"], text=True)
            yield owner.partition(":")[0]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
