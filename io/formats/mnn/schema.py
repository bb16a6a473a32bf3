"""The part of MNN's FlatBuffers schema that Netloupe reads."""

from netloupe.io.binary.flatbuffers import Schema


def _enum(text: str) -> dict[int, str]:
    """Names count up from zero, or from the number before them."""
    names, number = {}, 0
    for word in text.split():
        if word.isdigit():
            number = int(word)
        else:
            names[number], number = word, number + 1
    return names


OPERATORS = """
    AbsVal QuantizedAdd ArgMax AsString InstanceNorm BatchToSpaceND Copy BinaryOp Bnll Cast Concat Const Convolution
    ConvolutionDepthwise Crop CropAndResize ImageProcess Deconvolution DeconvolutionDepthwise Dequantize
    DetectionOutput Dropout Eltwise ELU Unique Exp ExpandDims Fill Flatten Im2Col Gather GatherV2 Im2Seq InnerProduct
    Input Interp Log LRN LSTM MatMul MoE NonMaxSuppression NonMaxSuppressionV2 Normalize Pack Padding Permute Pooling
    Power PReLU PriorBox Proposal QuantizedAvgPool QuantizedBiasAdd QuantizedConcat QuantizedDepthwiseConv2D
    QuantizedLogistic RasterAndInterpolate QuantizedMaxPool Texture RasterDiff QuantizedReshape QuantizedSoftmax
    QuantizeMaxMin QuantizeV2 Range Rank ReduceJoin Reduction ReLU ReLU6 RequantizationRange Requantize Reshape Resize
    RNN ROIPooling Scale Selu Seq2Out Shape Sigmoid Size Slice SliceTf Softmax SpaceToBatchND SpatialProduct Col2Im
    Segment Squeeze StridedSlice CastLike StringSplit StringToNumber TanH TfQuantizedConv2D Threshold Tile TopKV2
    Transpose UnaryOp Unpack Where Moments RNNSequenceGRU BatchMatMul Unsqueeze CosineSimilarity DepthToSpace
    SpaceToDepth ReverseSequence Pooling3D Convolution3D MatrixBandPart GatherND DetectionPostProcess UnravelIndex
    ScatterNd OneHot BroadcastTo Dilation2D Interp3D 128 Raster ConvertTensor ArgMin LinSpace RandomUniform
    TensorArray TensorArraySize TensorArrayRead TensorArrayWrite TensorArrayGather TensorArrayScatter TensorArraySplit
    TensorArrayConcat LSTMBlockCell Reverse ROIAlign RandomNormal TensorArrayInsert TensorArrayErase EyeLike CumSum
    Det CumProd ScatterElements GatherElements Svd Histogram DynamicQuant Stft 256 Plugin Select ZerosLike Broastcast
    SetDiff1D ReluGrad Identity PoolGrad SoftmaxGrad Conv2DBackPropFilter TrainableParam BatchNorm ConvTranspose3D
    ZeroGrad 299 Attention FmhaV2 Fmhca SeqLen2Spatial SplitGeLU GroupNorm LinearAttention RoPE FusedLinear
    GatedRMSNorm 512 Extra ConvInt8 Int8ToFloat DepthwiseConvInt8 517 FloatToInt8 EltwiseInt8 600 While If 603
    LayerNorm GridSample
"""
BINARY = """
    ADD SUB MUL DIV 6 POW REALDIV MINIMUM MAXIMUM GREATER GREATER_EQUAL LESS FLOORDIV SquaredDifference EQUAL
    LESS_EQUAL FLOORMOD 19 MOD 22 NOTEQUAL
"""
UNARY = """
    ABS NEG FLOOR CEIL SQUARE SQRT RSQRT EXP LOG SIN COS 15 RECIPROCAL 25 ERF 29 SIGMOID TANH HARDSWISH GELU
    GELU_STANDARD SILU
"""
PARAMETERS = """
    NONE 4 Axis 6 BinaryOp Blob 9 Convolution2D 14 Eltwise 17 Flatten 21 Input 28 PackParam 31 Pool 51 Relu Relu6
    55 Reshape 58 Scale 64 SqueezeParam 66 TensorConvertInfo 69 Transpose UnaryOp 79 Pool3D Convolution3D 88 LayerNorm
"""
ENUMS = {
    "OpType": ("i32", _enum(OPERATORS)),
    "Parameter": ("u8", _enum(PARAMETERS)),
    "Binary": ("i32", _enum(BINARY)),
    "Unary": ("i32", _enum(UNARY)),
    "Layout": ("i8", _enum("NCHW NHWC NC4HW4 NHWC4 UNKNOWN")),
    "Type": ("i32", _enum("invalid float32 float64 int32 uint8 int16 int8 string 9 int64 bool 14 bfloat16 19 float16")),
    "PadMode": ("i8", _enum("CAFFE VALID SAME")),
    "PoolType": ("i8", _enum("MAXPOOL AVEPOOL")),
    "CountType": ("i8", _enum("DEFAULT INCLUDE_PADDING EXCLUDE_PADDING")),
    "Fold": ("i8", _enum("PROD SUM MAXIMUM SUB")),
}

