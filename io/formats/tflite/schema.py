"""The tables of a .tflite file, as far as Netloupe reads them."""

from netloupe.io.binary.flatbuffers import Schema

IDENTIFIER = b"TFL3"
OPERATORS = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION
    LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH
    CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE
    EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR
    ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE
    RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND
    COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL
    PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE
    HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE
    BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1
    UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE
    STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE
    STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL
    STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER
    STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE
    STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA
    STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE
    DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT
""".split()  # noqa: SIM905
"""By their codes."""
TYPES = """
    float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource variant uint32
    uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
""".split()  # noqa: SIM905

ACTIVATION = "fused_activation_function:Activation"
WINDOW = "padding:Padding stride_w:i32 stride_h:i32"
DILATIONS = "dilation_w_factor:i32=1 dilation_h_factor:i32=1"
OPTIONS = {
    1: ("Conv2DOptions", f"{WINDOW} {ACTIVATION} {DILATIONS} quantized_bias_type:i8"),
    2: ("DepthwiseConv2DOptions", f"{WINDOW} depth_multiplier:i32 {ACTIVATION} {DILATIONS}"),
    5: ("Pool2DOptions", f"{WINDOW} filter_width:i32 filter_height:i32 {ACTIVATION}"),
    8: (
        "FullyConnectedOptions",
        f"{ACTIVATION} weights_format:i8 keep_num_dims:bool asymmetric_quantize_inputs:bool quantized_bias_type:i8",
    ),
    9: ("SoftmaxOptions", "beta:f32"),
    10: ("ConcatenationOptions", f"axis:i32 {ACTIVATION}"),
    11: ("AddOptions", f"{ACTIVATION} pot_scale_int16:bool=1"),
    12: ("L2NormOptions", f"{ACTIVATION}"),
    13: ("LocalResponseNormalizationOptions", "radius:i32 bias:f32 alpha:f32 beta:f32"),
    15: (
        "ResizeBilinearOptions",
        "new_height:deprecated new_width:deprecated align_corners:bool half_pixel_centers:bool",
    ),
    17: ("ReshapeOptions", "new_shape:[i32]"),
    19: ("SpaceToDepthOptions", "block_size:i32"),
    21: ("MulOptions", f"{ACTIVATION}"),
    23: ("GatherOptions", "axis:i32 batch_dims:i32"),
    27: ("ReducerOptions", "keep_dims:bool"),
    28: ("SubOptions", f"{ACTIVATION} pot_scale_int16:bool=1"),
    29: ("DivOptions", f"{ACTIVATION}"),
    30: ("SqueezeOptions", "squeeze_dims:[i32]"),
    32: (
        "StridedSliceOptions",
        "begin_mask:i32 end_mask:i32 ellipsis_mask:i32 new_axis_mask:i32 shrink_axis_mask:i32 offset:bool",
    ),
    35: ("SplitOptions", "num_splits:i32"),
    49: ("TransposeConvOptions", f"{WINDOW} {ACTIVATION} quantized_bias_type:i8"),
    59: ("PackOptions", "values_count:i32 axis:i32"),
    61: ("OneHotOptions", "axis:i32"),
    64: ("UnpackOptions", "num:i32 axis:i32"),
    71: (
        "UnidirectionalSequenceLSTMOptions",
        f"{ACTIVATION} cell_clip:f32 proj_clip:f32 time_major:bool asymmetric_quantize_inputs:bool "
        "diagonal_recurrent_tensors:bool",
    ),
    74: ("ResizeNearestNeighborOptions", "align_corners:bool half_pixel_centers:bool"),
    75: ("LeakyReluOptions", "alpha:f32"),
    77: ("MirrorPadOptions", "mode:Mirror"),
    79: ("SplitVOptions", "num_splits:i32"),
    92: ("IfOptions", "then_subgraph_index:i32 else_subgraph_index:i32"),
    93: ("WhileOptions", "cond_subgraph_index:i32 body_subgraph_index:i32"),
    94: ("DepthToSpaceOptions", "block_size:i32"),
    101: ("BatchMatMulOptions", "adj_x:bool adj_y:bool asymmetric_quantize_inputs:bool"),
    102: ("CumsumOptions", "exclusive:bool reverse:bool"),
    106: (
        "Conv3DOptions",
        f"padding:Padding stride_d:i32 stride_w:i32 stride_h:i32 {ACTIVATION} dilation_d_factor:i32=1 {DILATIONS}",
    ),
    116: ("GeluOptions", "approximate:bool"),
}
"""By their numbers in the union. The others are empty, repeat an output's type, or are of operators that do not run."""

SCHEMA = Schema(
    {
        "Model": "version:u32 operator_codes:[OperatorCode] subgraphs:[SubGraph] description:str buffers:[Buffer] "
        "metadata_buffer:[i32] metadata:[Metadata] signature_defs:[SignatureDef]",
        "OperatorCode": "deprecated_builtin_code:i8 custom_code:str version:i32=1 builtin_code:i32",
        "SubGraph": "tensors:[Tensor] inputs:[i32] outputs:[i32] operators:[Operator] name:str",
        "Tensor": "shape:[i32] type:Type buffer:u32 name:str quantization:Quantization is_variable:bool "
        "sparsity:Sparsity shape_signature:[i32] has_rank:bool variant_tensors:unread external_buffer:u32",
        "Quantization": "min:[f32] max:[f32] scale:[f32] zero_point:[i64] details_type:u8 details:unread "
        "quantized_dimension:i32",
        "Sparsity": "traversal_order:[i32] block_map:[i32] dim_metadata:[Dimension]",
        "Dimension": "format:i8 dense_size:i32 segments_type:Indices segments:union indices_type:Indices indices:union",
        "Int32Vector": "values:[i32]",
        "Uint16Vector": "values:[u16]",
        "Uint8Vector": "values:[u8]",
        "Operator": "opcode_index:u32 inputs:[i32] outputs:[i32] options_type:Options options:union "
        "custom_options:[u8] custom_options_format:i8 mutating_variable_inputs:unread intermediates:unread "
        "large_custom_options_offset:u64",
        "Buffer": "data:[u8] offset:u64 size:u64",
        "Metadata": "name:str buffer:u32",
        "SignatureDef": "inputs:[TensorMap] outputs:[TensorMap] signature_key:str tag:deprecated subgraph_index:u32",
        "TensorMap": "name:str tensor_index:u32",
        "ModelMetadata": "name:unread description:unread version:unread subgraphs:[SubGraphMetadata]",
        "SubGraphMetadata": "name:unread description:unread inputs:unread outputs:[TensorMetadata]",
        "TensorMetadata": "name:unread description:unread dimension_names:unread content:unread process_units:unread "
        "stats:unread associated_files:[AssociatedFile]",
        "AssociatedFile": "name:str description:unread type:i8",
        **dict(OPTIONS.values()),
    },
    {
        "Type": ("i8", dict(enumerate(TYPES))),
        "Options": ("u8", {number: name for number, (name, _) in OPTIONS.items()}),
        "Indices": ("u8", {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}),
        "Padding": ("i8", {0: "SAME", 1: "VALID"}),
        "Activation": ("i8", dict(enumerate(("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")))),
        "Mirror": ("i8", {0: "REFLECT", 1: "SYMMETRIC"}),
    },
)
