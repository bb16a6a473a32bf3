"""Whatever has happened to the cache, a kernel gives the right answer, and its files are mended."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from netloupe.engine import warmup
from netloupe.engine.kernels import cache

SCRIPT = """
import numpy
from netloupe.engine.kernels.elementwise.functions import erf
print(f"{erf(numpy.full(64, 0.5, 'f')).mean():.4f}")
"""
DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:100]),
    "overwritten in the middle": lambda file: file.write_bytes(
        (data := file.read_bytes())[:-900] + bytes(800) + data[-100:]
    ),
    "deleted": lambda file: file.unlink(),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    warmup.warm_up()
    copy = shutil.copytree(cache.cache_folder(), tmp_path / cache.cache_folder().name)
    monkeypatch.setattr(cache, "cache_folder", lambda: copy)
    assert warmup.is_warm()
    return copy


def erf_of_a_half(home, **variables):
    environment = os.environ | {cache.FOLDER_VARIABLE: str(home), **variables}
    done = subprocess.run([sys.executable, "-P", "-c", SCRIPT], env=environment, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


@pytest.mark.parametrize(
    ("damage", "suffix"), [("emptied", "nbi"), ("cut", "nbc"), ("overwritten in the middle", "nbc"), ("deleted", "nbc")]
)
def test_a_damaged_kernel_is_compiled_again(folder, damage, suffix):
    DAMAGE[damage](file := next(folder.glob(f"*/functions._erf-*.{suffix}")))
    damaged = file.exists() and file.read_bytes()
    assert not warmup.is_warm()
    assert erf_of_a_half(folder.parent) == "0.5205"
    assert file.read_bytes() != damaged


def test_kernels_follow_the_text_of_their_sources_and_not_their_place(folder, tmp_path):
    moved = shutil.copytree(Path(warmup.__file__).parent, tmp_path / "moved/netloupe/engine", copy_function=shutil.copy)
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*.nb?")}
    assert erf_of_a_half(tmp_path, PYTHONPATH=str(tmp_path / "moved")) == "0.5205"
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nb?")} == before
    with (moved / "kernels/simd/compiler.py").open("a") as source:
        source.write("# Changed\n")
    assert erf_of_a_half(tmp_path, PYTHONPATH=str(tmp_path / "moved")) == "0.5205"
    assert len(list(tmp_path.glob("kernels-*"))) == 2


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (home := tmp_path / "a file").touch()
    assert erf_of_a_half(home) == "0.5205"


def test_kernels_load_from_the_cache_without_the_compiler():
    warmup.warm_up()
    script = "import sys; from netloupe.engine import warmup; warmup.load_kernels(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-P", "-c", script], check=True, capture_output=True, text=True).stdout
    assert "numba" in modules.split() and "numba.np.arraymath" not in modules.split()
