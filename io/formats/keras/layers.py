"""Which rule lowers each layer, the wrappers that call on other rules, and what Keras does around any call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netloupe.engine.arrays import is_float
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.keras import activations, attention, conv_lstm, core, normalization, recurrent, spatial
from netloupe.io.formats.keras.config import KerasLayer, LayerCall
from netloupe.io.formats.keras.context import LayerContext, TensorName, shown, values_in
from netloupe.io.formats.keras.operations import OPERATIONS, Rule
from netloupe.io.formats.keras.weights import RECURRENT, family_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT, NodeContext
from netloupe.io.lowering.nodes import results_of

FOLD, UNFOLD = "MergeSteps", "PartSteps"
"""The nodes around a model that TimeDistributed applies."""
POLICIES = {
    prefix + name: DTYPES[name] for name in ("float16", "bfloat16", "float32", "float64") for prefix in ("", "mixed_")
}
NO_EFFECT = "trainable", "dtype", "autocast", "lora_rank", "lora_alpha"
"""A LoRA update is saved as a part of its kernel."""


def _time_distributed(node: LayerContext) -> str:
    [inner] = node.layer.layers
    if inner.kind == "Dense":  # It takes any number of axes as it is.
        return _within(node, inner, node.x)[0]
    steps = node.declare(core.merge_steps(node, node.x), node.dtype, node.rank)
    y = _within(node, inner, steps)[0]
    return core.part_steps(node, node.declare(y, node.dtype, node.rank), node.inputs[0])


def _bidirectional(node: LayerContext) -> list[str]:
    emit, states = node.emit, [TensorName(each) for each in node.role("initial_state")]
    halves = states[: len(states) // 2], states[len(states) // 2 :]
    (forward, *ends), (backward, *starts) = (
        _within(node, inner, node.x, is_turned_round=bool(place), initial_state=halves[place])
        for place, inner in enumerate(node.layer.layers)
    )
    if node.get("merge_mode") is None:
        node.side_result = None if not ends else replace(node.result, shape=None)
        return [forward, backward, *ends, *starts]
    op = node.choice("merge_mode", {"concat": "Concat", "sum": "Add", "ave": "Add", "mul": "Mul"})
    pair = emit.named("forward", forward), emit.named("backward", backward)
    y = emit(op, *pair, axis=-1) if op == "Concat" else emit(op, *pair)
    return [node.times(y, 0.5 if node["merge_mode"] == "ave" else 1), *ends, *starts]


def _within(
    node: LayerContext, layer: KerasLayer, x: str, *, is_turned_round: bool = False, **kwargs: Any
) -> Sequence[str]:
    """The results of a layer that the node wraps. The node takes on their types."""
    inner = context_of(layer, LayerCall([TensorName(x)], kwargs), node.name, ())
    inner.is_turned_round = is_turned_round
    inner.start_within(node)
    results = _lowered(inner)
    node.result, node.side_result = inner.result, inner.side_result
    node.ignore(*(key for key in node.attributes if key.partition(".")[0] in ("layer", "backward_layer")))
    node.role("wrapped")
    return results


IN_TRAINING = "ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise Identity SpatialDropout"
AUGMENTATIONS = "Brightness Contrast Flip Hue Rotation Saturation Shear Translation Zoom"
RULES: dict[str, Rule] = {
    **dict.fromkeys(IN_TRAINING.split(), core.unchanged),
    **dict.fromkeys((f"Random{each}" for each in AUGMENTATIONS.split()), core.augmentation),
    **dict.fromkeys(activations.LAYERS, activations.as_layer),
    **dict.fromkeys(core.MERGES, core.merge),
    **dict.fromkeys((*recurrent.CELLS, "RNN"), recurrent.recurrent),
    "Activation": lambda node: activations.activated(node, node.floats),
    "AdditiveAttention": attention.single_head,
    "Attention": attention.single_head,
    "AveragePooling": spatial.pooling,
    "BatchNormalization": normalization.batch_norm,
    "Bidirectional": _bidirectional,
    "Concatenate": core.concatenate,
    "Conv": spatial.convolution,
    "ConvLSTM": conv_lstm.conv_lstm,
    "ConvTranspose": spatial.transposed,
    "Cropping": spatial.cropping,
    "Dense": core.dense,
    "DepthwiseConv": spatial.depthwise,
    "Dot": core.dot,
    "EinsumDense": core.einsum_dense,
    "Embedding": core.embedding,
    "Flatten": core.flatten,
    "GlobalAveragePooling": spatial.global_pooling,
    "GlobalMaxPooling": spatial.global_pooling,
    "GroupNormalization": normalization.group_norm,
    "GroupedQueryAttention": attention.multi_head,
    "LayerNormalization": normalization.layer_norm,
    "MaxPooling": spatial.pooling,
    "MultiHeadAttention": attention.multi_head,
    "Normalization": normalization.normalization,
    "PReLU": activations.prelu,
    "Permute": core.permute,
    "RMSNormalization": normalization.rms_norm,
    "RepeatVector": core.repeat_vector,
    "Rescaling": normalization.rescaling,
    "Reshape": core.reshape,
    "Resizing": spatial.resizing,
    "SeparableConv": spatial.separable,
    "TimeDistributed": _time_distributed,
    "UnitNormalization": normalization.unit_norm,
    "UpSampling": spatial.upsampling,
    "ZeroPadding": spatial.zero_padding,
    FOLD: lambda node: core.merge_steps(node, node.x),
    UNFOLD: lambda node: core.part_steps(node, *node.operands(2)),
}
"""By family, which is a class's name without its 1D, 2D or 3D."""
PARAMETERS = {
    **dict.fromkeys((*RECURRENT, "Bidirectional"), ("sequences", "initial_state")),
    **dict.fromkeys(("MultiHeadAttention", "GroupedQueryAttention"), ("query", "value", "key")),
}


