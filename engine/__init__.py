"""Models, and the engine that runs, differentiates and trains them. No Qt and no file formats.

Importing this does not import Numba or onnx: they are loaded by the first run that needs them.
"""

from netloupe.engine.control import Control
from netloupe.engine.errors import EditError, GraphError, InputError, NetloupeError, NodeError, Stopped
from netloupe.engine.model.graph import Graph, GraphSource, Node, Primitive, ValueType
from netloupe.engine.model.model import Model, Revision, TrainingState
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.summary import Statistics, statistics

__all__ = [
    "ArrayTensor",
    "Control",
    "EditError",
    "Graph",
    "GraphError",
    "GraphSource",
    "InputError",
    "Model",
    "NetloupeError",
    "Node",
    "NodeError",
    "Primitive",
    "Revision",
    "Statistics",
    "Stopped",
    "Tensor",
    "TrainingState",
    "ValueType",
    "statistics",
]
