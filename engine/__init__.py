"""Models, and the engine that runs, differentiates and trains them. No Qt and no file formats.

Importing this does not import Numba or onnx: they are loaded by the first run that needs them.
"""

from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.comparison import Comparison, compare
from netloupe.engine.comparing.criteria import Criteria
from netloupe.engine.comparing.sides import Side
from netloupe.engine.debugging.breakpoints import Breakpoint
from netloupe.engine.debugging.problems import find_problems
from netloupe.engine.debugging.profile import profile
from netloupe.engine.debugging.saliency import grad_cam, hires_cam, input_gradient, layer_cam
from netloupe.engine.debugging.watching import Watch
from netloupe.engine.editing.edits import Edit, Restore
from netloupe.engine.errors import EditError, InputError, NetloupeError, NodeError, Stopped
from netloupe.engine.model.graph import Graph, Node, ValueType
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.model import Model
from netloupe.engine.model.saved_run import SavedRun
from netloupe.engine.model.statistics import statistics
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.objectives.minimizers import LAMB, SGD, Adam, AdamW, Minimizer, RMSProp
from netloupe.engine.objectives.state import Diverged
from netloupe.engine.operators.registry import operator
from netloupe.engine.running.alterations import Override, Precision
from netloupe.engine.running.costs import node_costs
from netloupe.engine.running.extended import extended_graph
from netloupe.engine.running.run import Run
from netloupe.engine.running.session import Session
from netloupe.engine.running.shapes import infer_types
from netloupe.engine.training.fine_tuner import FineTuner
from netloupe.engine.training.scan_setup import ScanSetup
from netloupe.engine.training.trainer import Trainer

__all__ = [
    "LAMB",
    "SGD",
    "Adam",
    "AdamW",
    "ArrayTensor",
    "Breakpoint",
    "Comparison",
    "Control",
    "Criteria",
    "Diverged",
    "Edit",
    "EditError",
    "FineTuner",
    "Graph",
    "InputError",
    "Key",
    "Minimizer",
    "Model",
    "NetloupeError",
    "Node",
    "NodeError",
    "Objective",
    "Override",
    "Phase",
    "Precision",
    "RMSProp",
    "Restore",
    "Run",
    "SavedRun",
    "ScanSetup",
    "Session",
    "Side",
    "Stopped",
    "Tensor",
    "Trainer",
    "ValueType",
    "Watch",
    "compare",
    "extended_graph",
    "find_problems",
    "grad_cam",
    "hires_cam",
    "infer_types",
    "input_gradient",
    "layer_cam",
    "node_costs",
    "operator",
    "profile",
    "statistics",
]
