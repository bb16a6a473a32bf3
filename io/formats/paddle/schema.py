"""The part of Paddle Lite's FlatBuffers schemas that Netloupe reads."""

from netloupe.io.binary.flatbuffers import Schema

ATTRIBUTE_TYPES = "int float string ints floats strings bool bools block long blocks longs float64s"
ENUMS = {
    "AttrType": ("i32", dict(enumerate(ATTRIBUTE_TYPES.split())) | {15: "float64"}),
    "Kind": ("u8", {1: "ParamTensor"}),
}
TABLES = {
    "BlockDesc": "idx:i32 parent_idx:i32 vars:[VarDesc] ops:[OpDesc]",
    "VarDesc": "name:str type:VarType persistable:bool",
    "VarType": "type:i32 selected_rows:opaque lod_tensor:LoDTensorDesc",
    "LoDTensorDesc": "tensor:TensorDesc",
    "TensorDesc": "data_type:i32 dims:[i64]",
    "OpDesc": "type:str inputs:[Var] outputs:[Var] attrs:[Attr]",
    "Var": "parameter:str arguments:[str]",
    # The converter writes the unused fields too.
    "Attr": """name:str type:AttrType ?int:i32 ?float:f32 ?string:str ?ints:[i32] ?floats:[f32] ?strings:[str]
        ?bool:bool ?bools:[bool] ?block:i32 ?long:i64 ?blocks:[i32] ?longs:[i64] ?float64:f64 ?float64s:[f64]""",
    "ParamDesc": "version:opaque name:str kind:Kind variable:union",
    "ParamTensor": "lod_level:i32 lod:opaque dim:[i64] data_type:i32 data:[u8]",
    # A `CombinedParamsDesc`, with its offsets as numbers, so that the tensors can be written one at a time.
    "Combined": "offsets:[u32]",
}
SCHEMA = Schema(TABLES, ENUMS, errors="strict")
