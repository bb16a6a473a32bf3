"""`netloupe desktop`."""

import re
import shutil
import sys
from pathlib import Path

import click

from netloupe.cli.terminal import say


@click.command()
@click.option("--remove", is_flag=True, help="Take it out of the menu again.")
def desktop(remove: bool) -> None:
    """Put Netloupe and its icon into your menu of applications, on Linux.

    \b
    Examples:
      netloupe desktop
    """
    import platformdirs

    import netloupe.resources
    from netloupe.engine.installation import IS_BUNDLE
    from netloupe.io.errors import about

    if sys.platform in ("darwin", "win32"):
        raise click.UsageError("Desktop entries are for Linux.")
    resources, home = Path(netloupe.resources.__file__).parent, platformdirs.user_data_path()
    entry, icon = home / "applications/netloupe.desktop", home / "icons/hicolor/scalable/apps/netloupe.svg"
    with about(home):
        for path in (entry, icon):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        if not remove:
            text = (resources / entry.name).read_text(encoding="utf-8")
            # The environment that Netloupe is installed in is rarely on the desktop's path.
            command = f"Exec={_quoted(sys.executable)}{'' if IS_BUNDLE else ' -P -m netloupe.cli'}"
            entry.write_text(text.replace("Exec=netloupe", command), encoding="utf-8")
            shutil.copyfile(resources / "icons" / icon.name, icon)
    say(f"{'Removed' if remove else 'Saved'} {entry}")


def _quoted(argument: str) -> str:
    """A desktop entry escapes twice: for the command line, and again for its own strings."""
    escaped = re.sub(r'(["`$\\])', r"\\\1", argument).replace("\\", "\\\\").replace("%", "%%")
    return f'"{escaped}"'
