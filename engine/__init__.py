"""Models, and the engine that runs, differentiates and trains them. No Qt and no file formats.

Importing this does not import Numba or onnx: they are loaded by the first run that needs them.
"""

from netloupe.engine.control import Control
from netloupe.engine.errors import EditError, GraphError, InputError, NetloupeError, NodeError, Stopped
from netloupe.engine.model.graph import Graph, GraphSource, Node, Primitive, ValueType
from netloupe.engine.model.model import Model, Revision, TrainingState
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.running.costs import Cost, infer_types, node_costs
from netloupe.engine.running.extended import ExtendedGraph, extended_graph
from netloupe.engine.running.run import Record, Run
from netloupe.engine.running.session import Session
from netloupe.engine.running.steps import LOSS, Key, Phase, Step
from netloupe.engine.summary import Statistics, statistics
from netloupe.engine.training.examples import Examples
from netloupe.engine.training.losses import Objective
from netloupe.engine.training.minimizers import LAMB, SGD, Adam, AdamW, Minimizer, RMSProp
from netloupe.engine.training.state import Diverged
from netloupe.engine.training.trainer import Trainer, TrainingStep

__all__ = [
    "LAMB",
    "LOSS",
    "SGD",
    "Adam",
    "AdamW",
    "ArrayTensor",
    "Control",
    "Cost",
    "Diverged",
    "EditError",
    "Examples",
    "ExtendedGraph",
    "Graph",
    "GraphError",
    "GraphSource",
    "InputError",
    "Key",
    "Minimizer",
    "Model",
    "NetloupeError",
    "Node",
    "NodeError",
    "Objective",
    "Phase",
    "Primitive",
    "RMSProp",
    "Record",
    "Revision",
    "Run",
    "Session",
    "Statistics",
    "Step",
    "Stopped",
    "Tensor",
    "Trainer",
    "TrainingState",
    "TrainingStep",
    "ValueType",
    "extended_graph",
    "infer_types",
    "node_costs",
    "statistics",
]
