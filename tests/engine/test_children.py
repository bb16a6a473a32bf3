import subprocess
import sys

from netloupe.engine import children

SCRIPT = """
import importlib.util, os, sys
print(*sys.argv[1:], os.environ["GREETING"], *(name for name in sys.argv[1].split() if importlib.util.find_spec(name)))
"""


def test_a_child_imports_as_its_parent_does_but_not_from_the_working_folder(tmp_path, monkeypatch):
    for name in ("added", "working", "beside"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").touch()
    (script := tmp_path / "beside/script.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path / "working")
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setattr(sys, "path", ["", ".", str(tmp_path / "working"), str(tmp_path / "added"), *sys.path])
    child = children.start(script, "working added beside", variables={"GREETING": "finds"}, stdout=subprocess.PIPE)
    assert child.communicate(timeout=60)[0].strip() == b"working added beside finds added"
