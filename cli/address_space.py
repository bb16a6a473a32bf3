"""Living under `ulimit -v`. A library that cannot map its memory may abort or hang, so this precedes them all."""

import ctypes
import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from netloupe.cli.group import BadInput
from netloupe.cli.terminal import printable

LEAST_MEGABYTES = {
    "run": 536,
    "segment": 536,
    "train": 536,
    "diff": 536,
    "repair": 536,
    "render": 536,
    "open": 1073,
    "example": 1073,
}
"""For the libraries, the kernels and a small model."""
LEAST_FOR_OTHERS = 201
M_ARENA_MAX = -8
SYMPTOMS = ("failed to map segment", "can't start new thread", "alloc failed", "bad_alloc", os.strerror(errno.ENOMEM))
"""How the loader, Python, protobuf, C++ and the system say that they got no memory."""


@click.pass_context
def fit_address_space(context: click.Context) -> None:
    if sys.platform != "linux":
        return
    import resource

    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return
    megabytes = limit // 10**6
    stated = f"`ulimit -v` allows {megabytes:,} MB of memory"
    if megabytes < (least := LEAST_MEGABYTES.get(str(context.invoked_subcommand), LEAST_FOR_OTHERS)):
        # Not raised: whoever handles errors may load the engine in order to tell its own.
        BadInput(f"{stated}, and this command needs {least:,} MB or more. Raise that limit.").show()
        sys.exit(BadInput.exit_code)
    # BLAS and malloc set aside tens of megabytes for each thread. The variables reach child processes too.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MALLOC_ARENA_MAX="1")
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    context.with_resource(_naming_the_limit(stated))


@contextmanager
def _naming_the_limit(stated: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "ulimit" in str(error) or not _is_shortage(error):
            raise
        raise BadInput(f"{stated}, which is too little. Raise that limit. {printable(str(error)):.300}") from error


def _is_shortage(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_told = isinstance(error, MemoryError) or any(symptom in str(error) for symptom in SYMPTOMS)
    return is_told or _is_shortage(error.__cause__ or error.__context__)
