"""What can go wrong through no fault of Netloupe's. Each message is fit to show as it is."""


class NetloupeError(Exception):
    """Bad input. The message names the file, node or tensor, and what to do."""


class GraphError(NetloupeError):
    """A graph that does not hold together: a dangling entry, a cycle, a value defined twice."""


class InputError(NetloupeError):
    """An input, target, weight or setting that does not fit the model."""


class GraphChanged(InputError):
    """A run is used after an edit of its graph."""


class EditError(NetloupeError):
    """An edit that was refused. Nothing has changed."""


class NodeError(NetloupeError):
    """A node that cannot be run or differentiated. What was computed before it is still there."""

    def __init__(self, node: str, op: str, reason: str) -> None:
        super().__init__(node, op, reason)
        self.node, self.op, self.reason = node, op, reason

    def __str__(self) -> str:
        return f"Node '{self.node}' ({self.op}): {self.reason}"


class Stopped(Exception):
    """The work was cancelled through its `Control`."""
