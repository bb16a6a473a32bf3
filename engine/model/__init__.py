"""What a file holds, in terms that know no file format: a graph, tensors, and the edits made to them."""
