"""What the window says where a file alone will not do."""

UNEVEN = "The likely cause is the input's size: one that is halved and doubled again only matches if it is even."
NO_GRAPH = """This file holds tensors but no graph, so it cannot run. You can inspect, compare, edit and save them.

To run a PyTorch model, export it to ONNX and open that file, which has the weights too:

    torch.onnx.export(model.eval(), (example_input,), "model.onnx")

To run this checkpoint and others on one graph, the names must match. Exporters rename the weights that they fold, \
so add dynamo=False, do_constant_folding=False.

Many published models come with an .onnx file."""
