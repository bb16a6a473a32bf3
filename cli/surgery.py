"""The options of `netloupe edit` that edit the graph."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import click

from netloupe.cli.options import Command, together
from netloupe.cli.terminal import printable

if TYPE_CHECKING:
    from netloupe.engine import Graph
    from netloupe.engine.surgery.applying import Surgery

OPTIONS = {
    "remove_node": ("NAME", "Remove a node. Its readers get its first input."),
    "insert_node": ("VALUE[->NODE]=OPERATOR", "Put a node after a value, or on its edge to one node: 'y=Clip(0, 6)'."),
    "replace_op": ("NODE=OPERATOR", "Give a node another operator: 'act=LeakyRelu(alpha=0.1)'."),
    "set_attr": ("NODE:NAME=VALUE", "Change an attribute. Without a value it has its default."),
    "reconnect": ("NODE:INPUT=VALUE", "Connect a node's input, counted from 0, to another value."),
    "rename_value": ("OLD=NEW", "Rename an input, an output or a node's result."),
    "add_output": ("VALUE", "Make a value an output."),
    "drop_output": ("NAME", "Take an output away."),
    "set_dim": ("INPUT:AXIS=SIZE_OR_NAME", "Fix a size of an input, or free it under a name."),
}


def surgery_options(command: Command) -> Command:
    unused = "Drop the nodes, weights and inputs that no output depends on."
    options = [
        click.option(_flag(name), multiple=True, metavar=form, help=help) for name, (form, help) in OPTIONS.items()
    ]
    return together([*options, click.option("--drop-unused", is_flag=True, multiple=True, help=unused)])(command)


def graph_edit(graph: "Graph", option: str, text: str) -> "Surgery":
    from netloupe.engine import editing
    from netloupe.engine.surgery.calls import parse_value

    match option:
        case "drop_unused":
            return editing.DropUnused()
        case "remove_node":
            return editing.RemoveNode(text)
        case "add_output":
            return editing.AddOutput(text)
        case "drop_output":
            return editing.DropOutput(text)
    values = {*graph.values, *graph.outputs}
    target, new = _split_at_equals(text, {*values, *graph.by_name})
    owner, colon, part = target.rpartition(":")
    is_counted = colon and re.fullmatch(r"-?\d{1,9}", part)
    match option if "=" in text else None:
        case "rename_value":
            return editing.RenameValue(target, new)
        case "replace_op":
            return editing.ReplaceOperator(target, new)
        case "insert_node":
            value, _, reader = (target, "", "") if target in values else target.partition("->")
            return editing.InsertNode(value, new, reader)
        case "set_attr" if colon:
            return editing.SetAttribute(owner, part, parse_value(new))
        case "reconnect" if is_counted:
            return editing.Reconnect(owner, int(part), new)
        case "set_dim" if is_counted:
            return editing.SetDim(owner, int(part), int(new) if re.fullmatch(r"[0-9]{1,18}", new) else new)
    raise click.UsageError(printable(f"{_flag(option)} is written {OPTIONS[option][0]}, unlike '{text}'."))


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _split_at_equals(text: str, known: Collection[str]) -> tuple[str, str]:
    """At the first equals sign that follows a known name, since names may hold one too."""
    places = [place for place, each in enumerate(text) if each == "="]
    named = (
        at
        for at in places
        if not {text[:at], text[:at].rpartition(":")[0], text[:at].rpartition("->")[2]}.isdisjoint(known)
    )
    place = next(named, places[0] if places else len(text))
    return text[:place], text[place + 1 :]
