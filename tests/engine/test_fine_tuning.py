"""Fine-tuning on patches of whole scans."""

from itertools import islice

import numpy as np
import pytest
from labelled_scans import case, write_network

from netloupe.engine import Adam, FineTuner, InputError, Objective, ScanSetup
from netloupe.engine.pipeline.description import Fold, OutputClass, Pipeline
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.engine.pipeline.steps import Transpose
from netloupe.engine.training import labelled_scans
from netloupe.engine.training.held_out import BEST
from netloupe.engine.training.scan_setup import parse_held_out, parse_labels
from netloupe.io import load, save

CASES = {
    name: lambda seed=seed: (Scan(case(seed)[0][None], np.eye(4)), case(seed)[1], None)
    for seed, name in enumerate("abc")
}


@pytest.fixture
def make(tmp_path):
    def model(heads=3, **pipeline):
        made = load(write_network(tmp_path / "net.onnx", heads))
        Pipeline(**{"patch": (6, 6, 6), "steps": (Transpose((2, 0, 1)),), **pipeline}).keep_in(made)
        return made

    return model


def tuner_of(model, rate=0.2, **scans):
    return FineTuner(model, CASES, Adam(rate=rate), scans=ScanSetup(**{"held_out": ("c",), **scans}), threads=1)


def dice_of(model, label):
    segmenter, (scan, labels, _) = Segmenter(model, threads=1), CASES["c"]()
    ours, theirs = segmenter.segment(segmenter.prepare(scan)) == label, labels == label
    return 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())


@pytest.mark.parametrize(("heads", "labels"), [(3, ""), (3, "0,4,1"), (2, "1,4"), (2, "0,1,4")])
def test_it_learns_the_files_own_labels_and_scores_as_at_inference(make, heads, labels):
    tuner = tuner_of(model := make(heads), labels=parse_labels(labels))
    list(tuner.train(40))
    found = {each.name: each.dice for each in tuner.scores.best.classes}
    assert found == pytest.approx({f"class {label}": dice_of(model, label) for label in (1, 4)})
    assert tuner.scores.scores[0].dice < 0.2 and min(found.values()) > 0.9


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_a_share_of_the_patches_has_foreground_and_each_lies_on_its_labels(make, share):
    patches = tuner_of(make(patch=(1, 1, 1)), foreground=share).examples.take(range(200))
    assert share <= (patches["y"] > 0).mean() <= share + 0.1
    patches = tuner_of(make(patch=(12, 6, 5), mirror=(0, 2)), foreground=share).examples.take(range(20))
    assert np.abs(patches["x"] - np.take([0, 2, -2], patches["y"])).max() < 1.6


def test_the_best_weights_are_kept_and_undo_gives_the_last(make):
    tuner = tuner_of(model := make(), score_every=10)
    for step in tuner.train(40):
        if step.number == 31:
            model.edit("w", -model.tensors["w"].read())
            tuner.minimizer = Adam(rate=1e-6)
    assert [each.step for each in tuner.scores.scores] == [0, 10, 20, 30, 40] and tuner.scores.best.step < 40
    assert (dice_of(model, 1) + dice_of(model, 4)) / 2 == pytest.approx(tuner.scores.best.dice) and not model.snapshots
    model.undo()
    assert dice_of(model, 1) < 0.1


def test_an_interrupted_training_goes_on_exactly(make, tmp_path, monkeypatch):
    list((straight := tuner_of(whole := make(), score_every=2)).train(8))
    list(islice(tuner_of(part := make(), score_every=2).train(8), 5))
    assert BEST in part.snapshots
    save(part, tmp_path / "part.sqlite")
    monkeypatch.setattr(labelled_scans, "MEMORY_SHARE", 0)
    list((resumed := tuner_of(part := load(tmp_path / "part.sqlite"), score_every=2)).train(3))
    assert np.array_equal(part.tensors["w"].read(), whole.tensors["w"].read())
    assert resumed.scores == straight.scores and len(resumed.scores.scores) == 5


def test_the_other_folds_are_left_out_from_the_first_step(make):
    model = make(folds=(Fold("fold_0"), Fold("fold_1", "fold_1/")))
    model.commit("Add a fold", {"fold_1/w": model.tensors["w"]})
    tuner = tuner_of(model)
    assert len(Pipeline.of(model).folds) == 2 and "first fold" in tuner.notes[0]
    tuner.step()
    assert Pipeline.of(model).folds == (Fold("fold_0"),)


def test_a_label_may_be_merged_or_ignored(make):
    tuner = tuner_of(make(2), labels=parse_labels("0+1,4"))
    list(tuner.train(30))
    assert [each.name for each in tuner.scores.best.classes] == ["class 4"] and tuner.scores.best.dice > 0.9
    tuner = tuner_of(make(2, ignore=4), foreground=1)
    assert set(np.unique(tuner.examples.take(range(40))["y"])) == {-1, 0, 1}
    list(tuner.train(30))
    assert tuner.scores.best.dice > 0.9


@pytest.mark.parametrize(
    ("scans", "message"),
    [
        ({}, "labels of a hold 4, but the model's channels stand for 0,1,2"),
        ({"labels": ((0,), (1,))}, "3 output channels"),
        ({"labels": ((1,), (0,), (4,))}, "must come first"),
        ({"held_out": ("d",)}, "no case 'd'"),
        ({"held_out": ("a", "b", "c")}, "No case is left"),
        ({"foreground": 2}, "from 0 to 1"),
    ],
)
def test_choices_that_do_not_fit_are_refused(make, scans, message):
    with pytest.raises(InputError, match=message):
        tuner_of(make(classes=tuple(OutputClass(str(n), n) for n in range(3))), **scans)


@pytest.mark.parametrize(
    ("text", "cases", "count"), [("20%", 10, 2), ("0.2", 2, 1), ("0.9", 3, 2), ("0", 5, 0), ("20%", 1, 0)]
)
def test_a_share_is_held_out(text, cases, count):
    setup = ScanSetup(held_out_share=parse_held_out(text)[1])
    assert len(labelled_scans.held_out_names([f"case {n}" for n in range(cases)], setup)) == count


def test_dice_without_the_background_or_unlabelled_cells():
    generator = np.random.default_rng(0)
    logits, labels = generator.standard_normal((2, 3, 9)), generator.integers(-1, 3, (2, 1, 9))

    def naive(y):
        p, t = np.exp(y) / np.exp(y).sum(1, keepdims=True) * (labels >= 0), labels == np.arange(3)[:, None]
        return 1 - ((2 * (p * t).sum(2) + 1e-5) / ((p + t).sum(2) + 1e-5))[:, 1:].mean()

    loss, gradient = Objective("y", "dice", labels, background=False, partial=True).measure(logits, labels)
    steps = np.eye(logits.size).reshape(-1, *logits.shape) * 1e-6
    assert np.isclose(loss, naive(logits))
    assert np.allclose(gradient.ravel(), [(naive(logits + step) - naive(logits - step)) / 2e-6 for step in steps])


def test_no_steps_only_score_the_held_out_cases(make):
    tuner = tuner_of(make())
    assert not list(tuner.train(0)) and [each.step for each in tuner.scores.scores] == [0]
