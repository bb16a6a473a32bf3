"""A seeded monkey on every kind of document. `make test-stress` lets it stay longer than it does in CI."""

import gc
import os
import shutil
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from documents import DOCUMENTS, opened, write_files
from faults import write_network
from monkey import Monkey

from netloupe.engine import NetloupeError, Stopped
from netloupe.gui.state.workers import TaskQueue

ACTS = int(os.environ.get("NETLOUPE_MONKEY", "20"))
SEEDS = [int(each) for each in os.environ.get("NETLOUPE_MONKEY_SEEDS", "1").split()]
ACTS_BETWEEN_CHECKS = 20
long = pytest.mark.skipif("NETLOUPE_MONKEY" not in os.environ, reason="it is left to `make test-stress`")
SLOW = "example", "example-scans", "theme-system", "theme-dark", "theme-light"


def doing(document, *ids):
    """The last command is left under way."""

    def enter(user, folder):
        DOCUMENTS[document](user, folder)
        for id in ids:
            user.wait()
            user.window.commands.refresh()
            assert user.window.commands.by_id[id].isEnabled(), id
            user.window.commands.by_id[id].trigger()

    return enter


def comparing_files(user, folder):
    workspace = opened(user, folder / "net.onnx", "compare-file", inputs={"x": folder / "scan.npy"})
    user.choose_file(folder / "channel.onnx")
    assert workspace.comparing.result


STATES = [
    doing("network", "precision-float16", "select-slice"),
    doing("scans", "overlay-labels", "hide-class"),
    doing("network", "train"),
    doing("scans", "segment-rest"),
    comparing_files,
]
"""Those in which some command is enabled that is in none of the documents as they open."""
FIRST = "fold-tensors"
"""Sorting disables it, and the order outlives the document."""


@pytest.fixture(autouse=True)
def restless_threads():
    """In a longer stay, threads take turns very often, so that a race shows."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5 if "NETLOUPE_MONKEY" in os.environ else usual)
    yield
    sys.setswitchinterval(usual)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("documents"))
    return folder


@pytest.fixture
def monkey(newcomer, originals, tmp_path, monkeypatch, seed):
    """Any error but a `NetloupeError` is a fault, even if a dialog or a panel shows it as a message."""
    monkeypatch.chdir(folder := shutil.copytree(originals, tmp_path / "files"))
    monkey, submit = Monkey(newcomer, folder, seed), TaskQueue.submit

    def watched(queue, work, *arguments, **options):
        def perform(control):
            try:
                return work(control)
            except Exception as error:
                if not (isinstance(error, NetloupeError | Stopped) or control.stopped):
                    monkey.note(error)
                raise

        return submit(queue, perform, *arguments, **options)

    def enter(state):
        """On files that no earlier act has saved over, and with the docks that it has closed."""
        monkey.settle()
        newcomer.workspace.document.close()
        newcomer.bench.reset_layout()
        monkey.settle()
        monkeypatch.chdir(tmp_path)  # Windows cannot remove the working folder.
        shutil.rmtree(folder)
        monkeypatch.chdir(shutil.copytree(originals, folder))
        monkey.log.append(state.__name__)
        state(newcomer, folder)

    monkeypatch.setattr(TaskQueue, "submit", watched)
    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(play=lambda *_: None, stop=lambda: None))
    monkey.enter = enter
    return monkey


@pytest.fixture
def faultless(monkey, monkeypatch):
    def check():
        assert not monkey.faults, "\n\n".join(monkey.faults.values())

    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: monkey.note(error))
    return check


@long
@pytest.mark.qt_no_exception_capture
@pytest.mark.parametrize("seed", SEEDS)
def test_every_command_is_reached(monkey, faultless):
    def waiting():
        return [id for id in monkey.enabled() if id not in monkey.reached and id != "quit"]

    for state in (*STATES, *DOCUMENTS.values()):
        monkey.enter(state)
        while ids := waiting():
            model = monkey.user.model
            for id in sorted(monkey.random.sample(ids, len(ids)), key=lambda id: id != FIRST):
                if monkey.user.model is model and id in monkey.enabled():
                    monkey.trigger(id)
                    monkey.answer()
                    monkey.check()
                    ids.remove(id)
            if ids:  # An earlier one has disabled them.
                monkey.enter(state)
    monkey.enter(DOCUMENTS["checkpoint"])
    monkey.trigger("quit")
    faultless()
    assert not monkey.window.isVisible()
    missed = sorted(monkey.window.commands.by_id.keys() - monkey.reached.keys())
    assert not missed, f"add a state that enables them to STATES: {missed}"


@pytest.mark.qt_no_exception_capture
@pytest.mark.parametrize("document", DOCUMENTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_monkey_breaks_nothing(monkey, faultless, document, seed):
    monkey.random.seed(f"{document} {seed}")
    model = None
    for _ in range(ACTS // ACTS_BETWEEN_CHECKS):
        if not model or monkey.user.model is not model:
            monkey.enter(DOCUMENTS[document])
            model = monkey.user.model
        for _ in range(ACTS_BETWEEN_CHECKS):
            monkey.act(spared=("quit", *SLOW))
        monkey.check()
    faultless()


@long
def test_opening_and_closing_forty_models_leaves_memory_flat(newcomer, tmp_path):
    np.savez(checkpoint := tmp_path / "large.npz", w=np.ones((2000, 1000), np.float32))
    files, models, resident = [write_network(tmp_path / "net.onnx"), checkpoint], [], []
    for number in range(40):
        newcomer.workspace.open(files[number % 2])
        newcomer.wait()
        models.append(weakref.ref(newcomer.model))
        if number % 10 == 0:
            newcomer.command("backward")
        newcomer.command("close")
        if number in (9, 39):
            gc.unfreeze()
            gc.collect()
            resident.append(psutil.Process().memory_info().rss)
    assert not [model for model in models if model()]
    # Keeping the fifteen checkpoints would take 120 MB.
    assert resident[1] - resident[0] < 40e6
