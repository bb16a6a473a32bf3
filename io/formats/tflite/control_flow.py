"""WHILE and IF, whose subgraphs become bodies."""

from collections.abc import Sequence

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.model.graph import UNKNOWN
from netloupe.io.lowering.bodies import Body, body_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext

CALLS = {"WHILE": ("cond", "body", "cond"), "IF": ("then", "else")}
"""The subgraphs that each lowers. A loop tests its condition before the first turn, and at the end of every turn."""


def branch(node: NodeContext, condition: str, *operands: str) -> Sequence[str]:
    subgraphs = node.record.subgraphs

    def body(which: str) -> Body:
        nodes, results = subgraphs.call(node.integer(f"{which}_subgraph_index", 0), operands, len(node.outputs))
        return body_of(nodes, (), results, subgraphs.weights, subgraphs.types)

    return node.emit.several(len(node.outputs), "If", condition, then_branch=body("then"), else_branch=body("else"))


def loop(node: NodeContext, *operands: str) -> Sequence[str]:
    emit, subgraphs = node.emit, node.record.subgraphs
    condition, index = (node.integer(f"{which}_subgraph_index", 0) for which in ("cond", "body"))
    state = subgraphs.parameters(index)
    nodes, results = subgraphs.call(index, state, len(operands))
    tests, (goes_on,) = subgraphs.call(condition, results, 1)
    turn, going = (subgraphs.fresh(f"{node.name}/{each}") for each in ("turn", "condition"))
    subgraphs.types |= {turn: ValueType(np.dtype(np.int64), ()), going: subgraphs.types.get(goes_on, UNKNOWN)}
    body = body_of([*nodes, *tests], (turn, going, *state), (goes_on, *results), subgraphs.weights, subgraphs.types)
    first_tests, (starts,) = subgraphs.call(condition, operands, 1)
    for test in first_tests:
        if test.problem:
            raise CannotLower(f"its condition's {test.op} cannot run: {test.problem}")
        emit.include(test.lowering)
    return emit.several(len(operands), "Loop", "", starts, *operands, body=body)
