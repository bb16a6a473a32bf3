"""The views of an open model, docked around the graph."""
