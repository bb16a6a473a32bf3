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
    LESS_EQUAL FLOORMOD 19 MOD ATAN2 LOGICALOR NOTEQUAL BITWISE_AND BITWISE_OR BITWISE_XOR LOGICALXOR LEFTSHIFT
    RIGHTSHIFT MUL_SILU
"""
UNARY = """
    ABS NEG FLOOR CEIL SQUARE SQRT RSQRT EXP LOG SIN COS TAN ASIN ACOS ATAN RECIPROCAL LOG1P BNLL ACOSH SINH ASINH ATANH
    SIGN ROUND COSH ERF ERFC ERFINV EXPM1 SIGMOID TANH HARDSWISH GELU GELU_STANDARD SILU
"""
PARAMETERS = """
    NONE 2 ArgMax 4 Axis 6 BinaryOp Blob CastParam Convolution2D 14 Eltwise ExpandDims Fill Flatten Gather GatherV2
    21 Input Interp 25 MatMul 28 PackParam Permute 31 Pool PRelu 47 Range Rank 50 ReductionParam Relu Relu6 55 Reshape
    58 Scale Selu Size Slice SliceTf 64 SqueezeParam StridedSliceParam TensorConvertInfo 68 TopKV2 Transpose UnaryOp
    73 BatchMatMulParam QuantizedFloatParam DepthSpaceParam EltwiseInt8 79 Pool3D Convolution3D ELU 84 PadParam
    88 LayerNorm 94 CumSum 101 ShapeParam
"""
COORDINATES = "NotSet AlignCorners HalfPixels PytorchHalfPixels Asymmetric TensorflowHalfPixels TensorflowCropAndResize"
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
    "Reduce": ("i8", _enum("SUM ASUM SUMSQ MEAN MAXIMUM MINIMUM PROD ANY ALL")),
    "Coordinates": ("i8", _enum(COORDINATES)),
    "Source": ("i8", _enum("CAFFE TENSORFLOW TFLITE ONNX TORCH")),
    "Filling": ("i8", _enum("CONSTANT REFLECT SYMMETRIC EDGE")),
    "BlockOrder": ("i8", _enum("DCR CRD")),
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
    "Convolution2D": """common:Convolution2DCommon weight:[f32] bias:[f32] quanParameter:IDSTQuan
        symmetricQuan:QuantizedFloatParam sparseParameter:opaque external:[i64]""",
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
    "QuantizedFloatParam": """weight:[i8] bias:[i32] scale:[f32] tensorScale:[f32] method:i8 nbits:i32=8 zeroPoint:i8
        outputZeroPoint:i8 clampMin:i8=-128 clampMax:i8=127 winogradAttr:[i32] outputDataType:Type=6
        floatzeros:[f32]""",
    "EltwiseInt8": """type:Fold inputQuan0:QuantizedFloatParam inputQuan1:QuantizedFloatParam
        outputQuan:QuantizedFloatParam""",
    "ArgMax": "outMaxVal:i32 topK:i32 axis:i32 softmaxThreshold:i32",
    "BatchMatMulParam": "adjX:bool adjY:bool",
    "CastParam": "srcT:Type dstT:Type",
    "CumSum": "exclusive:bool reverse:bool",
    "DepthSpaceParam": "blockSize:i32 mode:BlockOrder",
    "ELU": "alpha:f32",
    "ExpandDims": "T:Type Tdim:Type axis:i32",
    "Fill": "",
    "Gather": "Tindices:Type Tparams:Type validateIndices:bool axis:i32",
    "GatherV2": "Taxis:Type Tindices:Type Tparams:Type",
    "Interp": """widthScale:f32 heightScale:f32 outputWidth:i32 outputHeight:i32 resizeType:i32 alignCorners:bool
        halfPixelCenters:bool widthOffset:f32 heightOffset:f32 cubicCoeffA:f32=-0.75 ctm:Coordinates depthScale:f32
        outputDepth:i32 depthOffset:f32""",
    "MatMul": "T:Type transposeA:bool transposeB:bool weight:opaque bias:opaque",
    "PadParam": "mode:Filling",
    "Permute": "dims:[i32]",
    "PRelu": "slopeCount:i32 slope:[f32]",
    "Range": "Tidx:Type",
    "Rank": "",
    "ReductionParam": "operation:Reduce dim:[i32] coeff:f32 keepDims:bool dType:Type=1",
    "Selu": "scale:f32 alpha:f32",
    "ShapeParam": "hasStart:bool start:i32 hasEnd:bool end:i32",
    "Size": "outputDataType:Type",
    "Slice": "axis:i32 slicePoints:[i32] sourceType:Source",
    "SliceTf": "T:Type",
    "StridedSliceParam": """Index:Type T:Type beginMask:i32 endMask:i32 ellipsisMask:i32 newAxisMask:i32
        shrinkAxisMask:i32 fromType:i32""",
    "TopKV2": "T:Type=1 sorted:bool largest:bool=1",
}

SCHEMA = Schema(TABLES, ENUMS)
