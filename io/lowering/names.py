"""The modules that a name says its node lies in."""


def scope_of(name: str) -> tuple[str, ...]:
    """`encoder.0.conv` and `/encoder/encoder.0/Conv` both lie in `encoder`, `0`."""
    if "/" not in name:
        return tuple(filter(None, name.split(".")[:-1]))
    scope: list[str] = []
    parent = ""
    for module in name.split("/")[:-1]:
        # PyTorch repeats a container's name in those of its numbered children.
        scope += filter(None, module.removeprefix(f"{parent}.").split("."))
        parent = module
    return tuple(scope)
