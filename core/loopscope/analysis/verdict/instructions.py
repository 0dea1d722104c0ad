"""What one machine instruction does, read from its text: x86-64 in AT&T's notation, or aarch64."""

import re
from typing import NamedTuple

# The kinds of instruction. A "move" only loads, stores or copies. "logic" is any other quick one on vector registers,
# a "shuffle" moves data between lanes or register files, and "integer" works on the general registers.
ADD, MULTIPLY, DIVIDE, LOGIC, SHUFFLE = "add", "multiply", "divide", "logic", "shuffle"
MOVE, INTEGER, JUMP, BRANCH, RETURN, CALL = "move", "integer", "jump", "branch", "return", "call"


class Access(NamedTuple):
    """One load or store. `address` is its text, and `registers` are those that it is made of."""

    address: str
    registers: frozenset[str]
    bytes: int
    is_store: bool


class Instruction(NamedTuple):
    """`bytes` is the width that it works on. The names of vector registers start with "v".

    `reads` leaves out the registers of addresses. `target` is the label of a JUMP, or of a BRANCH, which has a
    condition. A `broadcast` fills a vector with one element.
    """

    text: str
    kind: str
    bytes: int = 0
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    accesses: tuple[Access, ...] = ()
    target: str = ""
    broadcast: bool = False


def parse(text: str, architecture: str) -> Instruction:
    text = " ".join(text.split())
    name, _, rest = text.partition(" ")
    operands = [each.strip() for each in re.findall(r"(?:\([^)]*\)|\[[^]]*\]|\{[^}]*\}|[^,])+", rest)]
    return (_aarch64 if architecture == "aarch64" else _x86)(text, name, operands)


def _first_match(name: str, kinds: tuple[tuple[str, str], ...]) -> str:
    return next(kind for pattern, kind in kinds if re.match(pattern, name))


_X86_VECTOR_KINDS = (
    (r"v?(div|sqrt)", DIVIDE),
    (r"v?(mul|fn?m(add|sub)|pmul|pmadd|pdp|rcp|rsqrt|scalef)", MULTIPLY),
    (r"v?(add|sub|min|max|hadd|round|rndscale|cvt)", ADD),
    (
        r"v?(p?ins|p?extr|perm|p?shuf|p?unpck|pack|p?align|pmov[sz]x|pmov\w+|mov(hl|lh|[lh]p|s[hl]dup)|p?gather)",
        SHUFFLE,
    ),
    (r"v?(mov|p?broadcast|lddqu)", MOVE),
    (r"", LOGIC),
)
_X86_READS_RESULT = r"v(fn?m(add|sub)|pdp|pternlog|perm[it]2)"
_X86_ONLY_WRITES = r"v|mov|lea|set|pop|cvt|sqrt|pshuf|pmov|pextr|extract|round|k|s[ah][lr]x|rorx|andn"
_X86_WRITES_NOTHING = r"cmp[bwlq]?$|test|v?u?comis|bt[wlq]?$|v?ptest|vtest|kortest|ktest|push|i?(div|mul)[bwlq]?$"


def _x86_registers(text: str) -> frozenset[str]:
    """By one name for all the widths of a register, as "ax" for %rax, %eax and %al."""
    found = set()
    for name in re.findall(r"%(\w+)", text):
        if numbered := re.fullmatch(r"([xyz]mm|r|k)(\d+)[dwb]?", name):
            found.add({"r": "r", "k": "k"}.get(numbered[1], "v") + numbered[2])
        else:
            found.add(re.sub(r"^([abcd])[lh]$", r"\1x", re.sub(r"^[re](..)$|^(..)l$", r"\1\2", name)))
    return frozenset(found)


def _x86(text: str, name: str, operands: list[str]) -> Instruction:
    if name.startswith("j"):
        return Instruction(text, JUMP if name.startswith("jmp") else BRANCH, target=operands[0])
    if re.match(r"ret|ud2|call", name):
        return Instruction(text, CALL if name.startswith("call") else RETURN)
    widest = max(({"x": 16, "y": 32, "z": 64}[each] for each in re.findall(r"%([xyz])mm", text)), default=0)
    memory = None if re.match(r"lea|nop|prefetch", name) else next((each for each in operands if "(" in each), None)
    kind = _first_match(name, _X86_VECTOR_KINDS) if widest else INTEGER
    if name.startswith("mov") and not widest:
        kind = MOVE
    elif re.match(r"i?div", name) and not widest:
        kind = DIVIDE
    elif kind == MOVE and not memory and re.search(r"broadcast|mov[dq]$", name):
        kind = SHUFFLE
    broadcast = "broadcast" in name or "{1to" in text or "movddup" in name
    one = re.search(r"(?<!pmin)(?<!pmax)(?<!pab)s[sd][lq]?$|s[sd]2s|mov[dq]$|mov[lh]p|(ins|extr)[a-z]*[bwdqs]$", name)
    width = widest if widest and (broadcast or not one) else 4 if re.search(r"(ss|ps|[^s]d|l)$", name) else 8
    result = None if not operands or re.match(_X86_WRITES_NOTHING, name) else operands[-1]
    if name.startswith("imul") and len(operands) > 1:
        result = operands[-1]
    replaces = re.match(_X86_ONLY_WRITES, name) and not re.match(_X86_READS_RESULT, name)
    replaces = replaces or (name.startswith("imul") and len(operands) == 3)
    sources = [each for each in (operands[:-1] if result and replaces else operands) if each is not memory]
    reads = _x86_registers(" ".join(sources))
    if re.match(r"v?p?xor", name) and len(reads) == 1 and not memory:
        kind, reads = MOVE, frozenset()  # it makes a zero
    accesses = []
    if memory:
        address = re.sub(r"\{.*", "", memory)
        for is_store in {False} if result is not memory else {True} if replaces else (False, True):
            accesses.append(Access(address, _x86_registers(address), 4 if broadcast else width, is_store))
    writes = _x86_registers(re.sub(r"\{.*", "", result)) if result and result is not memory else frozenset()
    return Instruction(text, kind, width, reads, writes, tuple(accesses), broadcast=broadcast)


