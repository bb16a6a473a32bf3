"""The project file: a ccv checkpoint in SQLite, with further tables for the graph, runs and snapshots."""
