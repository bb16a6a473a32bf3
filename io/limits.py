"""The limits that several formats share, each checked before the work that it bounds: docs/reference/limits.md."""

import gc
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sized
from typing import Any, TypeVar

from netloupe.engine.memory import GB, available_memory, size_text
from netloupe.engine.model.graph import MAX_NODES
from netloupe.io.errors import FETCH_AGAIN, FormatError

Item = TypeVar("Item")

MAX_JSON_VALUES, MAX_JSON_DEPTH = 20_000_000, 100
MAX_GRAPH_VALUES = 2 * MAX_NODES
MAX_UNPACKED_BYTES = 16 * GB
SURELY_FREE = 64 << 20


def parse_json(text: bytes) -> Any:
    """Raises `ValueError` if it is not JSON."""
    if sum(map(text.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise FormatError(f"its JSON has more than {MAX_JSON_VALUES:,} values, which is the limit")
    level = [document := json.loads(text, object_pairs_hook=_without_repeats)]
    for _ in range(MAX_JSON_DEPTH + 1):
        level = gc.get_referents(*level)  # What these lists and objects hold, without a loop in Python.
    if level:
        raise FormatError(f"it is nested too deeply: JSON may have {MAX_JSON_DEPTH} levels")
    return document


def parse_object(text: bytes, what: str) -> dict[str, Any]:
    """`what` starts the message, as "its header" does."""
    try:
        document = parse_json(text)
    except json.JSONDecodeError as error:
        where = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise FormatError(f"{what} is not valid JSON: {where}. Mend it there, or fetch it again if cut off") from error
    except ValueError as error:
        raise FormatError(f"{what} is not valid JSON. {FETCH_AGAIN}") from error
    if not isinstance(document, dict):
        raise FormatError(f"{what} must be a JSON object, with named entries")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own parser keeps the last of a key's values, and drops the others without a word."""
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        where = f" (the one named '{found['name']!s:.80}')" if "name" in found else ""
        raise FormatError(f"an object in its JSON{where} has the key '{key:.80}' twice. Merge the two, or remove one")
    return found


def with_few_outputs(nodes: Iterable[Item], outputs: Callable[[Item], Sized]) -> list[Item]:
    """A few bytes of JSON can ask for thousands of outputs, so they are counted as the nodes are made."""
    made, total = [], 0
    for node in nodes:
        if (total := total + len(outputs(node))) > MAX_GRAPH_VALUES:
            raise FormatError(f"its nodes have more than {MAX_GRAPH_VALUES:,} outputs, which is the limit")
        made.append(node)
    return made


def check_unpacked(what: str, size: int) -> None:
    """Decoders hold what they make twice for a moment, and the system would kill them rather than refuse."""
    if size > MAX_UNPACKED_BYTES:
        raise FormatError(f"{what} unpacks to {size_text(size)}, and the limit is {size_text(MAX_UNPACKED_BYTES)}")
    if size > SURELY_FREE and 2 * size > (free := available_memory()):
        raise FormatError(
            f"unpacking {what} needs {size_text(2 * size)} of memory, and {size_text(free)} are free. "
            "Close other programs"
        )
