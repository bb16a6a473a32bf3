"""Converts PaddlePaddle networks with Paddle Lite's `opt`, and runs them in its x86 runtime."""

import itertools

import numpy as np
import paddle
import paddle.nn.functional as F
from cases import make_all
from paddle import nn
from paddle.vision import models, ops
from paddlelite import lite

# PaddlePaddle 2.6 no longer writes these attributes, which the converter still needs.
DROPPED = {"relu6": {"threshold": 6.0}, "swish": {"beta": 1.0}}
# On ARM a window that misses the input has another value, and the converter rejects softsign.
X86_ONLY = ("pools", "softsign")
PADDINGS = (0, 1, [1, 0], [0, 1, 1, 0], [1, 0, 0, 1], "SAME", "VALID")


def network(build, **options):
    return lambda x: [build(num_classes=10, **options)(x)]


def pools(x):
    found = []
    for k, stride, padding, ceil in itertools.product((2, 3), (1, 2, 3), PADDINGS, (False, True)):
        if not (ceil and padding == "VALID"):
            found += [F.max_pool2d(x, k, stride, padding, ceil_mode=ceil)]
            found += [F.avg_pool2d(x, k, stride, padding, ceil, exclusive) for exclusive in (False, True)]
    return found


def convolutions(x, groups=1):
    settings = itertools.product((2, 3), (1, 2), PADDINGS, (1, 2))
    return [nn.Conv2D(4, 4, *each, groups=groups)(x) for each in settings]


def transposed(x, groups=1):
    settings = itertools.product((2, 3), (1, 2), PADDINGS, (1, 2))
    return [nn.Conv2DTranspose(4, 4, k, s, p, dilation=d, groups=groups)(x) for k, s, p, d in settings]


def resizes(x):
    modes = [("nearest", False, 0), ("bilinear", False, 0), ("bilinear", False, 1), ("bilinear", True, 0)]
    sizes = [(None, 2), (None, 1.5), (None, 0.7), ((7, 29), None), ((1, 5), None)]
    return [F.interpolate(x, *size, *mode) for mode in modes for size in sizes]


def old_resizes(x):
    """The first version of each operator, which PaddlePaddle no longer writes itself."""
    block, found = x.block, []
    sizes = [{"scale": 2.0}, {"scale": 1.5}, {"scale": 0.5}, {"out_h": 7, "out_w": 29}]
    for kind, aligned, size in itertools.product(("nearest", "bilinear"), (False, True), sizes):
        found.append(block.create_var(dtype="float32"))
        settings = {"interp_method": kind, "align_corners": aligned, "align_mode": 0, "scale": 0.0, **size}
        attributes = {"out_h": -1, "out_w": -1, **settings}
        block.append_op(type=f"{kind}_interp", inputs={"X": x}, outputs={"Out": found[-1]}, attrs=attributes)
    return found


def pyramid(x):
    """The head of PSPNet or DeepLab, which resizes to a size that it reads at run time."""
    y = nn.Conv2D(4, 4, 3, 2, 2, 2)(x)
    parts = [F.interpolate(F.adaptive_avg_pool2d(y, n), paddle.shape(y)[2:], mode="bilinear") for n in (1, 2, 3)]
    height, width = paddle.shape(x)[2], paddle.shape(x)[3]
    y = F.interpolate(nn.Conv2D(16, 3, 1)(paddle.concat([y, *parts], 1)), [height, width], mode="nearest")
    return [F.softmax(y, 1), paddle.argmax(y, 1, dtype="int32")]


def attention(x):
    tokens = nn.Conv2D(4, 8, 2, 2)(x).reshape([0, 0, -1]).transpose([0, 2, 1])
    first = paddle.create_parameter([1, 1, 8], "float32").expand([paddle.shape(x)[0], -1, -1])
    return [nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu")(paddle.concat([first, tokens], 1))[:, 0]]


def yolo(x, **options):
    y = nn.Conv2D(16, 14, 1)(paddle.concat([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)], 1))
    return ops.yolo_box(y, paddle.full([2, 2], 48, "int32"), [10, 13, 16, 30], 2, 0.4, 8, **options)


def ssd(x):
    y = nn.Conv2D(4, 4, 3, 2)(x)
    priors, variances = ops.prior_box(y, x, [2.0, 4.0], [5.0, 6.0], [2.0, 3.0], flip=True, clip=True)
    priors, variances = priors.reshape([-1, 4]), variances.reshape([-1, 4])
    offsets = nn.Conv2D(4, 48, 1)(y).transpose([0, 2, 3, 1]).reshape([2, -1, 4])
    return [ops.box_coder(priors, variances, offsets, "decode_center_size")]


def fused(x):
    acts = (F.relu, F.relu6, F.leaky_relu, F.hardswish, F.hardsigmoid, F.sigmoid, F.tanh, F.swish, F.silu, nn.PReLU(4))
    layers = (lambda: nn.Conv2D(4, 4, 3, padding=1)(x), lambda: nn.Linear(12, 12)(x), lambda: x * 2 + 1, lambda: x + x)
    return [act(layer()) for act in acts for layer in layers]


