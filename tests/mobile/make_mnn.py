"""Converts PyTorch networks with MNN's converter, and runs them in its runtime."""

import itertools
import os
import shutil
from pathlib import Path

import _tools  # The converter itself. The `mnnconvert` command around it reports to its vendor.
import MNN
import numpy as np
import onnx
import torch
import torch.nn.functional as F
from cases import make_all
from torch import nn
from torchvision import models
from torchvision.models import detection, segmentation
from torchvision.models.convnext import CNBlockConfig


class Of(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def small_resnet(**options):
    return models.ResNet(models.resnet.Bottleneck, [1] * 4, 10, **options)


def heads(detector):
    """A detector without its resizing and its suppression of boxes, as one is shipped to a phone."""
    return Of(lambda x, body, head: head(list(body(x).values())), detector.backbone, detector.head)


def one_stage(kind):
    body = detection.backbone_utils._resnet_fpn_extractor(small_resnet(width_per_group=8), 5, [1, 2, 3, 4])
    return heads(kind(body, 3))


def fcn(head):
    body = nn.Sequential(*list(small_resnet(width_per_group=8).children())[:5])
    return Of(lambda x, *p: F.interpolate(p[1](p[0](x)), x.shape[2:], mode="bilinear"), body, head(256, 3))


def yolo_head(x, conv):
    y = conv(torch.cat([x[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1))
    batch, _, height, width = y.shape
    y = y.view(batch, 2, 6, height, width).permute(0, 1, 3, 4, 2).sigmoid()
    grid = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"), -1).float()
    centre, size, score = y.split((2, 3, 1), -1)
    return torch.cat((centre * 2 + grid.expand(1, 2, -1, -1, -1), size**2, score), -1).flatten(1, 3)


def resizes(x):
    modes = [("nearest", None), ("bilinear", False), ("bilinear", True), ("bicubic", True)]
    sizes = [{"scale_factor": 2}, {"scale_factor": 1.5}, {"size": (7, 29)}, {"size": (1, 5)}]
    return [F.interpolate(x, mode=mode, align_corners=aligned, **size) for mode, aligned in modes for size in sizes]


def pools(x):
    found = [F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, 1)]
    found += [each(x[:, 0], 3, 2, 1) for each in (F.max_pool1d, F.avg_pool1d)]
    for k, stride, pad, ceil in itertools.product((1, 2, 3), (1, 2, 3), (0, 1), (False, True)):
        if 2 * pad <= k:
            found += [F.max_pool2d(x, k, stride, pad, ceil_mode=ceil)]
            found += [F.avg_pool2d(x, k, stride, pad, ceil, counted) for counted in (False, True)]
    return found


def arithmetic(x, *layers):
    reduced = [x.mean((2, 3)), x.sum(1, keepdim=True), x.amax(-1), x.amin((0, 2)), x.prod(1), x.mean()]
    chosen = [x.argmax(1), x.argmin(-1), *x.topk(3), torch.where((x > 0) & (x < 1) | (x > 2), x, -x * 2)]
    mapped = [x.sign(), x.round(), x.atan(), x.int(), F.normalize(x), x.log_softmax(1), x.cumsum(2)]
    return [*reduced, *chosen, *mapped, x @ x.transpose(2, 3), *(layer(x) for layer in layers)]


def moves(x):
    padded = [F.pad(x, (1, 2, 0, 3), mode) for mode in ("constant", "reflect", "replicate")]
    cut = [*x.chunk(2, 1), *x.split(5, 2), x[:, 1], x[..., 1:-1:3], x[:, [2, 0]], x.roll(2, 2)]
    picked = x.gather(3, x.topk(2)[1])
    return [*padded, *cut, picked, F.pad(x, (1, 1), value=2), x.repeat(1, 2, 1, 2), F.pixel_shuffle(x, 2)]


def layers():
    found = [nn.PReLU(4), nn.ELU(0.5), nn.SELU(), nn.Mish(), nn.Softplus(), nn.Hardsigmoid(), nn.GroupNorm(2, 4)]
    return [*found, nn.InstanceNorm2d(4, affine=True), nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2)]


FRESH = {"num_classes": 5, "weights_backbone": None}
NETWORKS = {
    "resnext": (lambda: small_resnet(groups=4, width_per_group=2), 32),
    "squeezenet": (lambda: models.squeezenet1_1(num_classes=10), 48),
    "googlenet": (lambda: models.googlenet(num_classes=10, init_weights=False, transform_input=True), 48),
    "densenet": (lambda: models.DenseNet(4, (2, 2, 2, 2), 8, num_classes=10), 32),
    "mobilenet_v2": (lambda: models.mobilenet_v2(width_mult=0.25, num_classes=10), 32),
    "mobilenet_v3": (lambda: models.mobilenet_v3_small(num_classes=10), 32),
    "shufflenet": (lambda: models.ShuffleNetV2([2, 2, 2], [8, 16, 32, 64, 64], 10), 32),
    "mnasnet": (lambda: models.mnasnet0_5(num_classes=10), 32),
    "efficientnet": (lambda: models.efficientnet_b0(num_classes=10), 32),
    "convnext": (lambda: models.ConvNeXt([CNBlockConfig(8, 16, 1), CNBlockConfig(16, None, 1)], layer_scale=1), 32),
    "vit": (lambda: models.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=10), 32),
    "swin": (lambda: models.SwinTransformer([4, 4], 8, [2, 1], [2, 2], [3, 3], num_classes=10), 32),
    "lraspp": (lambda: segmentation.lraspp_mobilenet_v3_large(**FRESH), 48),
    "fcn": (lambda: fcn(segmentation.fcn.FCNHead), 36),
    "deeplab": (lambda: fcn(segmentation.deeplabv3.DeepLabHead), 36),
    "ssdlite": (lambda: heads(detection.ssdlite320_mobilenet_v3_large(**FRESH)), 64),
    "retinanet": (lambda: one_stage(detection.RetinaNet), 40),
    "fcos": (lambda: one_stage(detection.FCOS), 40),
    "yolo": (lambda: Of(yolo_head, nn.Conv2d(12, 12, 3, padding=1)), 16),
}
CASES = {f"mnn_{name}": (build, (1, 3, size, size), False) for name, (build, size) in NETWORKS.items()}
CASES |= {
    f"mnn_{name}_any_size": (*CASES[f"mnn_{name}"][:2], True) for name in ("shufflenet", "lraspp", "fcos", "yolo")
}
CASES |= {f"mnn_{each.__name__}": (lambda f=each: Of(f), (2, 4, 11, 12), False) for each in (resizes, pools, moves)}
CASES |= {"mnn_arithmetic": (lambda: Of(arithmetic, *layers()), (2, 4, 5, 6), False)}
CASES |= {f"mnn_{path.stem}": path for path in map(Path, os.environ.get("MNN_FILES", "").split())}