def context_of(layer: KerasLayer, call: LayerCall, name: str, outputs: tuple[str, ...]) -> LayerContext:
    family = family_of(layer)
    known = OPERATIONS[layer.kind][1] if layer.is_operation and layer.kind in OPERATIONS else None
    first, *others = parameters = known or PARAMETERS.get(family, ("inputs",))
    names = [*parameters, *(f"argument {place + 1}" for place in range(len(parameters), len(call.args)))]
    arguments = dict(zip(names, call.args, strict=False)) | call.kwargs
    if "initial_state" in others and isinstance(given := arguments.get(first), list) and given:
        arguments |= {first: given[0], "initial_state": given[1:] or arguments.get("initial_state")}
    roles = {key: values for key, each in arguments.items() if key != first and (values := values_in(each))}
    roles |= {role: [weight] for role, weight in layer.weights.items()}
    if wrapped := [weight for each in layer.layers for inner in each.walk() for weight in inner.weights.values()]:
        roles["wrapped"] = wrapped
    settings = {key: each for key, each in layer.config.items() if not (layer.is_model and key.endswith("layers"))}
    attributes = dict(shown(settings | {key: each for key, each in arguments.items() if each is not None}))
    inputs = tuple(values_in(arguments.get(first)))
    return LayerContext(name, layer.kind, inputs, outputs, attributes, roles, record=layer, arguments=arguments)


def lower_node(node: NodeContext) -> Sequence[str]:
    """Results that the model does not use are left out."""
    assert isinstance(node, LayerContext)
    return _lowered(node)[: len(node.outputs)]


def _lowered(node: LayerContext) -> Sequence[str]:
    rule, layer = _rule_of(node.layer), node.layer
    if not layer.is_operation and node.op not in (FOLD, UNFOLD):
        if not node.inputs:
            raise CannotLower("it is not called on a tensor")
        node.computes_in = node.choice("dtype", POLICIES, "float32")
    if layer.problem:
        raise CannotLower(layer.problem)
    wanted = node.computes_in
    if wanted is not None and wanted.itemsize < FLOAT.itemsize and node.op.endswith("Normalization"):
        node.computes_in = FLOAT
    if wanted is not None and (node.first.dtype is None or is_float(node.first.dtype)):
        node.gives(dtype=node.computes_in)
    if node.get("training") and _acts_in_training(node):
        raise CannotLower("it is called with training=True, and only inference is implemented")
    results = results_of(rule(node))
    _refuse_unread(node)
    if wanted is None or wanted == node.computes_in:
        return results
    node.gives(dtype=wanted)
    return [node.emit.cast(each, wanted.name) for each in results]


def _acts_in_training(node: LayerContext) -> bool:
    drops = any(value for key, value in node.attributes.items() if key.endswith("dropout"))
    return drops or bool(node.layer.layers) or any(each in node.op for each in ("Batch", "Dropout", "Noise", "Random"))


def _rule_of(layer: KerasLayer) -> Rule:
    if layer.kind == "Lambda":
        raise CannotLower("a Lambda layer is Python code, which Netloupe never runs")
    if layer.is_custom:
        raise CannotLower(f"'{layer.kind}' is a custom layer, whose code is not in the file")
    if layer.is_model:
        raise CannotLower("a model that is called with a mask or with training=True is not implemented")
    if layer.is_operation and layer.kind in OPERATIONS:
        return OPERATIONS[layer.kind][0]
    if rule := RULES.get(family_of(layer)):
        return rule
    raise CannotLower(f"the {'operation' if layer.is_operation else 'layer'} '{layer.kind}' is not implemented")


def _refuse_unread(node: LayerContext) -> None:
    """A setting that no rule knows may change the result, unless it is off."""
    if node.unread_roles:
        raise CannotLower(f"its argument '{min(node.unread_roles)}' is not implemented")
    for key, value in node.attributes.items():
        is_on = any(value) if isinstance(value, tuple) else value
        if is_on and key not in node.asked and key.rpartition(".")[2] not in NO_EFFECT:
            node.choice(key, {})
