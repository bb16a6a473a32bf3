"""Signatures and docstrings. A field is `module: name Class(member member) ...`.

A class that callers get from Netloupe and do not make is written `~Class`. It shows only the members that are named.
"""

import ast
import inspect
import re
import textwrap
from enum import Enum
from functools import cache
from importlib import import_module
from itertools import pairwise

from markup import escaped, prose


class Source(str):
    def __repr__(self):
        return str(self)


def signature(thing):
    """Without types, which are mostly internal aliases, and with only the defaults that are plain values."""

    def plain(parameter):
        default = parameter.default
        if isinstance(default, Enum):
            default = Source(f"{type(default).__name__}.{default.name}")
        elif not (default is parameter.empty or isinstance(default, str | int | float | tuple | None)):
            default = Source("...")
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(thing).parameters.values()
    return str(inspect.Signature([plain(each) for each in parameters if not re.match("self$|_", each.name)]))


def docstring(thing):
    """As the source has it: a dataclass invents one if it has none."""
    return ast.get_docstring(definition(thing)) or ""


@cache
def definition(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def field_docstrings(cls):
    return {
        field.target.id: text.value.value
        for field, text in pairwise(definition(cls).body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr) and not field.target.id.startswith("_")
    }


def item(label, text):
    return f"- `{label}`" + (f": {escaped(' '.join(text.split()))}" if text else "")


def member(cls, name):
    if name in inspect.get_annotations(cls):
        return item(f".{name}", field_docstrings(cls).get(name))
    found = getattr(cls, name)
    return item(f".{name}{signature(found) if callable(found) else ''}", inspect.getdoc(found))


def entry(module, is_given, name, members):
    thing, call, items = getattr(module, name), "", []
    if not is_given:
        call = textwrap.fill(name + signature(thing), 116, initial_indent="    ", subsequent_indent=" " * 8)
        items = [item(*each) for each in field_docstrings(thing).items()]
    items += [member(thing, each) for each in members.split()]
    return "\n\n".join(filter(None, [f"### {name}", call, prose(docstring(thing)), "\n".join(items)]))


def fill(field):
    name, _, names = field.partition(": ")
    module = import_module(name)
    entries = [entry(module, *each) for each in re.findall(r"(~?)(\w+)(?:\((.*?)\))?", names)]
    return "\n\n".join([f"From `{name}`:", *entries])
