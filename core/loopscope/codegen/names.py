"""Users' names as C identifiers, and users' text as C comments and strings."""

import re
import unicodedata

_WORDS = """
    auto break case char const continue default do double else enum extern float for goto if inline int long register
    restrict return short signed sizeof static struct switch typedef union unsigned void volatile while asm typeof
    typeof_unqual alignas alignof bool true false nullptr constexpr static_assert thread_local
    and and_eq bitand bitor catch class compl concept const_cast consteval constinit co_await co_return co_yield
    decltype delete dynamic_cast explicit export friend mutable namespace new noexcept not not_eq operator or or_eq
    private protected public reinterpret_cast requires static_cast template this throw try typeid typename using
    virtual xor xor_eq main linux unix i386 WIN32 WIN64 WINNT NULL NAN INFINITY errno offsetof
"""
_RESERVED = frozenset(_WORDS.split())
# Our own prefixes, and what <stdint.h> may define.
_RESERVED_FORMS = re.compile(
    r"(ls|LS)_.*|(bf|[fiu])(8|16|32|64)(x\d+)?(_.*)?|.*_t|[A-Z0-9_]+_(MIN|MAX|WIDTH)|U?INT.*_C"
)


def is_free(identifier: str) -> bool:
    return identifier not in _RESERVED and not _RESERVED_FORMS.fullmatch(identifier)


def identifier(name: str) -> str:
    """The closest name that C accepts and that means nothing else there."""
    ascii_name = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
    plain = re.sub(r"[\W_]+", "_", ascii_name).strip("_") or "unnamed"
    return plain if plain[0].isalpha() and is_free(plain) else f"v_{plain}_"


class Scope:
    """Identifiers in use. One that is handed out never hides another."""

    def __init__(self, reserved: re.Pattern[str] | None = None) -> None:
        """`reserved` matches the further names that a dialect of C has a use for."""
        self.taken: set[str] = set()
        self.reserved = reserved

    def claim(self, *wishes: str) -> str:
        """The first wish that is free, or else the last with a number."""
        wanted = [identifier(wish) for wish in wishes]
        wanted = [f"v_{each}_" if self.reserved and self.reserved.fullmatch(each) else each for each in wanted]
        name, number = next((each for each in wanted if each not in self.taken), wanted[-1]), 0
        while name in self.taken:
            number += 1
            name = f"{wanted[-1]}_{number}"
        self.taken.add(name)
        return name


def comment(text: str) -> str:
    """Text that cannot end the comment, start another, or join lines."""
    plain = text.encode("ascii", "backslashreplace").decode()
    safe = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|(?<=\\)(?=\n)", " ", plain)
    if "\n" not in safe:
        return f"/* {safe} */"
    return "/*\n" + "".join(f" * {line}".rstrip().rstrip("\\") + "\n" for line in safe.split("\n")) + " */"


def string(text: str) -> str:
    plain = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(plain)}"'
