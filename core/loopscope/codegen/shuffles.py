"""Loads a vector whose elements are near each other in memory, but not neighbours, such as the reds of an RGB image.

Taking one element at a time costs an instruction or two for each lane. It is quicker to load the few whole vectors that
cover them, and to *shuffle* those, which is to move their lanes into another order. For every second element:

    a = p[0 1 2 3]    b = p[3 4 5 6]    ->    shuffle(a, b) = p[0 2 4 6]

The last load overlaps the one before it, so that nothing is read beyond the last element that is wanted.
"""

import zlib
from collections.abc import Sequence

from .helpers import Helpers
from .types import CType

_MOST_LOADS = 4
_WORD_BYTES = (2, 4, 8)
_X86_LETTERS = {1: "b", 2: "w", 4: "d"}


def picking_function(helpers: Helpers, ctype: CType, places: Sequence[int]) -> str | None:
    """A C function that loads `p[place]` into each lane, or None if that is best done singly. The least place is 0."""
    span, vector = max(places) + 1, helpers.type(ctype)
    repeats = 1 < span < ctype.lanes and list(places) == [*range(span)] * (ctype.lanes // span)
    if repeats and span * ctype.element_bytes in _WORD_BYTES:
        name, body = f"repeat_{span}", _repeated(helpers, ctype, span)
    else:
        width = min(ctype.lanes, 1 << (span.bit_length() - 1))
        starts = _covering(places, width)
        if width < 2 or len(starts) > min(_MOST_LOADS, ctype.lanes // 4):
            return None
        is_even = places[1] > 0 and list(places) == [lane * places[1] for lane in range(ctype.lanes)]
        name = f"every_{places[1]}" if is_even else f"pick_{zlib.crc32(str(places).encode()):08x}"
        body = _shuffled(helpers.type(CType(ctype.dtype, width)), vector, width, starts, places)
    name = f"{ctype.prefix}_{name}"
    return helpers.define(name, lambda: f"{vector} {name}(const {ctype.scalar.name} *p) {{\n{body}\n}}")


def _covering(places: Sequence[int], width: int) -> list[int]:
    """Where the fewest loads of this width start that hold all the places."""
    starts, last = [0], max(places) + 1 - width
    for place in sorted(places):
        if place >= starts[-1] + width:
            starts.append(min(place, last))
    return starts


def resizing_function(helpers: Helpers, source: CType, target: CType) -> str | None:
    """A C function that makes small integers wider or narrower by one x86 instruction, where gcc would take several."""
    sizes = source.element_bytes, target.element_bytes
    least, most = (source.lanes * each for each in sorted(sizes))
    if source.is_float or target.is_float or not 16 <= least < most <= 64 or max(sizes) > 4:
        return None
    if sizes[0] > sizes[1] and most < 64:
        return None
    filling = "" if sizes[0] > sizes[1] else "zx" if source.is_unsigned else "sx"
    instruction = f"vpmov{filling}{_X86_LETTERS[sizes[0]]}{_X86_LETTERS[sizes[1]]}"
    name, ours, theirs = f"{source.prefix}_to_{target.prefix}", helpers.type(source), helpers.type(target)
    lines = [
        f"{theirs} {name}({ours} a) {{",
        f"#if defined({'__AVX512BW__' if most == 64 else '__AVX2__'}) && !defined(__clang__)",
        f"    {theirs} b;",
        f'    __asm__("{instruction} %1, %0" : "=v"(b) : "{"vm" if filling else "v"}"(a));',
        "    return b;",
        "#else",
        f"    return __builtin_convertvector(a, {theirs});",
        "#endif",
        "}",
    ]
    return helpers.define(name, lambda: "\n".join(lines))


def _repeated(helpers: Helpers, ctype: CType, count: int) -> str:
    """A few neighbours that fill a machine word are loaded as that word, into every lane of a vector of words."""
    words = CType(f"uint{8 * count * ctype.element_bytes}", ctype.lanes // count)
    copied = f"    {words.scalar.name} word;\n    __builtin_memcpy(&word, p, sizeof word);"
    return f"{copied}\n    return ({ctype.name}){helpers.function('splat', words)}(word);"


def _shuffled(piece: str, vector: str, width: int, starts: list[int], places: Sequence[int]) -> str:
    """A shuffle takes two vectors. Its numbers count through the lanes of the first, and then those of the second."""
    loaded = [f"*(const {piece} *)(p + {start})" for start in starts]
    sources = [next(n for n, start in enumerate(starts) if place < start + width) for place in places]
    lanes = [place - starts[source] for place, source in zip(places, sources, strict=True)]
    first = [lane + width * (source == 1) for lane, source in zip(lanes, sources, strict=True)]
    lines = [f"{vector} a = {_shuffle(loaded[0], loaded[:2][-1], first)};"]
    for number in range(2, len(starts)):
        kept = [width + lanes[n] if source == number else n for n, source in enumerate(sources)]
        lines.append(f"a = {_shuffle('a', loaded[number], kept)};")
    singly = f"    return ({vector}){{{', '.join(f'p[{place}]' for place in places)}}};"
    by_vectors = "\n".join(f"    {line}" for line in (*lines, "return a;"))
    return f"#if LS_HAS_BUILTIN(__builtin_shufflevector)\n{by_vectors}\n#else\n{singly}\n#endif"


def _shuffle(first: str, second: str, lanes: Sequence[int]) -> str:
    return f"__builtin_shufflevector({first}, {second}, {', '.join(map(str, lanes))})"
