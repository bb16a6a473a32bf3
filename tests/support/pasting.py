"""What a shell makes of a command that Netloupe has copied."""

import os
import re
import shlex


def pasted(command):
    """On Windows it is meant for PowerShell. Only its plain and single-quoted words are known here."""
    if os.name != "nt":
        return shlex.split(command)
    return [plain or quoted.replace("''", "'") for quoted, plain in re.findall(r"'((?:[^']|'')*)'|([^\s`]+)", command)]
