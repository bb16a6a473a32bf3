"""The edits of a graph, what they may not do, and the parts that can be cut out of one."""
