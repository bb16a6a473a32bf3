"""The ways in which ccv and s4nnc encode a row's payload."""

from collections.abc import Callable

from netloupe.io.errors import FormatError

EZM7 = 0x511
PALETTE_CODECS = {0x8A1E0B + (bits << 4): f"q{bits}p" for bits in range(4, 9)}
PACKED = ("q4k", "q3k", "q2k", "iq2s", "iq2xs", "iq3s", "iq3xxs", "iq2xxs", "q5k", "q6k")
CODECS = {
    0: "plain",
    0x217: "zip",
    0xF7217: "fpzip",
    EZM7: "ezm7",
    0x8A1E9B: "i8x",
    **PALETTE_CODECS,
    **{0x8A1EAB + place: f"i8x {name}" for place, name in enumerate(PACKED)},
}


def encoding_name(codec: int) -> str:
    return CODECS.get(codec, f"codec {codec:#x}")


def decode(name: str, encoding: str, payload: Callable[[], bytes | memoryview]) -> bytes | memoryview:
    """A row's plain bytes."""
    if encoding != "plain":
        raise FormatError(f"tensor '{name}' is stored as {encoding}, which this version of Netloupe cannot decode")
    return payload()