TABLES = {
    "Net": """bizCode:str extraTensorDescribe:[TensorDescribe] extraInfo:opaque oplists:[Op] outputName:[str]
        preferForwardType:i8 sourceType:i8 tensorName:[str] tensorNumber:i32 usage:i8 subgraphs:[opaque]""",
    "TensorDescribe": "blob:opaque index:i32 name:opaque regions:opaque quantInfo:TensorQuantInfo",
    "TensorQuantInfo": "scale:f32",
    "Op": """inputIndexes:[i32] main_type:Parameter main:union name:str outputIndexes:[i32] type:OpType
        defaultDimentionFormat:Layout=1""",
    "Axis": "axis:i32",
    "BinaryOp": "opType:Binary T:Type=1 activationType:i32",
    "Blob": """dims:[i32] dataFormat:Layout dataType:Type=1 uint8s:[u8] int8s:[i8] int32s:[i32] int64s:[i64]
        float32s:[f32] strings:opaque external:[i64]""",
    "Convolution2D": """common:Convolution2DCommon weight:[f32] bias:[f32] quanParameter:IDSTQuan symmetricQuan:opaque
        sparseParameter:opaque external:[i64]""",
    "Convolution2DCommon": """padX:i32 padY:i32 kernelX:i32=1 kernelY:i32=1 strideX:i32=1 strideY:i32=1 dilateX:i32=1
        dilateY:i32=1 padMode:PadMode group:i32=1 outputCount:i32 inputCount:i32 relu:bool relu6:bool pads:[i32]
        outPads:[i32] hasOutputShape:bool""",
    "IDSTQuan": """buffer:[u8] alpha:[f32] type:i32 useInt32:bool quantScale:f32 scaleIn:f32 scaleOut:f32
        aMaxOrBits:i32 aMin:i32 readType:i32 has_scaleInt:bool shapeInt32:bool weightSize:u32 index:[u32]
        alphaFp16:[f16] scaleStorage:i8""",
    "Eltwise": "type:Fold coeff:[f32]",
    "Flatten": "axis:i32 endAxis:i32",
    "Input": "dims:[i32] dtype:Type=1 dformat:Layout=2",
    "PackParam": "dataType:Type axis:i32",
    "Pool": """padX:i32 padY:i32 isGlobal:bool kernelX:i32 kernelY:i32 strideX:i32 strideY:i32 type:PoolType
        padType:PadMode dataType:Type=1 ceilModel:bool=1 pads:[i32] countType:CountType""",
    "Relu": "slope:f32",
    "Relu6": "minValue:f32 maxValue:f32=6",
    "Reshape": "dims:[i32] dimType:Layout",
    "Scale": "channels:i32 scaleData:[f32] biasData:[f32] external:[i64]",
    "SqueezeParam": "squeezeDims:[i32]",
    "TensorConvertInfo": "source:Layout dest:Layout",
    "Transpose": "Tperm:Type",
    "UnaryOp": "opType:Unary T:Type tableInt8:[i8]",
    "Pool3D": "strides:[i32] kernels:[i32] pads:[i32] type:PoolType padType:PadMode isGlobal:bool",
    "Convolution3D": "common:Convolution3DCommon weight:[f32] bias:[f32] external:[i64]",
    "Convolution3DCommon": """dilates:[i32] strides:[i32] kernels:[i32] pads:[i32] padMode:PadMode inputCount:i32
        outputCount:i32 relu:bool relu6:bool group:i32=1 outPads:[i32] hasOutputShape:bool""",
    "LayerNorm": "axis:[i32] epsilon:f32 gamma:[f32] beta:[f32] group:i32=1 external:[i64] useRMSNorm:bool",
}

SCHEMA = Schema(TABLES, ENUMS)
