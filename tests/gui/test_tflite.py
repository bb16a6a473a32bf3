"""A quantised TFLite model in the window."""

from pathlib import Path

import numpy as np

MODEL = Path(__file__).parents[1] / "data/tflite/mobilenet_int8/model.tflite"


def test_weights_and_activations_show_as_integers_and_as_real_values(newcomer):
    newcomer.drop(MODEL)
    newcomer.press("F5")
    workspace = newcomer.window.workspace
    node = workspace.document.graph.nodes[0]
    newcomer.click_node(node.name)
    [real] = newcomer.reading.companions
    levels = newcomer.reading.array.astype(np.float32) - node.attributes["output_zero_point"]
    np.testing.assert_allclose(real.array, levels * node.attributes["output_scale"])
    scene = newcomer.canvas.scene
    assert scene.display.boxes[scene.display.box_of_node[node.name]].labels == ("filter", "bias")

    workspace.selection.select_value(node.inputs[1], workspace.document.graph)
    newcomer.wait()
    [stored] = newcomer.reading.companions
    assert (stored.title, abs(stored.array).max(), stored.axes.names) == ("int8, as stored", 127, tuple("OHWI"))
