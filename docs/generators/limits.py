"""Each figure of the limits, from the constant that the code enforces.

A field is `module:EXPRESSION`, where the expression is over that module's names. ` B` after it gives a size in bytes.
"""

from importlib import import_module


def size(count):
    if count >= 10**9:
        return f"{count / 10**9:,.1f} GB".replace(".0 ", " ")
    return f"{count / 10**6:,.1f} MB".replace(".0 ", " ") if count >= 10**6 else f"{count:,} bytes"


def number(value):
    if isinstance(value, int) and value > 1 << 24 and value.bit_count() == 1:
        return f"2<sup>{value.bit_length() - 1}</sup>"
    return f"{value:,}".removesuffix(".0")


def fill(field):
    module, _, expression = field.removesuffix(" B").partition(":")
    package = "netloupe." if module.startswith(("cli.", "engine.", "gui.", "io.")) else ""
    value = eval(expression, dict(vars(import_module(package + module))))
    return size(value) if field.endswith(" B") else number(value)
