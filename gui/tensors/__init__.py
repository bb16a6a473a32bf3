"""The stored tensors as a whole: the tree, and the overview of a checkpoint."""
