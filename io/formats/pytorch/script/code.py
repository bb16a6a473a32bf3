"""The classes and functions of a file's code, as syntax trees. Nothing is compiled or run."""

import ast
import keyword
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

from netloupe.io.errors import FETCH_AGAIN, FormatError

ROOT = "__torch__"
ESCAPE = "__keyword"
KEYWORDS = "|".join(word for word in keyword.kwlist if word.islower())
TEXT_OR_KEYWORD_AS_NAME = re.compile(
    rf'("(?:[^"\\\n]|\\.)*"?)|(?<=\.)(?:{KEYWORDS})\b|\b(?!else:|pass$|return$)(?:{KEYWORDS})(?= [:=]|[]:,.)]|$)',
    re.MULTILINE,
)


@dataclass(eq=False)
class Class:
    name: str
    base: str = ""
    """`Module`, `NamedTuple`, `Enum`, or nothing."""
    fields: dict[str, ast.expr] = field(default_factory=dict)
    """The type of each attribute."""
    constants: dict[str, ast.expr] = field(default_factory=dict)
    methods: dict[str, ast.FunctionDef] = field(default_factory=dict)

    def names(self, listing: str) -> list[str]:
        """Those in `__parameters__` and its like."""
        items = found.elts if isinstance(found := self.constants.get(listing), ast.List) else []
        return [text_of(each.value) for each in items if isinstance(each, ast.Constant) and isinstance(each.value, str)]


class Code:
    """`sources` are by module, such as `__torch__.torch.nn.functional`. Each is parsed when it is first needed."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._modules: dict[str, dict[str, Class | ast.FunctionDef]] = {}

    def find(self, name: str) -> Class | ast.FunctionDef | None:
        module, _, short = name.rpartition(".")
        if module not in self._sources:
            return None
        if module not in self._modules:
            self._modules[module] = _definitions(module, _parsed(module, self._sources[module]))
        return self._modules[module].get(short)

    def class_named(self, name: str) -> Class | None:
        return found if isinstance(found := self.find(name), Class) else None


def dotted(node: ast.expr | None) -> str:
    """`a.b.c`, or nothing if the expression is of another kind."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join((node.id, *parts[::-1])) if isinstance(node, ast.Name) else ""


def dotted_head(kind: ast.expr | None) -> str:
    """Of a type: `List` for `List[int]`."""
    return dotted(kind.value if isinstance(kind, ast.Subscript) else kind)


def text_of(literal: str) -> str:
    """PyTorch writes text as escaped bytes of UTF-8."""
    try:
        return literal if literal.isascii() else literal.encode("latin-1").decode()
    except UnicodeError:
        return literal


def _parsed(module: str, source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                return ast.parse(source)
            except SyntaxError:  # A submodule may be called `in`.
                tree = ast.parse(TEXT_OR_KEYWORD_AS_NAME.sub(lambda found: found[1] or found[0] + ESCAPE, source))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f", at line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise FormatError(f"its code for '{module}' cannot be parsed{line}. {FETCH_AGAIN}") from error
    for node in ast.walk(tree):
        for part in ("id", "attr", "arg", "name"):
            if isinstance(name := getattr(node, part, None), str):
                setattr(node, part, name.removesuffix(ESCAPE))
    return tree


def _definitions(module: str, tree: ast.Module) -> dict[str, Class | ast.FunctionDef]:
    return {
        each.name: _class(module, each) if isinstance(each, ast.ClassDef) else each
        for each in tree.body
        if isinstance(each, ast.ClassDef | ast.FunctionDef)
    }


def _class(module: str, definition: ast.ClassDef) -> Class:
    found = Class(f"{module}.{definition.name}", dotted(definition.bases[0]) if definition.bases else "")
    for statement in definition.body:
        match statement:
            case ast.FunctionDef(name):
                found.methods[name] = statement
            case ast.AnnAssign(ast.Name(name), kind, None):
                found.fields[name] = kind
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value) | ast.Assign([ast.Name(name)], value):
                found.constants[name] = value
            case ast.Assign([ast.Subscript(ast.Name("__annotations__"), ast.Constant(str(name)))], kind):
                found.fields[text_of(name)] = kind
    return found
