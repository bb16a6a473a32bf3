"""Tiny models with random weights, built and run by nnU-Net itself."""

import json
import shutil
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from netloupe.engine import Session
from netloupe.engine.pipeline.description import Pipeline
from netloupe.io import load, save

pytest.importorskip("nnunetv2")
import SimpleITK as sitk
import torch
from nnunetv2.inference import predict_from_raw_data
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.training.nnUNetTrainer.variants.network_architecture.nnUNetTrainerBN import nnUNetTrainerBN
from nnunetv2.utilities.label_handling.label_handling import determine_num_input_channels
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore")
PLANS = (Path(__file__).parents[1] / "data/nnunet/residual_regions/plans.json").read_text()
LABELS = {"background": 0, "organ": 1, "lesion": 2}
REGIONS = {"labels": {"background": 0, "all": [1, 2], "core": 2, "ignore": 3}, "regions_class_order": [1, 2]}
FLAT = {
    "conv_op": "torch.nn.Conv2d",
    "norm_op": "torch.nn.InstanceNorm2d",
    "kernel_sizes": 3,
    "strides": [1, 2, [2, 1]],
}
THIN = {"kernel_sizes": [[1, 3, 3], [3, 3, 3], [3, 1, 3]], "strides": [[1, 1, 1], [1, 2, 2], [2, 2, 2]]}
VARIANTS = {
    "plain": {},
    "residual": {"residual": True, "network": THIN},
    "residual of one width": {"residual": True, "network": {"features_per_stage": 4, "stem_channels": 2}},
    "plain 2D": {"network": FLAT},
    "residual 2D": {"residual": True, "network": FLAT},
    "batch norm": {"trainer": nnUNetTrainerBN, "residual": True},
    "no bias or scale": {"network": {"conv_bias": False, "norm_op_kwargs": {}, "nonlin": "torch.nn.ReLU"}},
    "dropout": {"network": {"dropout_op": "torch.nn.Dropout3d", "dropout_op_kwargs": {"p": 0.5}}},
    "no norm": {"network": {"norm_op": None, "nonlin": "torch.nn.GELU", "nonlin_kwargs": {}}},
    "regions and an ignored label": {"dataset": REGIONS, "folds": 2},
    "reoriented by ITK": {"reader": "SimpleITKIOWithReorient", "scheme": "RescaleTo01Normalization"},
    "reoriented by nibabel": {"reader": "NibabelIOWithReorient", "scheme": "CTNormalization"},
    "read by nibabel": {"reader": "NibabelIO", "scheme": "NoNormalization"},
    "half precision": {"convert": torch.Tensor.half, "folds": 2},
    "weights that share nothing": {"convert": torch.Tensor.clone},
}


def make(folder, *, residual=False, network=(), dataset=(), own=(), folds=1, convert=None, **more):
    plans, trainer = json.loads(PLANS), more.get("trainer", nnUNetTrainer)
    configuration = plans["configurations"]["3d_fullres"]
    arguments, is_flat = configuration["architecture"]["arch_kwargs"], network is FLAT
    if not residual:
        arguments["n_conv_per_stage"] = arguments.pop("n_blocks_per_stage")
        configuration["architecture"]["network_class_name"] = (
            "dynamic_network_architectures.architectures.unet.PlainConvUNet"
        )
    arguments |= dict(network)
    schemes = [more.get("scheme", "ZScoreNormalization")] * 3
    configuration |= {"patch_size": [16, 16, 16][is_flat:], "spacing": [1.5, 1.4, 1.9][is_flat:]}
    configuration |= {"normalization_schemes": schemes, "use_mask_for_norm": [True] * 3, **dict(own)}
    plans["image_reader_writer"] = more.get("reader", "SimpleITKIO")
    plans["transpose_forward"], plans["transpose_backward"] = more.get("transposes", ([2, 0, 1], [1, 2, 0]))
    plans["foreground_intensity_properties_per_channel"]["2"] = {}
    dataset = {"channel_names": {"0": "T1"}, "labels": LABELS, "file_ending": ".nii.gz", **dict(dataset)}
    for fold in range(folds):
        torch.manual_seed(fold)
        manager = PlansManager(json.loads(json.dumps(plans)))
        chosen, heads = (
            manager.get_configuration("3d_fullres"),
            manager.get_label_manager(dataset).num_segmentation_heads,
        )
        channels = determine_num_input_channels(manager, chosen, dataset)
        built = trainer.build_network_architecture(manager, chosen, channels, heads, True)
        for name, each in (*built.named_parameters(), *built.named_buffers()):
            if each.is_floating_point():
                each.data = torch.rand_like(each) + 0.5 if "running_var" in name else torch.randn_like(each) * 0.3
        # So that no class wins everywhere.
        [logits] = built.eval()(torch.randn(1, channels, *chosen.patch_size))[0].detach()
        built.decoder.seg_layers[-1].bias.data -= logits.flatten(1).mean(1)
        checkpoint = {
            "network_weights": {key: convert(each) if convert else each for key, each in built.state_dict().items()},
            "optimizer_state": {"state": {0: {"momentum_buffer": torch.ones(3)}}},
            "init_args": {"plans": plans, "configuration": "3d_fullres", "fold": fold, "dataset_json": dataset},
            "trainer_name": trainer.__name__,
            "inference_allowed_mirroring_axes": (1,),
        }
        (folder / f"fold_{fold}").mkdir(parents=True)
        torch.save(checkpoint, folder / f"fold_{fold}/checkpoint_final.pth")
    for name, document in (("plans.json", plans), ("dataset.json", dataset)):
        (folder / name).write_text(json.dumps(document))
    return folder


