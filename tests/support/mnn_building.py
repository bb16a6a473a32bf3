"""Small MNN files, described op by op."""

import numpy as np

from netloupe.io.formats.mnn.schema import SCHEMA


def op(kind, table=None, reads=None, writes=1, /, **parameters):
    """It reads the latest tensor, unless `reads` gives their numbers. The input is tensor 0."""
    main = {"main_type": table, "main": parameters} if table else {}
    return {"type": kind, **main, "reads": reads, "writes": writes}


def const(values, dtype="int32"):
    array = np.asarray(values, dtype)
    return op("Const", "Blob", [], dims=array.shape, dataType=dtype, **{f"{dtype}s": array.ravel()})


def write_net(path, shape, ops, layout="NC4HW4", dtype="float32", **net):
    """The ops are called op0, op1 and so on, the input `x` and the last tensor `y`."""
    tables, count = [], 0
    for number, each in enumerate([op("Input", "Input", [], dims=shape, dformat=layout, dtype=dtype), *ops], -1):
        reads, writes = [count - 1] if each["reads"] is None else each["reads"], range(count, count + each["writes"])
        tables.append(each | {"name": f"op{number}", "inputIndexes": reads, "outputIndexes": writes})
        count += len(writes)
    names = ["x", *(f"t{index}" for index in range(1, count - 1)), "y"]
    path.write_bytes(SCHEMA.encode({"oplists": tables, "tensorName": names, "outputName": ["y"], **net}, "Net"))
    return path
