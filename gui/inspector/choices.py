"""The ways of showing a tensor that the menus offer."""

COLOUR_MAPS = {
    "auto": "Automatic",
    "viridis": "Viridis",
    "magma": "Magma",
    "turbo": "Turbo",
    "grey": "Grey",
    "diverging": "Diverging about zero",
}
OVERLAYS = {
    "none": "No overlay",
    "values": "Values over the input",
    "labels": "Labels over the input",
    "target": "Target over the input",
}
ACTIVATIONS = {
    None: "Infer softmax or sigmoid",
    "softmax": "Softmax: the classes compete",
    "sigmoid": "Sigmoid: the classes may overlap",
}
LANDMARKS = {"min": "Go to the minimum", "max": "Go to the maximum", "fault": "Go to the first NaN or Inf"}
