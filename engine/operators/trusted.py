"""What onnx.reference may run: only what `tests/support/reference_cases.py` shows to be right.

It ignores some attributes without a word, and each release of onnx brings new ones. So all else is refused by name.
"""

from collections.abc import Callable, Mapping
from typing import Any

from onnx import defs

from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.protos import attribute_value, schema_of
from netloupe.engine.operators.registry import Unknown

ML = "ai.onnx.ml"
OPSETS = {"": range(7, 30), ML: range(1, 6), "ai.onnx.preview": range(1, 2), "ai.onnx.preview.training": range(1, 2)}

_LOSS = "ignore_index reduction=none|sum|mean"
_TRANSFORM = "post_transform=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO"
_KERNEL = "coefficients kernel_params kernel_type=LINEAR|POLY|RBF|SIGMOID post_transform=NONE rho support_vectors"
_NODES = "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes"
_TREES = f"{_NODES} nodes_nodeids nodes_treeids nodes_truenodeids nodes_values base_values"

# Each operator's attributes and optional inputs. `name=a|b` admits only those values, also as a default.
_STANDARD = {
    "ArgMax ArgMin": "axis keepdims select_last_index",
    "Bernoulli": "dtype seed",
    "BitCast": "to",
    "BitShift": "direction=LEFT|RIGHT",
    "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Det Expm1 Log1p NonZero StringConcat Xor": "",
    "BlackmanWindow HannWindow": "output_datatype periodic",
    "CausalConvWithState": "bias past_state activation=none|silu|swish dilation",
    "CenterCropPad": "axes",
    "Col2Im": "dilations pads strides",
    "Compress LogCumSumExp": "axis",
    "CumProd": "exclusive reverse",
    "DFT": "dft_length axis inverse onesided",
    "DeformConv": "B mask dilations group kernel_shape offset_group pads strides",
    "DequantizePacked": "output_dtype shape format=gguf:q2_k|gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0"
    "|gguf:iq4_nl|gguf:mxfp4",
    "EyeLike": "dtype k",
    "GeGLU": "approximate=none|tanh",
    "GlobalLpPool": "p",
    "GroupedMatMul": "bias transB",
    "HammingWindow": "alpha beta output_datatype periodic",
    "ImageDecoder": "pixel_format=RGB|BGR|Grayscale",
    "IsInf": "detect_negative detect_positive",
    "LinearAttention": "past_state decay beta chunk_size kv_num_heads q_num_heads scale v_num_heads "
    "update_rule=linear|gated|delta|gated_delta",
    "MaxUnpool": "output_shape kernel_shape pads strides",
    "MeanVarianceNormalization": "axes epsilon",
    "MelWeightMatrix": "output_datatype",
    "NegativeLogLikelihoodLoss": f"weight {_LOSS}",
    "Pack": "axis bits group_size output_type radix",
    "RandomNormal": "dtype mean scale seed shape",
    "RandomNormalLike": "dtype mean scale seed",
    "RandomUniform": "dtype high low seed shape",
    "RandomUniformLike": "dtype high low seed",
    "Range": "stash_type",
    "RegexFullMatch": "pattern",
    "ReverseSequence": "batch_axis time_axis",
    "Shrink": "bias lambd",
    "SoftmaxCrossEntropyLoss": f"weights {_LOSS}",
    "SwiGLU": "alpha",
    "TensorScatter": "write_indices axis mode=linear|circular",
    "TfIdfVectorizer": "max_gram_length max_skip_count min_gram_length mode=TF|IDF|TFIDF ngram_counts ngram_indexes "
    "pool_int64s pool_strings weights",
    "Unique": "axis sorted",
    "Unpack": "axis bits group_size radix",
}
# Our own functions for these hand over some of their types and modes.
_HANDED_OVER = {
    "Cast": "round_mode=up|down|nearest saturate to",
    "CastLike": "round_mode=up|down|nearest saturate",
    "DequantizeLinear": "x_zero_point axis block_size output_dtype",
    "Dropout": "ratio training_mode seed",
    "QuantizeLinear": "y_zero_point axis block_size output_dtype precision saturate",
    "Resize": "roi scales sizes antialias axes coordinate_transformation_mode=tf_crop_and_resize cubic_coeff_a "
    "exclude_outside extrapolation_value keep_aspect_ratio_policy mode=nearest|linear|cubic nearest_mode",
    "ScatterElements": "axis reduction=mean",
    "ScatterND": "reduction=mean",
}
_CLASSICAL = {
    "ArrayFeatureExtractor": "",
    "Binarizer": "threshold",
    "FeatureVectorizer": "inputdimensions",
    "Imputer": "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
    "LabelEncoder": "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings "
    "keys_tensor values_floats values_int64s values_strings values_tensor",
    "LinearClassifier": f"classlabels_ints classlabels_strings coefficients intercepts multi_class {_TRANSFORM}",
    "LinearRegressor": "coefficients intercepts post_transform=NONE targets",
    "Normalizer": "norm=L1|L2",
    "OneHotEncoder": "cats_int64s cats_strings zeros",
    "SVMClassifier": f"classlabels_ints classlabels_strings vectors_per_class {_KERNEL}",
    "SVMRegressor": f"n_supports one_class {_KERNEL}",
    "Scaler": "offset scale",
    "TreeEnsemble": f"{_NODES} aggregate_function=0|1 leaf_targetids leaf_weights membership_values n_targets "
    "nodes_falseleafs nodes_splits nodes_trueleafs nodes_truenodeids post_transform=0 tree_roots",
    "TreeEnsembleClassifier": f"{_TREES} class_ids class_nodeids class_treeids class_weights classlabels_int64s "
    f"classlabels_strings {_TRANSFORM}",
    "TreeEnsembleRegressor": f"{_TREES} aggregate_function=SUM|AVERAGE|MIN|MAX n_targets target_ids target_nodeids "
    "target_treeids target_weights post_transform=NONE",
}
_TRAINING = {
    "Adagrad": "decay_factor epsilon norm_coefficient",
    "Adam": "alpha beta epsilon norm_coefficient norm_coefficient_post",
    "Momentum": "alpha beta mode=standard|nesterov norm_coefficient",
}
TRUSTED = {
    (domain, op): {
        name: values.split("|") if values else [] for name, _, values in (w.partition("=") for w in words.split())
    }
    for domain, table in (
        ("", _STANDARD | _HANDED_OVER),
        (ML, _CLASSICAL),
        ("ai.onnx.preview", {"FlexAttention": "scale softmax_precision"}),
        ("ai.onnx.preview.training", _TRAINING),
    )
    for ops, words in table.items()
    for op in ops.split()
}
"""By domain and operator, the values that each attribute or optional input may have. An empty list admits any."""
ONLY_TRUSTED = {op for ops in _STANDARD for op in ops.split()}
"""The standard operators that have no function of ours."""


