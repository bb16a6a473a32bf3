"""The titles that the inspector's own must be told from, when it is too long to show whole."""

from netloupe.engine import Node
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.shortening import around


def node_title(node: Node) -> str:
    return node.name if node.name.endswith(node.op) else f"{node.name} / {node.op}"


def rival_titles(workspace: Workspace) -> list[str]:
    selection, model, graph = workspace.selection, workspace.document.model, workspace.diagram.graph
    key, node = selection.key, workspace.selected_node
    if model and key and key.name in model.tensors:
        tensors = list(model.tensors)
        names = list(around(tensors, tensors.index(key.name)))
    elif graph and node:
        nodes = around(graph.nodes, graph.nodes.index(node))
        if selection.group:
            names = sorted({group.name for each in nodes for group in workspace.diagram.groups_around(each.name)})
        elif len(node.outputs) == 1 and key and key.name in node.outputs:
            names = [node_title(each) for each in nodes]
        else:
            names = [name for each in nodes for name in (*each.outputs, *each.inner_values)]
    else:
        return []
    return [str(key._replace(name=name)) if key else name for name in names]
