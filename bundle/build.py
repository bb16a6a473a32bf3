"""Builds the download for this system into dist/. It needs only Python, and makes an environment of its own."""

import platform
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK, DIST = ROOT / "build/bundle", ROOT / "dist"
ENVIRONMENT = WORK / "environment"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
SYSTEM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
PACKAGER = "pyinstaller>=6.16,<7"


def run(module: str, *arguments: str | Path) -> None:
    subprocess.run([PYTHON, "-I", "-m", module, *arguments], check=True, cwd=WORK)


def install(project: str) -> None:
    """From a wheel, into an environment that is made anew whenever pyproject.toml's requirements change."""
    requirements, stamp = repr([tomllib.loads(project)["project"], PACKAGER, sys.version]), ENVIRONMENT / "installed"
    if not stamp.exists() or stamp.read_text("utf-8") != requirements:
        venv.create(ENVIRONMENT, clear=True, with_pip=True)
    for stale in (WORK / "wheel", ROOT / "build/lib"):  # From the second, setuptools would take deleted modules.
        shutil.rmtree(stale, ignore_errors=True)
    run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", WORK / "wheel", ROOT)
    (wheel,) = (WORK / "wheel").iterdir()
    run("pip", "uninstall", "--quiet", "--yes", "netloupe")
    run("pip", "install", "--quiet", "--no-compile", f"{wheel}[all]", PACKAGER)
    stamp.write_text(requirements, "utf-8")


def freeze(folder: Path) -> None:
    frozen = WORK / "frozen"
    run("PyInstaller", "--noconfirm", "--workpath", WORK / "work", "--distpath", frozen, ROOT / "bundle/netloupe.spec")
    if SYSTEM == "macos":
        folder.mkdir()
        (frozen / "Netloupe.app").rename(folder / "Netloupe.app")
    else:
        (frozen / "netloupe").rename(folder)
    shutil.copytree(WORK / "work/netloupe/licences", folder / "licences")
    shutil.copy(ROOT / "bundle/README.txt", folder)


def pack(folder: Path) -> Path:
    """As a tar file where there are links and permissions to keep."""
    DIST.mkdir(exist_ok=True)
    for old in DIST.glob(f"netloupe-*-{SYSTEM}-*"):
        old.unlink()
    if SYSTEM == "windows":
        return Path(shutil.make_archive(str(DIST / folder.name), "zip", folder.parent, folder.name))
    with tarfile.open(archive := DIST / f"{folder.name}.tar.xz", "w:xz", preset=2) as tar:
        tar.add(folder, folder.name, filter=lambda each: each.replace(uid=0, gid=0, uname="", gname="", deep=False))
    return archive


if __name__ == "__main__":
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    version = tomllib.loads(project)["project"]["version"]
    folder = WORK / f"netloupe-{version}-{SYSTEM}-{platform.machine().lower()}"
    shutil.rmtree(folder, ignore_errors=True)
    install(project)
    freeze(folder)
    archive = pack(folder)
    print(f"Saved {archive} ({archive.stat().st_size / 1e6:,.0f} MB)")
