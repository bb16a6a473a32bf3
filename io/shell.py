"""Commands for the user to paste: into PowerShell on Windows, and elsewhere into a POSIX shell."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence

IS_POWERSHELL = sys.platform == "win32"
PLAIN = re.compile(r"--[a-z][a-z-]*|[\w.][\w./\\:=+-]*", re.ASCII)
SINGLE_QUOTES = re.compile("['\u2018-\u201b]")


def quoted(*words: object) -> str:
    """As the arguments of a program, with spaces between them."""
    return " ".join(map(_for_powershell if IS_POWERSHELL else shlex.quote, map(str, words)))


def continued(lines: Iterable[str]) -> str:
    """One command on several lines."""
    return (" `\n  " if IS_POWERSHELL else " \\\n  ").join(lines)


def with_input(command: str, statements: Sequence[str]) -> str:
    """The command reads these lines of Python from standard input. None can end it early: each starts with a quote."""
    if IS_POWERSHELL:
        # PowerShell 5 pipes ASCII, with a question mark for any other letter.
        text = "\n".join(statements).encode("ascii", "backslashreplace").decode()
        return f"@'\n{text}\n'@ | {command}"
    return "\n".join([f"{command} <<'EDITS'", *statements, "EDITS"])


def _for_powershell(word: str) -> str:
    if PLAIN.fullmatch(word):
        return word
    if word and '"' not in word and not word.endswith("\\"):
        return _verbatim(word)
    # Before version 7.3, these reach the command line unescaped.
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    new, old = _verbatim(word), _verbatim(f'"{escaped}"')
    return f"$(if ($PSNativeCommandArgumentPassing -in 'Standard', 'Windows') {{{new}}} else {{{old}}})"


def _verbatim(text: str) -> str:
    return "'{}'".format(SINGLE_QUOTES.sub(r"\g<0>\g<0>", text))
