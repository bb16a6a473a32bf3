"""The commands put together, and the one place where an error becomes a message and an exit status."""

import difflib
import io
import sys
from pathlib import Path
from typing import Any

import click

from netloupe.cli.convert import convert
from netloupe.cli.cut import cut
from netloupe.cli.desktop import desktop
from netloupe.cli.diff import diff
from netloupe.cli.edit import edit
from netloupe.cli.example import example
from netloupe.cli.info import info
from netloupe.cli.models import how_to_run
from netloupe.cli.render import render
from netloupe.cli.repair import repair
from netloupe.cli.run import run
from netloupe.cli.runs import runs
from netloupe.cli.segment import segment
from netloupe.cli.terminal import printable
from netloupe.cli.train import train
from netloupe.cli.window import window

INTERRUPTED = 130


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it has a code page of 256 letters.
            sys.stdout.reconfigure(errors="backslashreplace")
        # On Windows, click would expand even a quoted 'enc.*' or '$x' to the names of files and to variables.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Without a command, the arguments are the window's."""
        first = args[0] if args else ""
        mistyped = (
            difflib.get_close_matches(first, self.commands) and not Path(first).suffix and not Path(first).exists()
        )
        if first not in (*self.commands, *ctx.help_option_names, "--version") and not mistyped:
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except MemoryError as error:
            raise BadInput(f"There is not enough memory. {error}") from error
        except Exception as error:
            from netloupe.engine import NetloupeError
            from netloupe.engine.running.program import NoGraph
            from netloupe.io import DataLoss, PartialWeights

            if not isinstance(error, NetloupeError):
                raise
            flags = {parameter.name for parameter in self.commands[ctx.invoked_subcommand or "open"].params}
            ways = {
                " To go ahead all the same, add --overwrite.": isinstance(error, DataLoss) and "overwrite" in flags,
                " To bind those that match all the same, add --partial.": isinstance(error, PartialWeights),
            }
            text = str(error) + "".join(way for way in ways if ways[way])
            lines = how_to_run(error.model) if isinstance(error, NoGraph) else []
            raise BadInput("\n".join(map(printable, [text, *lines]))) from error


@click.group(
    "netloupe",
    cls=Commands,
    commands=[window, info, run, runs, segment, diff, repair, train, edit, cut, convert, render, example, desktop],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    subcommand_metavar="[FILE | COMMAND [ARGS]...]",
)
@click.version_option(package_name="netloupe", message="netloupe %(version)s")
def main() -> None:
    """Netloupe is a debugger for neural networks. Given a file or nothing, it opens its window.

    \b
    Examples:
      netloupe unet.onnx --input scan.nii.gz
      netloupe info unet.json --weights unet.ckpt --stats
      netloupe run unet.onnx --input scan.nii.gz --out mask.npz
      netloupe segment nnunet_model Dataset001_Brain/imagesTr --out predicted
      netloupe diff source.onnx model.mnn --seed 0
      netloupe edit unet.onnx --set 'head.conv.weight[0] = x * 0.5' --out unet.sqlite

    The exit status is 0 when done, 1 at a break, a difference or a NaN in training, and 2 after bad input.
    """
