"""Phrases that the messages of every layer share."""

import difflib
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name, or nothing."""
    near = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean '{near[0]}'?" if near else ""


def first_line(error: Exception) -> str:
    """A library's error, cut short to go inside a sentence."""
    return (str(error).splitlines() or [type(error).__name__])[0][:400].rstrip(".")