def make(case, folder):
    if isinstance(case, Path):
        return run_as_it_is(shutil.copy(case, folder / "model.mnn"), folder)
    build, shape, any_size = case
    torch.manual_seed(0)
    net, x = build().eval(), torch.randn(shape)
    for parameter in net.parameters():
        # Fresh weights let the signal die out, or are zero, and then any result would agree.
        parameter.data.normal_(*((0, parameter[0].numel() ** -0.5) if parameter.ndim > 1 else (0.7, 0.2)))
    free = {"x": {0: "n", 2: "h", 3: "w"}} if any_size else None
    source, path = str(folder / "model.onnx"), str(folder / "model.mnn")
    torch.onnx.export(net, (x,), source, input_names=["x"], dynamic_axes=free, opset_version=17, dynamo=False)
    names = [output.name for output in onnx.load(source).graph.output]
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", path])
    return run(path, {"x": x.numpy()}, names, folder)


def run_as_it_is(path, folder):
    net, random = MNN.Interpreter(str(path)), np.random.default_rng(0)
    session = net.createSession()
    inputs, outputs = net.getSessionInputAll(session), net.getSessionOutputAll(session)
    values = {name: random.uniform(-1, 1, x.getShape()).astype(np.float32) for name, x in inputs.items()}
    run(str(path), values, list(outputs), folder)


def run(path, inputs, names, folder):
    module = MNN.nn.load_module_from_file(path, list(inputs), names)
    results = module.forward([MNN.expr.const(x, list(x.shape), MNN.expr.NCHW) for x in inputs.values()])
    outputs = [np.array(MNN.expr.convert(y, MNN.expr.NCHW).read()) for y in results]
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "outputs.npz", **dict(zip(names, outputs, strict=True)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    make_all(CASES, make)
