"""The child process that runs fpzip's decoder. It is started as a script, and imports nothing of Netloupe."""

import faulthandler
import pickle
import sys

import fpzip


def serve() -> None:
    """Until the parent is gone, which ends this with an EOFError."""
    while True:
        stream, precision, seconds = pickle.load(sys.stdin.buffer)
        # This watchdog needs no GIL. On Windows its exit can hang, so what it prints tells the parent to end this.
        faulthandler.dump_traceback_later(seconds, file=sys.stdout, exit=True)
        values = fpzip.decompress(stream, order="C")
        # The decoder notices neither damage nor the stream's end, but only a sound stream encodes back to itself.
        sound = stream.startswith(fpzip.compress(values, precision=precision, order="C"))
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.buffer.write(b"\0")
        pickle.dump(values.tobytes() if sound else None, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        del stream, values


if __name__ == "__main__":
    serve()
