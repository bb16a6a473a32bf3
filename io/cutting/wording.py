"""A saved part in words, the same for the terminal and the window."""

import numpy as np

from netloupe.engine import Comparison, Control
from netloupe.engine.arrays import is_float
from netloupe.engine.memory import size_text
from netloupe.engine.wording import counted
from netloupe.io.comparing.references import Reference
from netloupe.io.cutting.parts import Part
from netloupe.io.cutting.shrinking import shows_divergence
from netloupe.io.cutting.writing import SavedPart

MOST_OPERATORS = 6


def summary(saved: SavedPart) -> str:
    nodes, graph = saved.part.working_nodes, saved.part.graph
    ops = list(dict.fromkeys(node.op for node in nodes))
    kinds = ", ".join(ops[:MOST_OPERATORS]) + ", …" * (len(ops) > MOST_OPERATORS)
    helpers = f" and {len(graph.nodes) - len(nodes):,} for constants and sizes" * (len(graph.nodes) > len(nodes))
    size = size_text(saved.files[0].stat().st_size)
    return f"The part has {counted(len(nodes), 'node')} ({kinds}){helpers}, in {size}."


def faults(part: Part, saved: SavedPart) -> list[str]:
    """Whether the NaN or Inf that a part gives is in its files too: made-up weights and inputs may well cure it."""
    if _gives_faults(saved.part):
        return ["Its saved outputs hold NaN or Inf."]
    return ["With made-up weights and inputs it no longer gives NaN or Inf."] * _gives_faults(part)


def _gives_faults(part: Part) -> bool:
    arrays = (each for each in (part.outputs or {}).values() if isinstance(each, np.ndarray))
    return any(is_float(each.dtype) and not np.isfinite(each).all() for each in arrays)


def after_replacing(saved: SavedPart, found: Comparison, reference: Reference, control: Control) -> str:
    """Whether a divergence has outlived the weights and inputs that it was found with."""
    if not reference.runs_parts:
        return f"{found.b.title} cannot be given other weights, so the saved outputs are the part's own."
    if saved.part.outputs is not None and shows_divergence(saved.part, found, reference, control, found.tolerance):
        return "With made-up weights and inputs it still shows the divergence. The saved outputs are Netloupe's."
    return "With made-up weights and inputs it no longer shows the divergence."
