"""DICOM slices written byte by byte, so that no test of the reader leans on the library that it uses."""

import struct

import numpy as np

CT = "1.2.840.10008.5.1.4.1.1.2"


def element(group, number, kind, value):
    if isinstance(value, list | tuple | np.ndarray):
        value = "\\".join(f"{each:.8g}" for each in value)
    data = struct.pack("<H", value) if kind == "US" else value if isinstance(value, bytes) else str(value).encode()
    data += (b"\0" if kind == "UI" else b" ") * (len(data) % 2)
    length = struct.pack("<2xI" if kind == "OW" else "<H", len(data))
    return struct.pack("<HH", group, number) + kind.encode() + length + data


def write_slice(path, rows, position, *, axes=(1, 0, 0, 0, 1, 0), series=1, slope=1, intercept=0):
    """Rows are 0.5 mm apart, and columns 0.75 mm."""
    meta = element(2, 2, "UI", CT) + element(2, 3, "UI", "1.2.3") + element(2, 0x10, "UI", "1.2.840.10008.1.2.1")
    elements = [
        *((2, 0, "UL", struct.pack("<I", len(meta))),),
        *((8, 0x16, "UI", CT), (8, 0x18, "UI", "1.2.3"), (8, 0x60, "CS", "CT"), (8, 0x103E, "LO", f"phase {series}")),
        *((0x18, 0x50, "DS", 9), (0x20, 0x0E, "UI", f"1.2.{series}"), (0x20, 0x11, "IS", series)),
        *((0x20, 0x32, "DS", position), (0x20, 0x37, "DS", axes), (0x28, 2, "US", 1), (0x28, 4, "CS", "MONOCHROME2")),
        *((0x28, 0x10, "US", rows.shape[0]), (0x28, 0x11, "US", rows.shape[1]), (0x28, 0x30, "DS", (0.5, 0.75))),
        *((0x28, 0x100, "US", 16), (0x28, 0x101, "US", 16), (0x28, 0x102, "US", 15), (0x28, 0x103, "US", 1)),
        *((0x28, 0x1052, "DS", intercept), (0x28, 0x1053, "DS", slope)),
        (0x7FE0, 0x10, "OW", rows.astype("<i2").tobytes()),
    ]
    first, *rest = (element(*each) for each in elements)
    path.write_bytes(bytes(128) + b"DICM" + first + meta + b"".join(rest))
