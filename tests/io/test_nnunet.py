"""nnU-Net's folders, zips and checkpoints. `make test-scans` holds many more against nnU-Net itself."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from netloupe.engine import Session
from netloupe.engine.pipeline.description import Fold, OutputClass, Pipeline
from netloupe.engine.pipeline.steps import Crop, Resample, Transpose, ZScore
from netloupe.io import FormatError, load, save
from netloupe.io.errors import DataLoss

DATA = Path(__file__).parents[1] / "data/nnunet"
WEIGHT, CHECKPOINT = "encoder.stages.0.0.convs.0.conv.weight", "checkpoint_final.pth"


@pytest.fixture
def folder(tmp_path):
    """Of two folds."""
    own = shutil.copytree(DATA / "plain_2d", tmp_path / "Dataset1/Trainer__Plans__2d")
    shutil.copytree(own / "fold_0", own / "fold_1")
    return own


def change_plans(folder, **changes):
    plans = json.loads((folder / "plans.json").read_text())
    plans["configurations"]["2d_bs4"] |= changes
    (folder / "plans.json").write_text(json.dumps(plans))
    return plans


def copies(checkpoint):
    """Of the weight, under all its names."""
    tensors = load(checkpoint, key="network_weights").tensors
    names = (WEIGHT, WEIGHT.replace(".conv.", ".all_modules.0."))
    return np.array([tensors[prefix + name].read() for prefix in ("", "decoder.") for name in names])


@pytest.mark.parametrize("inside", ["", f"fold_0/{CHECKPOINT}"])
@pytest.mark.parametrize("name", ["plain_2d", "residual_regions"])
def test_it_computes_what_nnunet_did(name, inside):
    model, known = load(DATA / name / inside), np.load(DATA / f"{name}.npz")
    assert np.allclose(Session(model).run({"input": known["input"]})["logits"], known["logits"], atol=1e-3)
    assert Pipeline.of(model) == Pipeline.of(load(DATA / name))
    assert {node.scope[0] for node in model.graph.nodes} == {"encoder", "decoder"}


def test_the_plans_become_a_pipeline():
    pipeline = Pipeline.of(load(DATA / "residual_regions"))
    scores = [ZScore("mask", channels=(channel,)) for channel in (0, 1)]
    assert pipeline.steps == (Transpose((0, 2, 1)), Crop(), *scores, Resample((1.3, 1.3, 1.6), thick_slices="auto"))
    assert (pipeline.threshold, pipeline.channels) == (0, ("T1", "T2"))
    assert pipeline.classes[0] == OutputClass("whole organ", 1, (1, 2))


@pytest.mark.parametrize("out", ["Dataset1/Trainer__Plans__2d", "copy", "copy.zip"])
def test_an_edit_reaches_every_alias_of_its_own_fold(folder, tmp_path, out):
    model, before = load(folder), copies(folder / "fold_0" / CHECKPOINT)
    assert Pipeline.of(model).folds == (Fold("fold_0"), Fold("fold_1", "fold_1/"))
    model.edit(f"fold_1/{WEIGHT}", 7)
    save(model, saved := tmp_path / out)
    if out.endswith(".zip"):
        shutil.unpack_archive(saved, tmp_path / "installed")
        [saved] = tmp_path.glob("installed/Dataset501_Phantom/nnUNetTrainer__nnUNetPlans__2d_bs4")
    assert (copies(saved / "fold_1" / CHECKPOINT) == 7).all()
    assert np.array_equal(copies(saved / "fold_0" / CHECKPOINT), before)
    model.undo()
    save(model, tmp_path / out)
    assert np.array_equal(load(tmp_path / out).tensors[f"fold_1/{WEIGHT}"].read(), before[0])


def test_a_lone_checkpoint_becomes_a_folder_and_back(folder, tmp_path):
    save(load(folder / "fold_0" / CHECKPOINT), tmp_path / "made")
    assert json.loads((tmp_path / "made/plans.json").read_text()) == json.loads((folder / "plans.json").read_text())
    (model := load(folder)).edit(WEIGHT, 3)
    with pytest.warns(UserWarning, match="fold_0 alone"):
        save(model, tmp_path / "lone.pth")
    assert (copies(tmp_path / "lone.pth") == 3).all() and load(tmp_path / "lone.pth").graph
    model.edit(f"fold_1/{WEIGHT}", 3)
    with pytest.raises(DataLoss, match="fold_1/"):
        save(model, tmp_path / "lone.pth")


def test_a_project_keeps_the_pipeline_and_goes_back_into_a_folder(folder, tmp_path):
    (model := load(folder)).edit(WEIGHT, 5)
    save(model, project := tmp_path / "a.sqlite")
    assert Pipeline.of(load(project)) == Pipeline.of(model) == Pipeline.of(load(folder, project))
    with pytest.raises(FormatError, match="netloupe convert ORIGINAL"):
        save(load(project), tmp_path / "back")
    save(load(folder, project), tmp_path / "back")
    assert (copies(tmp_path / "back/fold_0" / CHECKPOINT) == 5).all()


def test_another_checkpoint_as_weights_is_not_averaged_with_the_old_folds(folder):
    model = load(folder, folder / "fold_1" / CHECKPOINT)
    assert Pipeline.of(model).folds == (Fold("fold_0"),) and any("'fold_1'" in note for note in model.notes)


def test_another_model_is_not_overwritten(folder, tmp_path):
    with pytest.raises(DataLoss, match="not empty"):
        save(load(DATA / "plain_2d"), folder)
    with pytest.raises(FormatError, match=r"fold_1.*would be mixed"):
        save(load(DATA / "plain_2d"), folder, overwrite=True)
    model = load(folder)
    model.edit(WEIGHT, 1)
    shutil.copy(DATA / "residual_regions/fold_0" / CHECKPOINT, folder / "fold_0")
    with pytest.raises(DataLoss, match="another program"):
        save(model, folder)


def test_a_zip_of_several_configurations_opens_each(folder, tmp_path):
    shutil.copytree(DATA / "residual_regions", folder.with_name("Trainer__Plans__3d_fullres"))
    archive = Path(shutil.make_archive(tmp_path / "all", "zip", tmp_path, "Dataset1"))
    model, inside = load(archive), archive / "Dataset1/Trainer__Plans__2d"
    assert len(Pipeline.of(model).patch) == 3 and str(inside) in model.notes[0]
    save(model, archive)
    assert Pipeline.of(load(inside)) == Pipeline.of(load(folder))


def test_a_zip_with_a_name_that_climbs_is_not_copied(folder, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", folder)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("../note", "")
    with pytest.raises(FormatError, match="outside its folder"):
        save(load(archive), tmp_path / "copy.zip")


def test_the_folds_are_those_that_nnunet_takes(folder):
    shutil.copytree(folder / "fold_0", folder / "fold_all")
    (folder / "fold_0" / CHECKPOINT).rename(folder / "fold_0/checkpoint_best.pth")
    model = load(folder)
    assert Pipeline.of(model).folds == (Fold("fold_1"),) and "'fold_0', 'fold_all'" in model.notes[0]


def test_another_network_opens_as_tensors(folder):
    change_plans(folder, architecture={"network_class_name": "nets.MedNeXt", "arch_kwargs": {}})
    model = load(folder)
    assert model.graph is None and WEIGHT in model.tensors and "MedNeXt" in model.notes[0]


def test_an_unknown_step_is_named(folder):
    change_plans(folder, normalization_schemes=["MyNormalization"])
    assert Pipeline.of(load(folder)).unsupported == ("MyNormalization",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inherits_from": "2d_bs4"}, "inherit from each other"),
        ({"inherits_from": "other"}, "no configuration 'other'"),
        ({"inherits_from": None}, "lack the entry"),
        ({"patch_size": "big"}, "cannot be used"),
        ({"spacing": [-1, 1]}, "spacing"),
        ({"previous_stage": "../../other"}, "cannot name a previous stage"),
    ],
)
def test_broken_plans_are_named(folder, changes, message):
    change_plans(folder, **changes)
    with pytest.raises(FormatError, match=f"{folder.name}.*{message}"):
        load(folder)


@pytest.mark.parametrize("name", ["dataset.json", f"fold_1/{CHECKPOINT}"])
def test_a_cut_off_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:99])
    with pytest.raises(FormatError, match=name.replace("/", ".")):
        load(folder)
