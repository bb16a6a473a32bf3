"""Any chain of elementwise NumPy operations in one pass over memory, by one kernel that is compiled once.

`tracing` turns a NumPy expression into a short program of `instructions`, and the `interpreter` runs that on blocks
which stay in the L1 cache. `functions` has those that NumPy lacks.
"""
