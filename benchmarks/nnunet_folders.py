"""nnU-Net model folders with random weights, built by nnU-Net itself, and its own predictor.

As a script, it predicts: `nnunet_folders.py MODEL SCANS OUT [PREVIOUS]`.
"""

import json
import sys
from pathlib import Path
from typing import Any

ARCHITECTURES = "dynamic_network_architectures.architectures.unet"
CT = {"mean": 50.0, "std": 70.0, "percentile_00_5": -110.0, "percentile_99_5": 190.0}


def configuration(
    patch: tuple[int, ...],
    spacing: tuple[float, ...],
    schemes: list[str],
    features: list[int],
    *,
    residual: bool = False,
) -> dict[str, Any]:
    rank, stages = len(patch), len(features)
    network = {
        "n_stages": stages,
        "features_per_stage": features,
        "conv_op": f"torch.nn.modules.conv.Conv{rank}d",
        "kernel_sizes": [[3] * rank] * stages,
        "strides": [[1] * rank] + [[2] * rank] * (stages - 1),
        "n_blocks_per_stage" if residual else "n_conv_per_stage": [2] * stages,
        "n_conv_per_stage_decoder": [2] * (stages - 1),
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{rank}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    result = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": patch,
        "spacing": spacing,
        "normalization_schemes": [f"{scheme}Normalization" for scheme in schemes],
        "use_mask_for_norm": [scheme == "ZScore" for scheme in schemes],
        "architecture": {
            "network_class_name": f"{ARCHITECTURES}.{'ResidualEncoderUNet' if residual else 'PlainConvUNet'}",
            "arch_kwargs": network,
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        },
    }
    for kind, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        options = {"is_seg": kind == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        result |= {f"resampling_fn_{kind}": "resample_data_or_seg_to_shape", f"resampling_fn_{kind}_kwargs": options}
    return result


def write_models(
    folder: Path,
    configurations: dict[str, dict[str, Any]],
    classes: int,
    *,
    folds: int = 1,
    mirror: tuple[int, ...] | None = None,
    transpose: tuple[int, ...] = (0, 1, 2),
    reader: str = "SimpleITKIO",
    **dataset: Any,
) -> list[Path]:
    """One for each configuration. `dataset` changes the entries of dataset.json."""
    import torch
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.label_handling.label_handling import determine_num_input_channels
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    channels = len(next(iter(configurations.values()))["normalization_schemes"])
    labels = {"background": 0} | {f"organ {label}": label for label in range(1, classes)}
    names = {str(number): f"channel {number}" for number in range(channels)}
    dataset = {"channel_names": names, "labels": labels, "file_ending": ".nii.gz"} | dataset
    plans = {
        "dataset_name": "Dataset001_Random",
        "plans_name": "nnUNetPlans",
        "image_reader_writer": reader,
        "transpose_forward": transpose,
        "transpose_backward": [transpose.index(axis) for axis in range(3)],
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": dict.fromkeys(names, CT),
        "configurations": configurations,
    }
    plans, models = json.loads(json.dumps(plans)), []
    torch.manual_seed(0)
    for name, each in plans["configurations"].items():
        models.append(model := folder / f"nnUNetTrainer__nnUNetPlans__{name}")
        manager = PlansManager(json.loads(json.dumps(plans)))
        sizes = (
            determine_num_input_channels(manager, name, dataset),
            manager.get_label_manager(dataset).num_segmentation_heads,
        )
        for fold in range(folds):
            checkpoint = {
                "network_weights": get_network_from_plans(
                    *each["architecture"].values(), *sizes, True, True
                ).state_dict(),
                "trainer_name": "nnUNetTrainer",
                "inference_allowed_mirroring_axes": mirror,
                "init_args": {"configuration": name, "plans": plans, "dataset_json": dataset},
            }
            (model / f"fold_{fold}").mkdir(parents=True)
            torch.save(checkpoint, model / f"fold_{fold}/checkpoint_final.pth")
        (model / "plans.json").write_text(json.dumps(plans))
        (model / "dataset.json").write_text(json.dumps(dataset))
    return models


def predict(model: str, scans: str, out: str, previous: str | None = None) -> None:
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cpu"), perform_everything_on_device=False, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(model, None)
    Path(out).mkdir()
    predictor.predict_from_files_sequential(scans, out, folder_with_segs_from_prev_stage=previous)


if __name__ == "__main__":
    predict(*sys.argv[1:])
