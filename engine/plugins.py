"""Other packages' modules, which add operators and formats as they are imported."""

import sys
import threading
import traceback
from collections.abc import Callable
from functools import cache

GROUP = "netloupe.plugins"

_turn = threading.RLock()
_added: list[tuple[str, Callable[[], object]]] | None = None
"""While a plug-in loads: for each thing that it has registered, its module and the way to take it out."""


def load_plugins() -> tuple[str, ...]:
    """Import them, the first time. Gives a sentence for each that failed."""
    with _turn:
        return _load_all() if _added is None else ()  # A plug-in may itself use the registries as it loads.


def undo_on_failure(undo: Callable[[], object]) -> None:
    """A registry says how to take out what it has just been given. Netloupe's own modules keep theirs."""
    if _added is not None:
        importing = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "<module>")
        module = next((frame.f_globals.get("__name__", "") for frame in importing), "")
        if not module.startswith("netloupe."):
            _added.append((module, undo))


@cache
def _load_all() -> tuple[str, ...]:
    from importlib.metadata import entry_points

    global _added
    failures = []
    for entry in sorted(entry_points(group=GROUP), key=lambda each: each.name):
        _added = []
        try:
            entry.load()
        except (Exception, SystemExit) as error:
            for module, undo in reversed(_added):
                undo()
                sys.modules.pop(module, None)  # So that it registers again if another plug-in imports it.
            package = entry.dist.name if entry.dist else entry.value
            reason = f"{type(error).__name__}: {error}".rstrip(".: ")
            failures.append(f"The plug-in '{entry.name}' failed to load ({reason}). Mend or uninstall {package}.")
        finally:
            _added = None
    return tuple(failures)