# One to a file, since the converter rejects a whole file for one operator that x86 lacks.
SINGLE = {
    **{name: getattr(F, name) for name in ("silu", "mish", "elu", "softplus", "softsign", "log_softmax", "normalize")},
    **{name: getattr(paddle, name) for name in ("abs", "square", "floor", "erf", "sin", "cos", "assign")},
    **{name: lambda x, f=name: getattr(paddle, f)(x * x + 1) for name in ("sqrt", "rsqrt", "log", "reciprocal")},
    **{name: lambda x, f=name: getattr(paddle, f)(x, [2, 3]) for name in ("mean", "sum", "max", "min")},
    **{name: lambda x, f=name: getattr(paddle, f)(x, x[:, :1]) for name in ("maximum", "minimum")},
    **{f"pad_{m}": lambda x, m=m: F.pad(x, [1, 2, 0, 3], m) for m in ("constant", "reflect")},
    "pad_3d": lambda x: [F.pad(x[None], [1, 2, 0, 3, 1, 0], mode, 0, "NCDHW") for mode in ("replicate", "circular")],
    "pad_all": lambda x: F.pad(x, [0, 0, 1, 0, 2, 1, 0, 3], value=0.5),
    "mean_all": lambda x: x.mean(keepdim=True),
    "prod": lambda x: x.prod(1, keepdim=True),
    "pow": lambda x: (x * x + 1) ** x,
    "clip": lambda x: x.clip(-0.5, 1),
    "where": lambda x: paddle.where(paddle.logical_and(x > x * x, x <= x.sin()), x, -x),
    "cast": lambda x: (x * 3).astype("int32").astype("float32"),
    "squeeze": lambda x: x.unsqueeze([1, -1]).squeeze(1),
    "stack": lambda x: paddle.stack(paddle.unstack(x, 1)[::-1], -1),
    "unbind": lambda x: paddle.unbind(x, 1),
    "split": lambda x: paddle.split(x, [2, -1, 3], 2),
    "tile": lambda x: x.tile([2, 1, 2]),
    "expand": lambda x: x[:, :1].expand([3, -1, 4, -1, -1]),
    "gather": lambda x: paddle.gather(x, paddle.to_tensor([2, 0]), 1),
    "flip": lambda x: x.flip([1, 3]),
    "roll": lambda x: x.roll([2, -3], [2, 3]),
    "range": lambda x: x + paddle.arange(paddle.shape(x)[3], dtype="float32"),
    "meshgrid": lambda x: paddle.meshgrid(x[0, 0, 0], x[1, 1, :, 1]),
    "full_like": lambda x: paddle.full_like(x, 2) * x,
    "topk": lambda x: x.topk(3),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "channel_shuffle": lambda x: x.reshape([0, 2, 2, 11, 12]).transpose([0, 2, 1, 3, 4]).reshape([0, 4, 11, 12]),
    "group_norm": lambda x: nn.GroupNorm(2, 4, weight_attr=nn.initializer.Normal())(x),
    "adaptive_average": lambda x: [F.adaptive_avg_pool2d(x, size) for size in (1, (3, 5), 14)],
    "adaptive_max": lambda x: [F.adaptive_max_pool2d(x, size) for size in (1, (3, 5))],
    "pools_small": lambda x: pools(x[:, :, :3, :4]),
    "depthwise": lambda x: convolutions(x, 4),
    "transposed_groups": lambda x: transposed(x, 2),
    "yolo_scaled": lambda x: yolo(x[:, :, :10], clip_bbox=False, scale_x_y=1.1),
    "old_resizes": old_resizes,
    "yolo": lambda x: yolo(x[:, :, :10]),
    **{each.__name__: each for each in (pools, convolutions, transposed, resizes, pyramid, attention, ssd, fused)},
}
NETWORKS = {
    "resnet": network(models.resnet18),
    "squeezenet": network(models.squeezenet1_1),
    "mobilenet_v1": network(models.mobilenet_v1, scale=0.25),
    "mobilenet_v2": network(models.mobilenet_v2, scale=0.25),
    "mobilenet_v3": network(models.mobilenet_v3_small),
    "shufflenet": network(models.shufflenet_v2_swish),
    "inception": network(models.inception_v3),
}
CASES = {f"paddle_{name}": (build, (2, 4, 11, 12)) for name, build in SINGLE.items()}
CASES |= {f"paddle_{name}": (build, (1, 3, 75, 75)) for name, build in NETWORKS.items()}


def convert(source, target, result):
    opt = lite.Opt()
    opt.set_model_file(f"{source}.pdmodel")
    opt.set_param_file(f"{source}.pdiparams")
    opt.set_valid_places(target)
    opt.set_model_type("naive_buffer")
    opt.set_optimize_out(result)
    opt.run()


def make(case, folder):
    build, shape = case
    paddle.seed(0)
    x, stem = paddle.static.data("x", shape), str(folder / "model")
    results, executor = build(x), paddle.static.Executor()
    executor.run(paddle.static.default_startup_program())
    program = paddle.static.default_main_program().clone(for_test=True)
    for op in program.global_block().ops:
        for name, value in DROPPED.get(op.type, {}).items():
            op._set_attr(name, value)
    results = list(results) if isinstance(results, list | tuple) else [results]
    paddle.static.save_inference_model(stem, [x], results, executor, program=program, clip_extra=False)
    (folder / "model.pdiparams").touch()
    convert(stem, "x86", stem)
    # ARM has other fusions, and should give the same results.
    if not any(word in folder.name for word in X86_ONLY):
        convert(stem, "arm", f"{stem}_arm")
    config, values = lite.MobileConfig(), np.random.default_rng(0).normal(size=shape).astype(np.float32)
    config.set_model_from_file(f"{stem}.nb")
    predictor = lite.create_paddle_predictor(config)
    predictor.get_input(0).from_numpy(values)
    predictor.run()
    outputs = {name: predictor.get_output(index).numpy() for index, name in enumerate(predictor.get_output_names())}
    np.savez(folder / "inputs.npz", x=values)
    np.savez(folder / "outputs.npz", **outputs)


if __name__ == "__main__":
    paddle.enable_static()
    # The converter crashes on the flatten of PaddlePaddle 2.6.
    paddle.flatten = lambda x, start_axis, stop_axis=-1: x.reshape([0] * start_axis + [-1])
    make_all(CASES, make)
