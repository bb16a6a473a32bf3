"""One configuration of nnU-Net's plans, with the data set's labels, and the network that it names."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from netloupe.engine import InputError
from netloupe.engine.pipeline.description import OutputClass
from netloupe.io.errors import FormatError, listed
from netloupe.io.formats.nnunet.network import ACTIVATIONS, Architecture

BLOCKS = {"PlainConvUNet": "n_conv_per_stage", "ResidualEncoderUNet": "n_blocks_per_stage"}
"""By class, the argument that gives the length of each stage."""
NORMS = "InstanceNorm", "BatchNorm"
MAX_ANCESTORS = 64
KNOWN_ARGUMENTS = {
    *("n_stages", "features_per_stage", "conv_op", "kernel_sizes", "strides", "n_conv_per_stage_decoder", "conv_bias"),
    *("norm_op", "norm_op_kwargs", "dropout_op", "dropout_op_kwargs", "nonlin", "nonlin_kwargs", "deep_supervision"),
    *("stem_channels", *BLOCKS.values()),
}


class UnknownNetwork(Exception):
    """Its tensors still open. The message ends a sentence."""


@contextmanager
def reading_plans() -> Iterator[None]:
    """The plans are taken as they should be, and whatever then fails is put down to them."""
    try:
        yield
    except KeyError as error:
        raise FormatError(f"its plans or its dataset.json lack the entry {error!s:.80}") from error
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError, InputError) as error:
        raise FormatError(f"its plans or its dataset.json cannot be used ({str(error).rstrip('.'):.200})") from error


class Plans:
    def __init__(self, plans: Any, dataset: Any, name: str) -> None:
        self.whole, self.dataset = plans, dataset
        self.configuration: dict[str, Any] = {}
        known, seen = plans["configurations"], list[str]()
        while name:
            if name in seen:
                raise FormatError(f"its configurations inherit from each other: {listed(seen)}")
            if len(seen) > MAX_ANCESTORS:
                raise FormatError(f"a configuration may inherit through {MAX_ANCESTORS} others, and not more")
            if name not in known:
                raise FormatError(f"its plans have no configuration '{name:.80}', only {listed(list(known))}")
            self.configuration = known[name] | self.configuration
            seen.append(name)
            name = known[name].get("inherits_from")

    @property
    def channels(self) -> tuple[str, ...]:
        names = self.dataset["modality" if "modality" in self.dataset else "channel_names"]
        return tuple(str(names[key]) for key in sorted(names, key=int))

    @property
    def labels(self) -> dict[str, tuple[int, ...]]:
        """Without the one that marks what is not annotated."""
        found = self.dataset["labels"].items()
        return {name: tuple(map(int, v if isinstance(v, list) else [v])) for name, v in found if name != "ignore"}

    @property
    def has_regions(self) -> bool:
        return any(len(members) > 1 for members in self.labels.values())

    @property
    def classes(self) -> tuple[OutputClass, ...]:
        """One for each head."""
        if not self.has_regions:
            names = {label: name for name, (label,) in self.labels.items()}
            return tuple(OutputClass(names[label], head) for head, label in enumerate(sorted(names)))
        regions = [(name, members) for name, members in self.labels.items() if any(members)]
        if len(order := self.dataset["regions_class_order"]) != len(regions):
            raise ValueError(f"regions_class_order has {len(order)} labels for {len(regions)} regions")
        return tuple(OutputClass(name, int(order[head]), members) for head, (name, members) in enumerate(regions))

    def architecture(self, weights: Collection[str]) -> Architecture:
        """nnUNetTrainerBN swaps the plans' norm for another, which only the weights show."""
        kind, given = self._arguments()
        if kind not in BLOCKS:
            raise UnknownNetwork(f"Netloupe builds {' and '.join(BLOCKS)}, and this is a {kind:.80}")
        norm, activation = (str(given.get(key) or "").rpartition(".")[2] for key in ("norm_op", "nonlin"))
        of_norm, of_activation = given.get("norm_op_kwargs") or {}, given.get("nonlin_kwargs") or {}
        odd = [name for name, value in given.items() if name not in KNOWN_ARGUMENTS and value]
        odd += [norm] * (norm[:-2] not in ("", *NORMS)) + [activation] * (activation not in ACTIVATIONS)
        odd += [name for name in of_activation if name not in ("inplace", "negative_slope")]
        if odd:
            raise UnknownNetwork(f"Netloupe does not know {listed(odd)} in its architecture")
        has_statistics = any(name.endswith(".norm.running_var") for name in weights)
        stages, rank = int(given["n_stages"]), len(self.configuration["patch_size"])

        def each_stage(key: str, count: int = stages) -> list[Any]:
            return [given[key]] * min(count, 99) if isinstance(given[key], int) else list(given[key])

        def sizes(key: str) -> list[list[int]]:
            return [[each] * rank if isinstance(each, int) else each for each in each_stage(key)]

        foreground = {label for members in self.labels.values() for label in members} - {0}
        return Architecture.from_json(
            {
                "channels": len(self.channels) + (len(foreground) if self.configuration.get("previous_stage") else 0),
                "heads": len(self.classes),
                "features": (features := each_stage("features_per_stage")),
                "kernels": sizes("kernel_sizes"),
                "strides": sizes("strides"),
                "encoder": each_stage(BLOCKS[kind]),
                "decoder": each_stage("n_conv_per_stage_decoder", stages - 1),
                "stem": 0 if kind == "PlainConvUNet" else given.get("stem_channels") or features[0],
                "bias": bool(given.get("conv_bias")),
                "norm": "BatchNorm" if has_statistics else norm[:-2],
                "epsilon": of_norm.get("eps", 1e-5),
                "affine": bool(of_norm.get("affine", has_statistics)),
                "activation": activation,
                "slope": of_activation.get("negative_slope", 0.01),
            }
        )

    def _arguments(self) -> tuple[str, dict[str, Any]]:
        """The class, and its arguments. Plans from before 2.3 state them in other terms."""
        own = self.configuration
        if "architecture" in own:
            return own["architecture"]["network_class_name"].rpartition(".")[2], own["architecture"]["arch_kwargs"]
        stages = range(min(len(own["n_conv_per_stage_encoder"]), 99))
        return own["UNet_class_name"], {
            "n_stages": len(stages),
            "features_per_stage": [
                min(own["UNet_base_num_features"] * 2**i, own["unet_max_num_features"]) for i in stages
            ],
            "kernel_sizes": own["conv_kernel_sizes"],
            "strides": own["pool_op_kernel_sizes"],
            **dict.fromkeys(BLOCKS.values(), own["n_conv_per_stage_encoder"]),
            "n_conv_per_stage_decoder": own["n_conv_per_stage_decoder"],
            "conv_bias": True,
            "norm_op": f"InstanceNorm{len(own['patch_size'])}d",
            "norm_op_kwargs": {"affine": True},
            "nonlin": "LeakyReLU",
        }
