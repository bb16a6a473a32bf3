"""A pipeline from flags."""

import numpy as np
import pytest
from building import model_of, node

from netloupe.engine import ValueType
from netloupe.engine.pipeline.description import Fold, OutputClass, Pipeline
from netloupe.engine.pipeline.options import BadOption, pipeline_for
from netloupe.engine.pipeline.steps import Clip, Crop, Normalize, Orient, Resample, Transpose, ZScore


def model(*shape, op="Relu"):
    return model_of([node(op, "x", "y")], types={"x": ValueType(np.dtype(np.float32), shape)})


def test_a_plain_model_gets_its_patch_and_threshold_from_the_graph():
    texts = {"normalise": "nonzero", "clip": "0.5%:99.5%", "spacing": "2", "orientation": "ras", "overlap": " "}
    pipeline = pipeline_for(model(1, 2, 8, 6, 4, op="Sigmoid"), texts | {"classes": "core,oedema=4"})
    assert pipeline.steps == (Orient(), Resample((2, 2, 2), 1, "first"), Clip(0.5, 99.5, True), ZScore("nonzero"))
    assert (pipeline.patch, pipeline.threshold, len(pipeline.channels)) == ((8, 6, 4), 0.5, 2)
    assert pipeline.classes == (OutputClass("core", 1), OutputClass("oedema", 4))
    flat = pipeline_for(model(1, 1, "h", "w"), {"patch": "8x6", "spacing": "1,2", "activation": "sigmoid"})
    assert (flat.steps, flat.threshold) == ((Transpose((2, 1, 0)), Resample((0, 1, 2), 1, "first")), 0)


def test_flags_change_a_models_own_steps_in_place():
    steps = Transpose((2, 1, 0)), Crop(), Clip(0, 9), Normalize(1, 2), Resample((1, 1, 1), thick_slices="auto")
    Pipeline((4, 4, 4), steps, folds=(Fold("fold_0"), Fold("fold_1", "1/"))).keep_in(own := model(1, 1, 4, 4, 4))
    texts = {"foreground": "none", "clip": ":5", "normalise": "3:4,5:6", "spacing": "3", "folds": "1", "mirror": "all"}
    pipeline = pipeline_for(own, texts)
    normalised = Normalize(3, 4, channels=(0,)), Normalize(5, 6, channels=(1,))
    assert pipeline.steps == (steps[0], Clip(None, 5), *normalised, Resample((3, 3, 3), thick_slices="auto"))
    assert (pipeline.folds, pipeline.mirror) == ((Fold("fold_1", "1/"),), (0, 1, 2))
    assert pipeline_for(own, {}, afresh=True).steps == ()


@pytest.mark.parametrize(
    "flag",
    [
        "patch ",
        "patch 0x1x1",
        "patch 9",
        "clip 1%:5",
        "clip 5:1",
        "clip :",
        "spacing nan",
        "orientation RLS",
        "mirror 3",
        "normalise 1:0",
        "blend soft",
        "activation relu",
        "classes a=-1",
        "axes 0,0,1",
    ],
)
def test_a_bad_text_names_its_option(flag):
    option, text = flag.split(" ")
    with pytest.raises(BadOption) as caught:
        pipeline_for(model(1, 1, "d", "h", "w"), {"patch": "4x4x4", option: text})
    assert caught.value.option == option
