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
    "outline": "Target's outline over the labels",
    "errors": "False positives and negatives",
    "changes": "Labels that changed",
}
CT_WINDOWS = {
    "brain": ("Brain", 40, 80),
    "soft-tissue": ("Soft tissue", 40, 400),
    "liver": ("Liver", 60, 160),
    "lung": ("Lung", -600, 1500),
    "bone": ("Bone", 400, 1800),
}
"""The title, the level and the width, in Hounsfield units."""
ACTIVATIONS = {
    None: "Infer softmax or sigmoid",
    "softmax": "Softmax: the classes compete",
    "sigmoid": "Sigmoid: the classes may overlap",
}
LANDMARKS = {"min": "Go to the minimum", "max": "Go to the maximum", "fault": "Go to the first NaN or Inf"}
