"""The commands and their options, from click."""

import inspect

import click
from markup import escaped, prose, table

from netloupe.cli import main

ROOT = click.Context(main, info_name="netloupe")
SHARED = {"Weights": ("info", "run"), "Inputs": ("run", "repair")}
"""The options that both commands have are listed once, under this heading, and not for each command that takes them."""


def options(name):
    context = click.Context(main.commands[name], ROOT, name)
    shown = [each for each in context.command.params if isinstance(each, click.Option) and not each.hidden]
    return [(each.get_help_record(context)[0], "Required. " * each.required + each.help) for each in shown]


def shared(title):
    one, other = map(options, SHARED[title])
    return [each for each in one if each in other and not each[0].startswith(("--threads", "--overwrite"))]


def listing(rows):
    return table(("Option", "Meaning"), [(f"`{flag}`", escaped(text)) for flag, text in rows])


def section(name, command):
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    text = inspect.cleandoc(command.help).replace("\b\n", "").replace("\n  netloupe", "\n  $ netloupe")
    parts = [f"## {name}", f"`netloupe {name} {usage}`", prose(text)]
    rows, links = options(name), []
    for title in SHARED:
        common = shared(title)
        if len(taken := [each for each in rows if each in common]) > len(common) / 2:
            lacks = ", ".join(f"`{each[0].split()[0]}`" for each in common if each not in taken)
            links.append(f"[{title.lower()}](#{title.lower()})" + (lacks and f" (except {lacks})"))
            rows = [each for each in rows if each not in taken]
    if links:
        parts.append(f"It takes the options for {' and '.join(links)}{', and these:' if rows else '.'}")
    return "\n\n".join([*parts, listing(rows)] if rows else parts)


def fill(field):
    if field == "overview":
        rows = [(f"[`{name}`](#{name})", each.get_short_help_str(200)) for name, each in main.commands.items()]
        return table(("Command", "Does"), rows)
    if field == "commands":
        return "\n\n".join(section(*each) for each in main.commands.items())
    return listing(shared(field))
