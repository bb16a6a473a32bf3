"""The modules of the table, and the rule behind an operator's name."""

from importlib import import_module
from typing import Literal

from netloupe.io.formats.pytorch.aten.table import RULES, AtenRule

MODULES = (
    "numbers",
    "arithmetic",
    "views",
    "layers",
    "activations",
    "norms",
    "reductions",
    "movement",
    "indexing",
    "creation",
    "randomness",
    "pooling",
    "resampling",
    "attention",
    "recurrent",
    "scripted",
)
AUGMENTED = ("__iand__", "__ior__", "__ixor__")

for _module in MODULES:
    import_module(f"{__package__}.{_module}")


def rule_of(op: str) -> tuple[AtenRule | None, Literal["plain", "in place", "copy"]]:
    name = op.partition(".")[0]
    if name in RULES:
        return RULES[name], "plain"
    if name in AUGMENTED:
        return RULES[name.replace("i", "", 1)], "in place"
    if name.endswith("_"):
        return RULES.get(name[:-1]), "in place"
    return RULES.get(name.removesuffix("_copy")), "copy"
