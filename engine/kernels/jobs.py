"""Tables of jobs."""

import numpy as np

from netloupe.engine.arrays import Array

JOB_PRODUCTS = 1 << 29
"""A bound on a job, and so on the time that Stop takes."""


def spans(count: int, pieces: int) -> Array:
    """Rows of (first, end) that cut `count` things into at most so many nearly equal pieces."""
    cuts = np.arange(min(count, pieces) + 1) * count // min(count, pieces)
    return np.stack([cuts[:-1], cuts[1:]], 1)


def job_table(*tables: Array) -> Array:
    """Every combination of one row from each table, the last changing fastest."""
    picks = np.indices([len(table) for table in tables]).reshape(len(tables), -1)
    return np.ascontiguousarray(np.hstack([table[pick] for table, pick in zip(tables, picks, strict=True)]), np.int64)
