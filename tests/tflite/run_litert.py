"""Runs each NAME.tflite of a folder on NAME.inputs.npz in LiteRT, and writes NAME.outputs.npz. Arrays go by place."""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def outputs(path, resolver):
    runtime = Interpreter(str(path), experimental_op_resolver_type=resolver)
    inputs = list(zip(runtime.get_input_details(), np.load(path.with_suffix(".inputs.npz")).values(), strict=True))
    for place, array in inputs:
        runtime.resize_tensor_input(place["index"], array.shape)
    runtime.allocate_tensors()
    for place, array in inputs:
        runtime.set_tensor(place["index"], array)
    runtime.invoke()
    return [runtime.get_tensor(each["index"]) for each in runtime.get_output_details()]


for path in Path(sys.argv[1]).glob("*.tflite"):
    for resolver in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO):  # The first lacks some operators.
        try:
            np.savez(path.with_suffix(".outputs.npz"), *outputs(path, resolver))
            break
        except (RuntimeError, ValueError) as error:
            print(f"{path.name}, {resolver.name}: {error}")
