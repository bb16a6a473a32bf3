"""ATen's operators, for exported programs and TorchScript alike. A front end replays its file on a `GraphBuilder`:

    builder = GraphBuilder(taken=tensors)
    x = builder.input("x", ValueType(float32, (None, 3, None, None)))
    w = builder.weight("conv.weight", ValueType(float32, (8, 3, 3, 3)))
    y = builder.call("conv2d", [x, w, None, [2, 2]], scope=("conv",))
    builder.call("relu_", [builder.call("slice", [y, 1, 0, 4])])     # From now on, `y` has the change.
    batch = builder.call("size", [y, 0])                             # An int if it is known, else a `Value`.
    graph = builder.graph([builder.call("view", [y, [batch, -1]])], source)

- An operator goes by its bare name, to which an overload may be added for show: `add`, `add_`, `add.Tensor`. Rules tell
  overloads by their arguments. Those come in the schema's order or by its names, and defaults may be left out.
- An argument is a `Value`, a Python number, text, None, or a list of those. An element type is a NumPy type or
  TorchScript's number for it. Devices and layouts are ignored.
- A `Value` is a tensor, or with `is_number` an int, float or bool that only a run knows. It has a `dtype` and a `shape`
  with None for a free size. Inputs need a rank. Like a tensor in Python it is a handle: views and in-place operators
  need nothing from the front end.
- A call gives a `Value`, a list or a tuple of them, or a Python value if that is known now, and then makes no node.
  Arithmetic on numbers is covered (`numbers.py`). Lists, dictionaries and text are the front end's.
- A call never fails. What cannot be lowered becomes a node with a `problem`, and is added to `problems`. Its result has
  no known rank unless the file declared one. `refuse` makes such a node for the front end's own reasons.
- `branch` and `loop` make If and Loop nodes, from functions that make the calls of their bodies.
- Weights are declared once, under the names that `weights.first_names` gives.

A rule is a function in one of the modules that `rules.py` lists; `table.py` says how to write one. Importing `builder`
loads onnx, so a format does that only when it lowers a graph.
"""
