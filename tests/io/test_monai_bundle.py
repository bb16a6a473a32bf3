"""MONAI's bundles. `make test-scans` holds their pipelines against MONAI itself."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from file_system import try_link

from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.steps import Clip, Normalize, Orient, Resample
from netloupe.io import FormatError, load, save

DATA = Path(__file__).parents[1] / "data/monai_bundle"
WEIGHT = "model.0.conv.unit0.conv.weight"
CONFIG = json.loads((DATA / "configs/inference.json").read_text())


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(DATA, tmp_path / "bundle")


def pipeline_with(bundle, **entries):
    (bundle / "configs/inference.json").write_text(json.dumps(CONFIG | entries))
    (bundle / "models/model.ts").unlink(missing_ok=True)  # Its graph would take most of the time.
    return Pipeline.of(load(bundle))


def test_its_configuration_becomes_a_pipeline(bundle):
    pipeline = Pipeline.of(load(bundle))
    assert pipeline.steps == (Orient(), Resample((1.5, 1.5, 2), 1, "first"), Normalize(-100, 300), Clip(0, 1))
    assert (pipeline.patch, pipeline.blend, pipeline.activation) == ((24, 24, 16), "constant", "softmax")
    assert pipeline.names == {0: "background", 1: "organ", 2: "lesion", 3: "cyst"} and not pipeline.unsupported
    (bundle / "configs/inference.json").unlink()
    (bundle / "configs/inference.yaml").write_text(yaml.safe_dump(CONFIG))
    assert Pipeline.of(load(bundle)) == pipeline


def test_references_may_be_nested_or_relative(bundle):
    inferer = {"_target_": "monai.inferers.SlidingWindowInferer", "roi_size": ["@a#b::1", "@#0", "%c"], "overlap": 0}
    assert pipeline_with(bundle, inferer=inferer, a={"b": [0, 8]}, c=16).patch == (8, 8, 16)


def test_an_entry_may_change_an_earlier_one(bundle):
    added = [{"_target_": "ThresholdIntensityd", "keys": "image", "threshold": 0.5, "cval": 0.5}]
    changes = {"inferer#overlap": 0.75, "roi::2": 8, "+preprocessing#transforms": added}
    pipeline = pipeline_with(bundle, **changes)
    assert (pipeline.overlap, pipeline.patch, pipeline.steps[-1]) == ((0.75,), (24, 24, 8), Clip(0.5, None))
    with pytest.raises(FormatError, match="sets 'roi#3'"):
        pipeline_with(bundle, **{"roi#3": 8})


def test_an_argument_may_have_a_value_for_each_key(bundle):
    keys = ["label", "pred"]
    steps = [
        {"_target_": "Activationsd", "keys": keys, "softmax": [False, False], "sigmoid": [False, True]},
        {"_target_": "AsDiscreted", "keys": keys, "argmax": [True, False], "threshold": [None, 0.25]},
    ]
    pipeline = pipeline_with(bundle, postprocessing=steps)
    assert (pipeline.activation, pipeline.threshold, pipeline.unsupported) == ("sigmoid", 0.25, ())


def test_a_threshold_after_the_way_back_is_one_of_logits(bundle):
    steps = [
        {"_target_": "Invertd", "keys": "pred", "transform": "@preprocessing", "nearest_interp": False},
        {"_target_": "Activationsd", "keys": "pred", "sigmoid": True},
        {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.75},
    ]
    pipeline = pipeline_with(bundle, postprocessing=steps)
    assert (pipeline.activation, pipeline.threshold) == ("none", pytest.approx(math.log(3)))


@pytest.mark.parametrize(
    ("step", "named"),
    [
        ({"_target_": "GaussianSmoothd"}, "GaussianSmoothd"),
        ({"_target_": "scripts.Spacingd", "pixdim": 1}, "scripts.Spacingd"),
        ({"_target_": "Spacingd", "pixdim": "$[1] * 3"}, "Spacingd with pixdim=$[1] * 3"),
        ({"_target_": "Spacingd", "pixdim": "@nothing"}, "Spacingd with pixdim=@nothing"),
        ({"_target_": "Spacingd", "pixdim": 1, "mode": 3}, "Spacingd with pixdim=1, mode=3"),
        ({"_target_": "Spacingd", "pixdim": 1, "min_pixdim": 1}, "Spacingd with min_pixdim=1"),
        ({"_target_": "Orientationd", "axcodes": "RAR"}, "Orientationd with axcodes='RAR'"),
        ({"_target_": "CastToTyped", "dtype": "$np.uint8"}, "CastToTyped with dtype=$np.uint8"),
        ({"_target_": "ScaleIntensityd", "_disabled_": "$@x > 1"}, "ScaleIntensityd with _disabled_=$@x > 1"),
        ({"_target_": "Compose", "transforms": [], "_disabled_": "$@x > 1"}, "Compose"),
        ({"_target_": "ScaleIntensityd", "maxv": None}, "ScaleIntensityd with maxv=None"),
        ({"_target_": "GaussianSmoothd", "_disabled_": True}, None),
        ({"_target_": "GaussianSmoothd", "keys": "label"}, None),
    ],
)
def test_a_step_that_is_not_understood_is_named(bundle, step, named):
    steps = [{"_target_": "LoadImaged", "keys": ["image", "label"]}, {"keys": "image"} | step]
    assert pipeline_with(bundle, preprocessing=steps).unsupported == ((named,) if named else ())


@pytest.mark.parametrize(
    ("part", "step", "named"),
    [
        ("preprocessing", {"keys": "imgae"}, "the key imgae of"),
        ("preprocessing", {"keys": ["image", "label"]}, "the key label of"),
        ("preprocessing", {"keys": "pred"}, "the key pred of"),
        ("preprocessing", {"keys": "@imgae_key"}, "the key @imgae_key of"),
        ("preprocessing", {"keys": []}, "without keys"),
        ("preprocessing", {"keys": "imgae", "allow_missing_keys": True}, None),
        ("postprocessing", {"keys": "perd"}, "the key perd of"),
        ("postprocessing", {"key": "pred"}, "without keys"),
        ("postprocessing", {"keys": ["pred", "perd"], "allow_missing_keys": True}, None),
        ("postprocessing", {"keys": "image"}, None),
    ],
)
def test_a_key_that_the_data_lacks_is_refused(bundle, part, step, named):
    """MONAI 1.6.2 raises for just those that are named."""
    found = pipeline_with(bundle, **{f"+{part}#transforms": [{"_target_": "EnsureTyped"} | step]}).unsupported
    assert len(found) == bool(named)
    assert all(named in each and "EnsureTyped" in each and "configs/inference.json" in each for each in found)


@pytest.mark.parametrize("keys", [{"keys": "seg", "allow_missing_keys": True}, {"keys": "image"}])
def test_postprocessing_that_would_all_be_passed_over_is_refused(bundle, keys):
    steps = [{"_target_": "Activationsd", "sigmoid": True} | keys]
    [refusal] = pipeline_with(bundle, postprocessing=steps).unsupported
    assert "never names the prediction" in refusal


def test_the_image_is_the_item_that_is_loaded(bundle):
    load, scale = {"_target_": "LoadImaged", "keys": "scan"}, {"_target_": "ScaleIntensityd", "keys": "image"}
    assert pipeline_with(bundle, preprocessing=[load, scale | {"keys": "scan"}]).steps
    assert not pipeline_with(bundle, preprocessing=[load, scale | {"allow_missing_keys": True}]).steps
    [refusal] = pipeline_with(bundle, preprocessing=[load, scale]).unsupported
    assert refusal == "the key image of ScaleIntensityd in configs/inference.json (the data has scan)"


def test_nothing_is_evaluated(bundle, tmp_path):
    call = f"open({str(mark := tmp_path / 'mark')!r}, 'w')"
    assert pipeline_with(bundle, imports=[f"${call}"], preprocessing=f"${call}", roi=f"${call}").unsupported
    (bundle / "configs/inference.json").unlink()
    (bundle / "configs/inference.yaml").write_text(f"a: !!python/object/apply:open [{mark}, w]")
    with pytest.raises(FormatError, match=r"inference\.yaml cannot be read"):
        load(bundle)
    assert not mark.exists()


def test_references_that_never_end_are_refused(bundle):
    doubling = {f"a{n}": [f"@a{n + 1}"] * 2 for n in range(40)}
    for entries in ({"roi": "@roi"}, {"roi": "@a0", **doubling}):
        with pytest.raises(FormatError, match="refers to itself, or comes to more"):
            pipeline_with(bundle, **entries)


@pytest.mark.parametrize("out", ["bundle", "copy", "copy.zip"])
def test_an_edit_reaches_both_files_of_weights(bundle, tmp_path, out):
    (tmp_path / "private").write_text("")
    is_linked = try_link(bundle / "configs/link.json", tmp_path / "private")
    (model := load(bundle)).edit(WEIGHT, 2)
    save(model, saved := tmp_path / out)
    if out.endswith(".zip"):
        shutil.unpack_archive(saved, tmp_path)
    for name in ("model.ts", "model.pt"):
        assert (load(saved.with_suffix("") / "models" / name).tensors[WEIGHT].read() == 2).all()
    assert (saved.with_suffix("") / "configs/link.json").exists() == (is_linked and out == "bundle")


def test_the_state_dict_counts_where_the_script_is_stale(bundle):
    (state := load(bundle / "models/model.pt")).edit(WEIGHT, 3)
    save(state, bundle / "models/model.pt")
    assert np.all(load(bundle).tensors[WEIGHT].read() == 3)


def test_without_a_script_it_says_how_to_make_one(bundle):
    (bundle / "models/model.ts").unlink()
    model = load(bundle)
    assert model.graph is None and WEIGHT in model.tensors and "ckpt_export" in model.notes[0]