_ARM_VECTOR_KINDS = (
    (r"f(div|sqrt)", DIVIDE),
    (r"f?n?(mul|ml[as]|madd|msub)|[su](mull|ml[as]l|dot)|fr(ecp|sqrt)", MULTIPLY),
    (r"f(add|sub|min|max|abd|rint|cvt)|[su]cvtf", ADD),
    (r"ins|dup|ext|zip|uzp|trn|tb[lx]|rev|[su]mov|xtn|[su]xtl", SHUFFLE),
    (r"f?mov|mvni", MOVE),
    (r"", LOGIC),
)
_ARM_READS_RESULT = r"f?ml[as]|[su](ml[as]l|dot)|b(sl|it|if)\b|ins|tbx|movk|bf"
_ARM_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}


def _arm_registers(text: str) -> frozenset[str]:
    """A list such as {v0.4s - v3.4s} names the registers in between too."""
    found = {f"{'x' if letter in 'wx' else 'v'}{n}" for letter, n in re.findall(r"\b([wxvqdshb])(\d+)\b", text)}
    if span := re.search(r"v(\d+)\S*\s*-\s*v(\d+)", text):
        found |= {f"v{n}" for n in range(int(span[1]), int(span[2]))}
    return frozenset(found | set(re.findall(r"\bsp\b", text)))


def _arm_bytes(name: str, operand: str) -> int:
    """Apple's notation puts the shape on the instruction, as in `fadd.4s v0, v1, v2`."""
    if shape := re.search(r"\.(\d*)([bhsd])\b", f"{name} {operand}"):
        return int(shape[1] or 1) * _ARM_BYTES[shape[2]]
    return _ARM_BYTES.get(operand[:1], 8)


def _aarch64(text: str, name: str, operands: list[str]) -> Instruction:
    if re.fullmatch(r"b\.?(eq|ne|[cv][cs]|hs|lo|mi|pl|hi|ls|[gl][et])|[ct]bn?z|br?", name):
        return Instruction(text, JUMP if name in ("b", "br") else BRANCH, target=operands[-1])
    if re.fullmatch(r"ret\w*|brk|blr?", name):
        return Instruction(text, CALL if name.startswith("bl") else RETURN)
    if not operands or name.startswith("prf"):
        return Instruction(text, INTEGER)
    width, place = _arm_bytes(name, operands[0]), next((n for n, e in enumerate(operands) if e[0] == "["), None)
    if place is not None:
        data, address = _arm_registers(" ".join(operands[:place])), operands[place]
        is_store, broadcast, of_lane = name.startswith("st"), name.startswith("ld1r"), "}[" in operands[0]
        steps = address.endswith("!") or place + 1 < len(operands)
        base = _arm_registers(address.split(",")[0]) if steps else frozenset()
        access = Access(address, _arm_registers(address), 4 if broadcast else width, is_store)
        reads, writes = data if is_store or of_lane else frozenset(), base if is_store else base | data
        accesses = (access,) * max(len(data), 1)
        return Instruction(text, SHUFFLE if of_lane else MOVE, width, reads, writes, accesses, broadcast=broadcast)
    registers = _arm_registers(" ".join(operands))
    if any(each.startswith("v") for each in registers):
        kind = _first_match(name, _ARM_VECTOR_KINDS)
        kind = SHUFFLE if kind == MOVE and ("[" in text or any(each[0] == "x" for each in registers)) else kind
    else:
        kind = DIVIDE if name.endswith("div") else MOVE if name == "mov" else INTEGER
    if re.match(r"f?c?cmp|c?cmn|tst", name):
        return Instruction(text, kind, width, registers)
    updates = re.match(_ARM_READS_RESULT, name) or "[" in operands[0]
    reads = registers if updates else _arm_registers(" ".join(operands[1:]))
    return Instruction(text, kind, width, reads, _arm_registers(operands[0]), broadcast=name.startswith("dup"))
