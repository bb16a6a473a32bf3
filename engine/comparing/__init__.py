"""Holding a model, A, against a reference, B: another model, an earlier state, or values dumped elsewhere."""
