"""Finding out what is wrong with a run, and why it gave what it did."""
