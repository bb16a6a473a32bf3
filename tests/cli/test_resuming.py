"""Training is never thrown away, and resumes whole."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tiny import netloupe, node, two_layers, write_onnx

from netloupe.engine import SGD, InputError, Session, Trainer
from netloupe.io import autosave, load, resume_training, save

FLAGS = "--loss l1 --minimizer sgd --lr 0.02 --momentum 0.9 --batch 2 --shuffle 7 --freeze a"


@pytest.fixture(autouse=True)
def data(here):
    two_layers()
    x, y = np.random.default_rng(1).normal(size=(2, 5, 4)).astype(np.float32)
    np.savez("d.npz", x=x, y=y)
    Path("cases").mkdir()
    for number in range(5):
        np.save(f"cases/{number}_x.npy", x[number])
        np.save(f"cases/{number}_y.npy", y[number])


def state(path):
    model = load(path)
    return {name: each.read().tobytes() for name, each in model.tensors.items()}, list(model.training.losses)


@pytest.mark.parametrize("source", ["--data d.npz", "--data cases --mean 3"])
def test_a_project_goes_on_with_no_other_setting_also_after_a_move(source, here, monkeypatch):
    netloupe(f"train m.onnx {source} {FLAGS} --steps 7 --out whole.sqlite")
    netloupe(f"train m.onnx {source} {FLAGS} --steps 3 --out p.sqlite")
    monkeypatch.chdir(here.parent)
    monkeypatch.chdir(shutil.move(here, f"{here}-moved"))
    netloupe("train p.sqlite --steps 2 --out p.sqlite")
    list(resume_training(model := load("p.sqlite")).train(2))
    save(model, "p.sqlite")
    assert state("p.sqlite") == state("whole.sqlite") and len(state("p.sqlite")[1]) == 7


def test_flags_change_only_what_they_name():
    netloupe(f"train m.onnx --data d.npz {FLAGS} --steps 1 --out p.sqlite")
    netloupe("train p.sqlite --lr 0.5 --steps 1 --out p.sqlite")
    model = load("p.sqlite")
    assert (model.training.steps, resume_training(model).minimizer) == (2, SGD(rate=0.5, momentum=0.9))
    assert list(model.training.auxiliary) == ["b"]
    netloupe("train p.sqlite --ignore-settings --data d.npz --steps 1 --out p.sqlite")
    assert list(load("p.sqlite").training.auxiliary) == ["a", "b"]


def test_arrays_of_a_script_are_not_guessed_at():
    list(Trainer(model := load("m.onnx"), dict(np.load("d.npz")), SGD(), frozen=["a"]).train(1))
    save(model, "p.sqlite")
    assert "--data" in netloupe("train p.sqlite --steps 1 --out p.sqlite", 2)
    netloupe("train p.sqlite --data d.npz --steps 1 --out p.sqlite")
    assert list(load("p.sqlite").training.auxiliary) == ["b"]


def test_the_destination_is_checked_before_the_first_step():
    netloupe("train m.onnx --data d.npz --steps 2 --out p.sqlite")
    for out in ("p.sqlite", "nowhere/p.sqlite", "p.mnn"):
        assert "step 1" not in netloupe(f"train m.onnx --data d.npz --steps 1 --out {out}", 2)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("name", "out"), [("SIGTERM", "p.sqlite"), ("SIGHUP", "p.onnx")])
def test_a_signal_saves_a_training_that_goes_on_exactly(name, out):
    line = f"train m.onnx --data d.npz {FLAGS} --threads 1 --steps 10000000 --out {out}"
    with subprocess.Popen([sys.executable, "-P", "-m", "netloupe.cli", *line.split()], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.send_signal(number := getattr(signal, name))
        assert job.wait(60) == 128 + number
    project = out if out == "p.sqlite" else "p-recovered.sqlite"
    netloupe(f"train {project} --steps 1 --out {project}")
    netloupe(f"train m.onnx --data d.npz {FLAGS} --steps {load(project).training.steps} --out whole.sqlite")
    assert state(project) == state("whole.sqlite")


@pytest.mark.skipif(os.name != "nt", reason="only Windows has Ctrl+Break")
def test_ctrl_break_saves_a_training(monkeypatch):
    step = Trainer.step

    def interrupted(trainer, control):
        result = step(trainer, control)
        signal.raise_signal(signal.SIGBREAK)
        return result

    monkeypatch.setattr(Trainer, "step", interrupted)
    netloupe("train m.onnx --data d.npz --steps 10000000 --out p.sqlite", 128 + signal.SIGBREAK)
    assert load("p.sqlite").training.steps


@pytest.mark.parametrize("out", ["p.sqlite", "p.onnx"])
def test_it_is_saved_on_the_way(out, monkeypatch):
    monkeypatch.setattr(autosave, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(autosave, "LEAST_WORK_PER_SAVE", 0)
    step, on_disk = Trainer.step, []

    def looking(trainer, control):
        on_disk.extend(load(path).training.steps for path in Path().glob("p*.sqlite"))
        return step(trainer, control)

    monkeypatch.setattr(Trainer, "step", looking)
    netloupe(f"train m.onnx --data d.npz --steps 4 --out {out}")
    assert on_disk == [1, 2, 3] and [path.name for path in Path().glob("p*")] == [out]


def test_it_goes_elsewhere_if_the_destination_fails(monkeypatch):
    netloupe("convert m.onnx p.sqlite")
    step = Trainer.step

    def meddling(trainer, control):
        (other := load("p.sqlite")).take_snapshot(f"at {trainer.steps_taken}")
        save(other, "p.sqlite")
        return step(trainer, control)

    monkeypatch.setattr(Trainer, "step", meddling)
    assert "saved as p-recovered.sqlite" in netloupe("train p.sqlite --data d.npz --steps 2 --out p.sqlite", 2)
    assert load("p-recovered.sqlite").training.steps == len(load("p.sqlite").snapshots) == 2


@pytest.mark.parametrize("frozen", [["mean", "var"], ["var"]])
@pytest.mark.parametrize("shared", [False, True])
def test_frozen_running_statistics_are_those_that_training_uses(frozen, shared):
    x, ones = np.random.default_rng(0).normal(5, 3, (4, 2, 6)).astype("f"), np.ones(2, "f")
    nodes = [
        node("Identity", ["var"], ["copy"]),
        node("BatchNormalization", ["x", "scale", "shift", "mean", "copy" if shared else "var"], ["y"]),
    ]
    weights = {"scale": ones, "shift": 0 * ones, "mean": 0 * ones, "var": ones}
    model = load(write_onnx("n.onnx", nodes if shared else nodes[1:], {"x": x}, weights))
    expected = (Session(model).run({"x": x})["y"] ** 2).mean()
    [step] = Trainer(model, {"x": x, "y": 0 * x}, SGD(), frozen=frozen, batch_statistics=True).train(1)
    assert step.loss == pytest.approx(expected) and model.edited == ["scale", "shift"]
    if shared:
        with pytest.raises(InputError, match="'var' is shared"):
            Trainer(model, {"x": x, "y": x}, SGD(), batch_statistics=True)
