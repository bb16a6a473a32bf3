"""The references that a model can be compared with, and reports of the result."""