def _classes(attributes: Mapping[str, Any]) -> int:
    return sum(len(value) for name, value in attributes.items() if name.startswith("classlabels"))


def _has_one_score(attributes: Mapping[str, Any]) -> bool:
    """As converters write trees for two classes: a probability, or a margin, which has leaves below zero."""
    is_margin = min(attributes.get("class_weights", ()), default=0) < 0
    return (
        _classes(attributes) == 2
        and set(attributes.get("class_ids", ())) == {0}
        and len(attributes.get("base_values", ())) <= 1
        and attributes.get("post_transform", "NONE") in ("NONE", "LOGISTIC" if is_margin else "NONE")
    )


FAULTS: dict[str, tuple[str, Callable[[Primitive], bool]]] = {
    "BatchNormalization": (
        "with the outputs of training, but no training_mode",
        lambda p: len(p.outputs) > 1 and not p.attributes.get("training_mode"),
    ),
    "LabelEncoder": ("in its first version", lambda p: p.opset < 2),
    "LinearClassifier": (
        "without an intercept for each class",
        lambda p: len(p.attributes.get("intercepts", ())) != _classes(p.attributes),
    ),
    "RegexFullMatch": (
        "with a POSIX class, or with case folding beyond ASCII",
        lambda p: "[:" in (text := p.attributes.get("pattern", "")) or ("(?i" in text and not text.isascii()),
    ),
    "SVMClassifier": (
        "without support vectors, or with two classes that have names",
        lambda p: not p.attributes.get("support_vectors") or len(p.attributes.get("classlabels_strings", ())) == 2,
    ),
    "SVMRegressor": ("without support vectors", lambda p: not p.attributes.get("support_vectors")),
    "TreeEnsemble": ("with a set that holds zero", lambda p: 0 in p.attributes.get("membership_values", ())),
    "TreeEnsembleClassifier": (
        "with one class, or with two that do not share one probability or margin",
        lambda p: _classes(p.attributes) <= 2 and not _has_one_score(p.attributes),
    ),
}
"""What is wrong or untried, though no single attribute says so."""


def fault(primitive: Primitive) -> Unknown | None:
    variant, applies = FAULTS.get(primitive.op, ("", None))
    return Unknown(primitive, variant) if applies and primitive.domain in OPSETS and applies(primitive) else None


def is_tried(primitive: Primitive, schema: defs.OpSchema) -> bool:
    """Whether this version of the operator is among those that the tests know."""
    opsets = OPSETS.get(primitive.domain)
    return bool(opsets and opsets.start <= primitive.opset and schema.since_version < opsets.stop)


def refusal(primitive: Primitive) -> Unknown | None:
    """Why onnx.reference may not run it."""
    if not (schema := schema_of(primitive)) or not is_tried(primitive, schema):
        return Unknown(primitive)
    if found := fault(primitive):
        return found
    if stray := sorted(primitive.attributes.keys() - schema.attributes.keys()):
        return Unknown(primitive, f"with the attribute '{stray[0]}'")
    if (trusted := TRUSTED.get((primitive.domain, primitive.op))) is None:
        return Unknown(primitive)
    if len(primitive.inputs) > schema.max_input:
        return Unknown(primitive, f"with {len(primitive.inputs)} inputs")
    for name, formal in zip(primitive.inputs, schema.inputs, strict=False):
        if name and formal.option == defs.OpSchema.FormalParameterOption.Optional and formal.name not in trusted:
            return Unknown(primitive, f"with the input '{formal.name}'")
    for name, declared in schema.attributes.items():
        if name in primitive.attributes and name not in trusted:
            return Unknown(primitive, f"with the attribute '{name}'")
        if declared.required and name not in primitive.attributes:
            return Unknown(primitive, f"without the attribute '{name}'")
        if choices := trusted.get(name):
            value = (
                primitive.attributes[name] if name in primitive.attributes else attribute_value(declared.default_value)
            )
            if str(value) not in choices:
                return Unknown(primitive, f"with {name} '{value}'")
    return None
