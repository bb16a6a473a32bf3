"""From a graph to numbers: `program` plans the steps, `session` runs them in one go, `run` one at a time."""
