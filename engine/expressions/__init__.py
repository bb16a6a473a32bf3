"""NumPy-like expressions that users type, evaluated without running code."""
