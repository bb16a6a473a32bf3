"""What is measured: single layers of many shapes, and whole networks. They are PyTorch modules, exported to ONNX."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    published: bool = False
    """It keeps its own initialisation, without which a deep network overflows."""

    def module(self):
        """With seeded weights."""
        torch.manual_seed(0)
        module = self.build().eval()
        for name, parameter in module.named_parameters():
            if parameter.ndim == 1 or not name.endswith("weight"):
                nn.init.normal_(parameter, float(name.endswith("weight")), 0.1)
            elif not self.published:
                nn.init.kaiming_normal_(parameter)
        return module

    def export(self, path, *, folded=True):
        """The module, written to `path` with the input `x` and the output `y`.

        Folding merges batch norms into convolutions, as for deployment, and so loses the parameters' names.
        """
        module = self.module()
        with warnings.catch_warnings(action="ignore"):
            options = {"input_names": ["x"], "output_names": ["y"], "do_constant_folding": folded, "opset_version": 17}
            torch.onnx.export(module, (torch.zeros(self.shape),), path, dynamo=False, **options)
        return module


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def layers(shape, kernel, *, kind=nn.Conv3d, widths=None, **options):
    """Three convolutions with a ReLU after each, so that the change of layout at the ends does not decide."""
    widths = (shape[1], *(widths or [shape[1]] * 3))

    def build():
        convolutions = [kind(a, b, kernel, **options) for a, b in pairwise(widths)]
        return nn.Sequential(*(layer for convolution in convolutions for layer in (convolution, nn.ReLU())))

    return Workload(build, shape)


class Level(nn.Module):
    """One level of a U-Net in the manner of nnU-Net, with all the levels below it."""

    def __init__(self, inputs, width, *deeper, stride=1):
        super().__init__()
        self.enter = self.block(inputs, width, stride)
        self.below = Level(width, *deeper, stride=2) if deeper else None
        if deeper:
            self.rise, self.leave = nn.ConvTranspose3d(deeper[0], width, 2, 2), self.block(2 * width, width, 1)

    @staticmethod
    def block(inputs, width, stride):
        return nn.Sequential(
            *(nn.Conv3d(inputs, width, 3, stride, 1), nn.InstanceNorm3d(width, affine=True), nn.LeakyReLU()),
            *(nn.Conv3d(width, width, 3, 1, 1), nn.InstanceNorm3d(width, affine=True), nn.LeakyReLU()),
        )

    def forward(self, x):
        x = self.enter(x)
        return self.leave(torch.cat([self.rise(self.below(x)), x], 1)) if self.below else x


def unet():
    return nn.Sequential(Level(1, 32, 64, 128, 256), nn.Conv3d(32, 3, 1))


class Shortcut(nn.Module):
    def __init__(self, kind, inputs, width):
        super().__init__()
        stride = width // inputs
        self.first, self.second = kind(inputs, width, 3, stride, 1), kind(width, width, 3, 1, 1)
        self.around = kind(inputs, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.second(self.first(x).relu()) + self.around(x)).relu()


def resnet(*stem, pool):
    """ResNet-18 with its batch norms folded away, as it is deployed."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = [Shortcut(type(stem[0]), a, b) for a, b in pairwise(widths)]
    return nn.Sequential(*stem, *blocks, pool, nn.Flatten(), nn.Linear(512, 400))


LAYERS = {
    "3×3×3, 16 channels": layers((1, 16, 64, 64, 64), 3, padding=1),
    "3×3×3, 64 channels": layers((1, 64, 32, 32, 32), 3, padding=1),
    "3×3×3, 256 channels, small": layers((1, 256, 6, 14, 14), 3, padding=1),
    "3×3×3, 20 channels, odd, batch 3": layers((3, 20, 21, 33, 39), 3, padding=1),
    "3×3×3, 50 channels, no padding": layers((1, 50, 30, 35, 41), 3),
    "3×3×3, dilation 2": layers((1, 32, 32, 48, 48), 3, padding=2, dilation=2),
    "3×3×3, 4 groups": layers((1, 128, 16, 28, 28), 3, padding=1, groups=4),
    "3×3×3, stride 2": layers((2, 24, 45, 61, 53), 3, widths=(48, 96), stride=2, padding=1),
    "1×3×3": layers((1, 48, 16, 56, 56), (1, 3, 3), padding=(0, 1, 1)),
    "3×1×1": layers((1, 144, 16, 28, 28), (3, 1, 1), padding=(1, 0, 0)),
    "5×5×5": layers((1, 32, 32, 32, 32), 5, padding=2),
    "pointwise": layers((2, 100, 12, 30, 30), 1),
    "depthwise": layers((1, 54, 16, 56, 56), 3, padding=1, groups=54),
    "transposed 4×4×4": layers((1, 64, 12, 12, 12), 4, kind=nn.ConvTranspose3d, widths=(48, 24), stride=2, padding=1),
    "2D 3×3": layers((4, 64, 56, 56), 3, kind=nn.Conv2d, padding=1),
}
NETWORKS = {
    "3D U-Net": Workload(unet, (1, 1, 64, 64, 64)),
    "R3D-18": Workload(
        lambda: resnet(nn.Conv3d(3, 64, (3, 7, 7), (1, 2, 2), (1, 3, 3)), nn.ReLU(), pool=nn.AdaptiveAvgPool3d(1)),
        (1, 3, 16, 112, 112),
    ),
    "ResNet-18": Workload(
        lambda: resnet(nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1), pool=nn.AdaptiveAvgPool2d(1)),
        (1, 3, 224, 224),
    ),
}
