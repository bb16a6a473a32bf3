"""Convolutions, matrix products and normalisations."""

import numpy as np

from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.formats.paddle.casts import real_input, stored_output
from netloupe.io.formats.paddle.elementwise import clipped, hard_swish
from netloupe.io.formats.paddle.kernel import Kernel
from netloupe.io.formats.paddle.spatial import fixed_pads, pads_at_run_time
from netloupe.io.lowering.builder import CannotLower


def conv(kernel: Kernel) -> str:
    x, pads = real_input(kernel), fixed_pads(kernel)
    weight, bias = kernel.operand("Filter"), kernel.flat(kernel.optional("Bias"))
    padding = {"auto_pad": "SAME_UPPER"} if pads is None else {"pads": pads}
    y = kernel.emit("Conv", x, weight, *filter(None, [bias]), **_window(kernel), **padding)
    return stored_output(kernel, _activated(kernel, y))


def conv_transpose(kernel: Kernel) -> str:
    emit, x, pads = kernel.emit, kernel.data("Input"), fixed_pads(kernel)
    weight, bias = kernel.operand("Filter"), kernel.flat(kernel.optional("Bias"))
    window, extra = _window(kernel), kernel.pair("output_padding", 0, lowest=0)
    strides, sized = kernel.pair("strides", 1), kernel.integers("output_size")
    if pads is not None and not sized and all(more < stride for more, stride in zip(extra, strides, strict=True)):
        y = emit("ConvTranspose", x, weight, *filter(None, [bias]), **window, pads=pads, output_padding=extra)
        return _activated(kernel, y)
    # Crop or extend the whole result, by amounts that depend on its size.
    y = emit("ConvTranspose", x, weight, **window)
    before, after = pads_at_run_time(kernel, emit("Shape", x, start=2), emit("Shape", weight, start=2))
    if sized:
        end = emit("Sub", emit("Add", emit.integers(kernel.pair("output_size")), before), emit("Shape", y, start=2))
    else:
        end = emit("Sub", emit.integers(extra), after)
    none = emit.integers([0, 0])
    y = emit("Pad", y, emit("Concat", none, emit("Sub", none, before), none, end, axis=0))
    return _activated(kernel, emit("Add", y, emit.along(bias, 1, y, 4)) if bias else y)


def _window(kernel: Kernel) -> dict[str, object]:
    kernel.rank = 4
    return {
        "strides": kernel.pair("strides", 1),
        "dilations": (1, 1) if fixed_pads(kernel) is None else kernel.pair("dilations", 1),
        "group": kernel.integer("groups", 1, lowest=1),
    }


def _activated(kernel: Kernel, y: str) -> str:
    kernel.refuse("fuse_elementwise_op_type", "scale_activation_type")
    if not kernel.flag("with_act"):
        return y
    match activation := kernel.text("act_type"):
        case "relu":
            return kernel.emit("Relu", y)
        case "relu6":
            return clipped(kernel, y, kernel.real("fuse_brelu_threshold"))
        case "leaky_relu":
            return kernel.emit("LeakyRelu", y, alpha=kernel.real("leaky_relu_alpha"))
        case "hard_swish":
            return hard_swish(kernel, y, "hard_swish_")
    raise CannotLower(f"an 'act_type' of '{activation}' is not implemented")


def fc(kernel: Kernel) -> str:
    kernel.refuse("padding_weights")
    emit, x = kernel.emit, real_input(kernel)
    if kernel.text("op_type") not in ("matmul", "matmul_v2"):
        x = _rows(kernel, x, kernel.integer("in_num_col_dims", 1, 1, MAX_RANK))
    y = emit("MatMul", x, _matrix(kernel, "W"))
    if bias := kernel.flat(kernel.optional("Bias")):
        y = emit("Add", y, bias)
    match activation := kernel.text("activation_type"):
        case "":
            return stored_output(kernel, y)
        case "relu":
            return stored_output(kernel, emit("Relu", y))
        case "relu6":
            return stored_output(kernel, clipped(kernel, y, kernel.real("alpha")))
    raise CannotLower(f"an 'activation_type' of '{activation}' is not implemented")


def mul(kernel: Kernel) -> str:
    kernel.integer("y_num_col_dims", 1, 1, 1)
    x = _rows(kernel, kernel.data(), kernel.integer("x_num_col_dims", 1, 1, MAX_RANK))
    return kernel.emit("MatMul", x, _matrix(kernel, "Y"))


def _matrix(kernel: Kernel, role: str) -> str:
    if (rank := kernel.rank_of(value := kernel.operand(role))) not in (2, None):
        raise CannotLower(f"its input '{role}' should be a matrix, but has rank {rank}")
    return value


def _rows(kernel: Kernel, x: str, kept: int) -> str:
    """The data with its first axes kept, and the rest as one."""
    rank, kernel.rank = kernel.rank, kept + 1
    return x if rank == kept + 1 else kernel.emit("Reshape", x, kernel.emit.integers([0] * kept + [-1]))


def matmul(kernel: Kernel) -> str:
    emit, operands = kernel.emit, [kernel.data(), kernel.operand("Y")]
    ranks = [rank for value in operands if (rank := kernel.rank_of(value)) is not None]
    kernel.rank = max(ranks) - (1 in ranks) if len(ranks) == 2 else None
    for place, name in enumerate(("trans_x", "trans_y")):
        if kernel.flag(name) and (last := kernel.needed_rank(operands[place]) - 1) > 0:
            operands[place] = emit("Transpose", operands[place], perm=(*range(last - 1), last, last - 1))
    y, alpha = emit("MatMul", *operands), kernel.real("alpha", 1)
    return y if alpha == 1 else emit("Mul", y, kernel.scalar(alpha))


def batch_norm(kernel: Kernel) -> str:
    x, operands = kernel.data(), [kernel.operand(role) for role in ("Scale", "Bias", "Mean", "Variance")]
    kernel.fixed += operands[2:]
    return kernel.emit("BatchNormalization", x, *map(kernel.flat, operands), epsilon=kernel.real("epsilon"))


def layer_norm(kernel: Kernel) -> str:
    emit, x, rank = kernel.emit, kernel.data(), kernel.rank
    rows = _rows(kernel, x, kernel.integer("begin_norm_axis", 1, 0, (rank or MAX_RANK) - 1))
    kernel.rank = rank
    scale, bias = (kernel.flat(kernel.optional(role)) for role in ("Scale", "Bias"))
    scale = scale or emit("ConstantOfShape", emit.size(rows, -1), value=np.ones(1, np.float32))
    y = emit("LayerNormalization", rows, scale, *filter(None, [bias]), axis=-1, epsilon=kernel.real("epsilon"))
    return y if rows == x else emit("Reshape", y, emit("Shape", x))
