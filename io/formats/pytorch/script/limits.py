"""How much of a file's code is interpreted. Past any of these, the file is refused."""

from netloupe.engine.memory import MB, size_text
from netloupe.io.errors import FormatError

MAX_CODE_BYTES = 8 * MB
MAX_OBJECTS = 500_000
MAX_NAME = 2000
MAX_STEPS = 2_000_000
"""Of statements, expressions, and the items that they handle."""
CALL_STEPS = 25
"""What a call of an operator on tensors counts as."""
MAX_DEPTH = 200
"""Of calls, branches, loops and expressions within each other."""
MAX_NESTING = 64
"""Of modules, lists and dictionaries within each other."""
MAX_ITEMS = 100_000
"""Of one list, or the characters of one text."""
MAX_INPUTS = 1000


def check_code(size: int) -> None:
    if size > MAX_CODE_BYTES:
        raise FormatError(f"its code is {size_text(size)}, and the limit is {size_text(MAX_CODE_BYTES)}")


def check_objects(count: int, depth: int, name: str = "") -> None:
    if count > MAX_OBJECTS or depth > MAX_NESTING or len(name) > MAX_NAME:
        raise FormatError(
            f"a TorchScript module may hold at most {MAX_OBJECTS:,} objects, {MAX_NESTING} deep, "
            f"with names of {MAX_NAME:,} characters"
        )


def check_inputs(count: int, name: str) -> None:
    if count > MAX_INPUTS or len(name) > MAX_NAME:
        raise FormatError(
            f"its 'forward' may take at most {MAX_INPUTS:,} tensors, with names of {MAX_NAME:,} characters"
        )


def check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise FormatError(f"its code makes a list or a text of more than {MAX_ITEMS:,} items, which is the limit")


class Budget:
    """Counts the steps."""

    def __init__(self) -> None:
        self.steps = 0

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise FormatError(f"its code takes more than {MAX_STEPS:,} steps to interpret, which is the limit")


def too_deep() -> FormatError:
    return FormatError(f"its calls, branches and expressions lie more than {MAX_DEPTH} deep, which is the limit")
