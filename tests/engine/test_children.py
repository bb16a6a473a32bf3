import subprocess
import sys

import pytest

from netloupe.engine import Control, Stopped, children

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


SERVER = """
import os, pickle, sys, time
while word := sys.stdin.buffer.readline().strip():
    answer = b"\\0" + pickle.dumps(os.getpid())
    sys.stdout.buffer.write({b"hang": b"Timeout!" + answer, b"cut": answer[:-2], b"crash": b""}.get(word, answer))
    sys.stdout.buffer.flush()
    if word in (b"cut", b"crash"):
        os._exit(1)
    time.sleep(600 * (word == b"hang"))
"""


def test_a_worker_is_kept_until_it_fails_and_its_last_words_are_no_answer(tmp_path):
    (script := tmp_path / "server.py").write_text(SERVER)
    worker = children.Worker(script)

    def asked(word):
        with worker.turn() as ask:
            return ask(word + b"\n")

    served = [asked(b"who")]
    assert asked(b"who") == served[0]
    for failure in (b"hang", b"cut", b"crash"):
        assert asked(failure) is None
        served.append(asked(b"who"))
    with pytest.raises(KeyboardInterrupt), worker.turn():
        raise KeyboardInterrupt
    served.append(asked(b"who"))
    assert all(served) and len(set(served)) == 5


def test_a_child_is_waited_for_and_killed_when_stopped_or_late(tmp_path):
    (script := tmp_path / "nap.py").write_text("import sys, time; time.sleep(float(sys.argv[1])); sys.exit(7)")
    children.finish(child := children.start(script, "0.1"), (control := Control()).check)
    assert child.returncode == 7
    with pytest.raises(TimeoutError):
        children.finish(late := children.start(script, "60"), control.check, 0)
    control.stop()
    with pytest.raises(Stopped):
        children.finish(stopped := children.start(script, "60"), control.check)
    assert {late.returncode, stopped.returncode}.isdisjoint({None, 0, 7})
