"""Opset 8's Scan has a batch axis in front, and each sample's length as its first input. It is a Scan of Scans."""

from collections.abc import Container

from netloupe.engine.model.graph import Node, Primitive
from netloupe.engine.model.names import UniqueNames
from netloupe.io.lowering.bodies import body_of
from netloupe.io.lowering.builder import CannotLower, Lowering


def batched_scan(scan: Primitive, owner: str, names: UniqueNames, weights: Container[str]) -> tuple[Primitive, ...]:
    """`scan` has a `Body`, and does not capture yet."""
    (lengths, *operands), count = scan.inputs or ("",), scan.attributes.get("num_scan_inputs", 0)
    if "body" not in scan.attributes or not 0 < count <= len(operands):
        raise CannotLower("it needs a body, and at least one input to scan")
    batched, states = [*operands, *filter(None, [lengths])], len(operands) - count
    parameters = [names.fresh(f"{owner}/sample of {name}") for name in batched]
    emit, samples = Lowering(owner, names), parameters[: len(operands)]
    if lengths:
        first, length = emit.integers([0]), emit("Reshape", parameters[-1], emit.integers([1]))
        padding = emit("Concat", first, emit("Sub", emit.size(samples[-1], 0), length), axis=0)
        samples[states:] = [emit("Slice", each, first, length, first) for each in samples[states:]]
    attributes = {"body": scan.attributes["body"], "scan_input_directions": scan.attributes.get("directions", ())}
    results = list(emit.several(len(scan.outputs), "Scan", *samples, num_scan_inputs=count, **attributes))
    if lengths:
        results[states:] = [emit("Pad", each, padding, "", first) for each in results[states:]]
    outputs = tuple(names.fresh(f"{owner}/sample of {name}") for name in scan.outputs)
    sample = Node(f"{owner}/sample", "Scan", tuple(parameters), outputs, {}, emit.finish(results, outputs))
    emit, body = Lowering(owner, names), body_of([sample], parameters, outputs, weights)
    stacked = emit.several(len(outputs), "Scan", *batched, num_scan_inputs=len(batched), body=body)
    return emit.finish(stacked, scan.outputs)
