"""The machines that code can be built for, and which of them a library file is for."""

import platform
import re
from typing import NamedTuple

from ..errors import BuildError, brief, listing


class Architecture(NamedTuple):
    """A typical machine of its kind. `cache_bytes` is a core's share of the second level."""

    name: str
    aliases: tuple[str, ...]
    vector_bytes: int
    registers: int
    cache_bytes: int
    has_fma: bool
    numbers: tuple[int, int, int]  # in the headers of ELF, Mach-O and PE files
    features: str = ""


ARCHITECTURES = {
    each.name: each
    for each in (
        Architecture(
            "x86-64", ("x86_64", "amd64", "x64"), 32, 16, 512 << 10, True, (62, 0x01000007, 0x8664), "__AVX2__"
        ),
        Architecture("aarch64", ("arm64",), 16, 32, 512 << 10, True, (183, 0x0100000C, 0xAA64)),
        Architecture("armv7", ("armv7l", "armv7a", "armv8l", "armhf"), 16, 16, 128 << 10, False, (40, 12, 0x1C4)),
    )
}


def _named(text: str) -> str | None:
    return next((name for name, each in ARCHITECTURES.items() if text.lower() in (name, *each.aliases)), None)


def checked(name: object) -> str:
    if not (found := isinstance(name, str) and _named(name)):
        raise BuildError(f"there is no architecture {brief(repr(name))}; use one of {listing(ARCHITECTURES)}")
    return found


def here() -> str:
    return _named(platform.machine()) or platform.machine()


def of_library(content: bytes) -> str | None:
    """Of a shared library, an object, or the first object of an archive. None if it is not known."""
    if content.startswith(b"!<arch>"):
        first = re.search(rb"`\n(\x7fELF|\xcf\xfa\xed\xfe)", content)
        content = content[first.start(1) :][:64] if first else b""
    pe = int.from_bytes(content[60:64], "little") + 4
    for kind, (magic, start, length) in enumerate([(b"\x7fELF", 18, 2), (b"\xcf\xfa\xed\xfe", 4, 4), (b"MZ", pe, 2)]):
        if content.startswith(magic):
            number = int.from_bytes(content[start : start + length], "little")
            return next((name for name, each in ARCHITECTURES.items() if each.numbers[kind] == number), None)
    return None
