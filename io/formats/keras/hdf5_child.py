"""The child process in which h5py reads. It is given no path: it asks its parent for the bytes that it needs.

It imports nothing of Netloupe's, so that it starts quickly.
"""

import faulthandler
import io
import pickle
import signal
import sys
from typing import Any

import h5py
import numpy as np

TEXTS = ("model_config", "keras_version", "layer_names", "weight_names")
"""How the attributes that matter begin. Keras cuts a long list into `weight_names0`, `weight_names1` and so on."""


class Refused(Exception):
    pass


class Remote(io.RawIOBase):
    def __init__(self, size: int, patience: float) -> None:
        self._size, self._place, self._patience = size, 0, patience

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        if length := max(0, min(len(buffer), self._size - self._place)):
            send("wanted", (self._place, length))
            buffer[:length] = sys.stdin.buffer.read(length)
            self._place += length
        return length

    def progress(self) -> None:
        """The process ends unless this is called again in time, even if the library holds the GIL."""
        if hasattr(signal, "setitimer"):  # Processor time, so that a busy machine or a slow disk does not count.
            signal.setitimer(signal.ITIMER_VIRTUAL, self._patience)
        else:  # Its exit can hang, so what it prints tells the parent to end this process.
            faulthandler.dump_traceback_later(10 * self._patience, file=sys.stdout, exit=True)


def send(kind: str, content: Any) -> None:
    sys.stdout.buffer.write(b"\0")  # No text starts so.
    pickle.dump((kind, content), sys.stdout.buffer)
    sys.stdout.buffer.flush()


def index(file: Any, remote: Remote, most: int) -> dict[str, Any]:
    links: list[tuple[bytes, int, int]] = []

    def note(name: bytes, link: Any) -> bool | None:
        links.append((name, link.type, link.u))
        remote.progress()
        return len(links) > most or None

    file.id.links.visit(note, info=True)
    if len(links) > most:
        raise Refused(f"it has more than {most:,} groups and datasets, which is the limit")
    datasets, texts, aliases, seen = {}, {"": texts_of(file)}, [], set[int]()
    for raw, kind, address in links:
        remote.progress()
        name = raw.decode()
        if kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            raise Refused(f"'{name}' is a link to another file, which will not be read")
        if kind == h5py.h5l.TYPE_SOFT or address in seen:
            aliases.append(name)
            continue
        seen.add(address)
        if isinstance(item := file[raw], h5py.Dataset):
            datasets[name] = described(name, item)
        elif found := texts_of(item):
            texts[name] = found
    return {"datasets": datasets, "texts": texts, "aliases": aliases}


def texts_of(group: Any) -> dict[str, list[str]]:
    found = {key: np.ravel(np.asarray(group.attrs[key], object)) for key in group.attrs if key.startswith(TEXTS)}
    return {key: [each.decode() if isinstance(each, bytes) else str(each) for each in found[key]] for key in found}


def described(name: str, dataset: Any) -> tuple[tuple[int, ...], str, int | None, int] | None:
    """Its shape and type, where its elements lie if they are plain, and their size. None unless they are numbers."""
    if dataset.is_virtual or dataset.external:
        raise Refused(f"'{name}' keeps its values in another file, which will not be read")
    dtype = dataset.dtype
    is_bfloat = dtype == np.dtype("V2") and dataset.attrs.get("dtype") in ("bfloat16", b"bfloat16")
    if dataset.shape is None or not (is_bfloat or dtype.kind in "biufc"):
        return None
    is_plain = is_bfloat or (dtype.isnative and dataset.id.get_type() == h5py.h5t.py_create(dtype, logical=True))
    offset = dataset.id.get_offset() if is_plain else None
    return dataset.shape, "bfloat16" if is_bfloat else dtype.name, offset, dataset.id.get_storage_size()


def values(file: Any, name: str) -> bytes:
    array = np.asarray(file[name][()])
    return array.astype(array.dtype.newbyteorder("=")).tobytes()


def serve() -> None:
    """Until the parent's end closes the pipe."""
    while True:
        job, argument, size, patience = pickle.load(sys.stdin.buffer)
        (remote := Remote(size, patience)).progress()
        answer: tuple[str, Any]
        try:
            with h5py.File(io.BufferedReader(remote, 1 << 15), "r") as file:
                answer = "done", index(file, remote, argument) if job == "index" else values(file, argument)
        except Refused as error:
            answer = "refused", str(error)
        except Exception as error:  # h5py raises nearly every kind for a damaged file.
            answer = "damaged", str(error)
        faulthandler.cancel_dump_traceback_later()
        send(*answer)


if __name__ == "__main__":
    serve()