def predictor_of(folder):
    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), None)
    return predictor


def predict(folder, file, out, previous=None):
    predictor = predictor_of(folder)
    reader = predictor.plans_manager.image_reader_writer_class()
    image, properties = reader.read_images([str(file)])
    # nnU-Net sums in float16, where the Gaussian's corners underflow. With random weights that flips 1% of the labels.
    gaussian = partial(predict_from_raw_data.compute_gaussian, dtype=torch.float32)
    with patch.object(torch, "half", torch.float32), patch.object(predict_from_raw_data, "compute_gaussian", gaussian):
        labels = predictor.predict_single_npy_array(image, properties, previous and reader.read_seg(str(previous))[0])
    reader.write_seg(labels, str(out), properties)
    return np.atleast_3d(sitk.GetArrayFromImage(sitk.ReadImage(out)).T)


def check_logits(model, folder):
    shape = (2, model.graph.types["input"].shape[1], *Pipeline.of(model).patch)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    theirs = predictor_of(folder).network.eval()(torch.from_numpy(x)).detach().numpy()
    assert np.allclose(Session(model, 1).run({"input": x})["logits"], theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_runs_segments_and_saves_back(variant, tmp_path, phantom, segment, agree):
    model = load(folder := make(tmp_path / "model", **VARIANTS[variant]))
    check_logits(model, folder)
    scan = phantom(tmp_path / "a_0000.nii.gz")
    agree(segment(folder, scan), predict(folder, scan, tmp_path / "a.nii.gz"))
    for name in model.graph.weights:
        model.edit(name, model.tensors[name].read() * (1 if "running_var" in name else -1))
    save(model, tmp_path / "edited")
    check_logits(model, tmp_path / "edited")


def test_a_cascade(tmp_path, phantom, segment, agree):
    first = make(tmp_path / "T__P__3d_lowres", own={"spacing": [2.2, 2.2, 2.2]})
    second = make(tmp_path / "T__P__3d_cascade_fullres", own={"previous_stage": "3d_lowres"})
    assert Pipeline.of(load(second)).previous_stage == str(first)
    scan = phantom(tmp_path / "a_0000.nii.gz")
    earlier = predict(first, scan, tmp_path / "first.nii.gz")
    agree(segment(second, scan, earlier), predict(second, scan, tmp_path / "second.nii.gz", tmp_path / "first.nii.gz"))


@pytest.mark.parametrize(("ending", "channels"), [(".png", 3), (".png", 1), (".tif", 1)])
def test_pictures(ending, channels, tmp_path, segment, agree):
    rows = (np.sin(np.arange(30 * 41 * channels) / 11).reshape(30, 41, channels) * 127 + 128).astype(np.uint8)
    Image.fromarray(rows.squeeze()).save(picture := tmp_path / f"a_0000{ending}")
    folder = make(
        tmp_path / "model",
        network=FLAT,
        dataset={"channel_names": dict(enumerate("RGB"[:channels])), "file_ending": ending},
        own={"spacing": [1, 1]},
        reader="NaturalImage2DIO",
        scheme="RGBTo01Normalization",
        transposes=([0, 1, 2], [0, 1, 2]),
    )
    agree(segment(folder, picture), predict(folder, picture, tmp_path / "a.png"))


@pytest.mark.parametrize("source", ["model.zip", "model/fold_0/checkpoint_final.pth"])
def test_what_is_saved_as_a_zip_is_installed_by_nnunet(source, tmp_path, monkeypatch):
    from nnunetv2.model_sharing import model_import

    make(tmp_path / "model")
    shutil.make_archive(tmp_path / "model", "zip", tmp_path, "model")
    (model := load(tmp_path / source)).edit("encoder.stages.1.0.convs.0.norm.weight", 2)
    save(model, tmp_path / "edited.zip")
    monkeypatch.setattr(model_import, "nnUNet_results", str(tmp_path / "results"))
    model_import.install_model_from_zip_file(str(tmp_path / "edited.zip"))
    check_logits(model, next((tmp_path / "results").rglob("plans.json")).parent)
