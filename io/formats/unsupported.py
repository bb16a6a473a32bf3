"""Files that people will try to open, and that Netloupe can name but not read."""

from netloupe.io.binary.probe import Probe

TO_ONNX = "Convert it to ONNX"
AS_INPUT = "To use it as an input, open a model first"
# Where the signature lies, the signature, what the file is, and what to do.
SIGNATURES = (
    (4, b"ORTM", "a model in ONNX Runtime's own format", "Open the .onnx file that it was made from"),
    (4, b"ET12", "an ExecuTorch program", TO_ONNX),
    (0, b"7767517", "an ncnn graph", TO_ONNX),
    (0, b"\x89PNG", "a picture", AS_INPUT),
    (0, b"\xff\xd8\xff", "a picture", AS_INPUT),
    (0, b"II*\0\x08\0\0\0", "a picture", AS_INPUT),
    (0, b"MM\0*", "a picture", AS_INPUT),
    (344, b"n+1\0", "a NIfTI volume", AS_INPUT),
    (4, b"n+2\0\r\n", "a NIfTI volume", AS_INPUT),
    (0, b"\x1f\x8b\x08", "a gzip file", "Unpack it or, if it is a NIfTI volume, open a model first"),
    (257, b"ustar", "a tar archive", "Unpack it"),
)
TAR_MEMBERS = ("sys_info", "pickle", "tensors", "storages")


def is_pytorch_tar(probe: Probe) -> bool:
    """By its first member, which may follow a header of extended attributes."""
    names = (probe.head[at : at + 100].rstrip(b"\0").decode("latin1") for at in (0, 1024))
    return probe.head.startswith(b"ustar", 257) and any(name in TAR_MEMBERS for name in names)


def why_unsupported(probe: Probe) -> str | None:
    """Why this file cannot be opened, if it is of a known kind."""
    if is_pytorch_tar(probe):
        return None
    found = [(what, advice) for at, signature, what, advice in SIGNATURES if probe.head.startswith(signature, at)]
    return "this is {}, not a model that Netloupe can open. {}".format(*found[0]) if found else None
