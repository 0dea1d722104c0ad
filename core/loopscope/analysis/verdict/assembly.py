"""A compiler's assembly as instructions, blocks and loops, and the two forms of it that are built to measure it."""

import re
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ...runtime.assembly import source_line
from .instructions import BRANCH, JUMP, RETURN, Instruction, parse

_ENDS_A_BLOCK = (BRANCH, JUMP, RETURN)


class MachineLoop(NamedTuple):
    """A loop in the assembly, by the numbers of its blocks. `own` leaves out those of the loops inside it."""

    head: int
    own: tuple[int, ...]
    all: frozenset[int]


class Assembly:
    """The text that `cc -S -g1` writes. Instructions are numbered in order, and so are blocks.

    A block is a run of instructions that is entered only at its first and left only after its last.
    """

    def __init__(self, text: str, architecture: str) -> None:
        self.lines, self.architecture = text.splitlines(), architecture
        self.instructions: list[Instruction] = []
        self.source_lines: list[int] = []  # for each instruction, its line of C, counted from 1
        self._places: list[int] = []  # for each instruction, its line here
        self._labels: dict[str, int] = {}
        comment, origin = r"//|;|^\s*#" if architecture == "aarch64" else "#", 0
        for place, line in enumerate(self.lines):
            code = re.split(comment, line)[0].strip()
            if (number := source_line(line)) is not None:
                origin = number
            elif re.fullmatch(r"\S+:", code):
                self._labels[code[:-1]] = len(self.instructions)
            elif re.match(r"[a-z][\w.]*(\s[^=]*)?$", code):
                self.instructions.append(parse(code, architecture))
                self.source_lines.append(origin)
                self._places.append(place)
        count = len(self.instructions)
        starts = {0, *(self._labels[each.target] for each in self.instructions if each.target in self._labels)}
        starts |= {number + 1 for number, each in enumerate(self.instructions) if each.kind in _ENDS_A_BLOCK}
        edges = [*sorted(starts - {count}), count]
        self.blocks = [range(start, stop) for start, stop in pairwise(edges)]
        self.block_of = [number for number, block in enumerate(self.blocks) for _ in block]

    def _successors(self, block: int) -> list[int]:
        last = self.instructions[self.blocks[block][-1]]
        falls = last.kind not in (JUMP, RETURN) and block + 1 < len(self.blocks)
        jumps = self._labels.get(last.target, len(self.block_of)) < len(self.block_of)
        return [block + 1] * falls + ([self.block_of[self._labels[last.target]]] if jumps else [])

    @cached_property
    def loops(self) -> list[MachineLoop]:
        """A loop is a set of blocks that can all reach each other. Without its head, it falls into its inner loops."""
        after = [self._successors(block) for block in range(len(self.blocks))]
        before: list[list[int]] = [[] for _ in after]
        for block, successors in enumerate(after):
            for each in successors:
                before[each].append(block)
        loops = []
        waiting = _cycles(set(range(len(after))), after, before)
        while waiting:
            blocks = waiting.pop()
            head = min((each for each in blocks if not blocks.issuperset(before[each])), default=min(blocks))
            inner = _cycles(blocks - {head}, after, before)
            own = sorted(blocks.difference(*inner), key=lambda block: (block < head, block))
            loops.append(MachineLoop(head, tuple(own), frozenset(blocks)))
            waiting += inner
        return loops

    def labelled(self) -> str:
        """The same instructions, and `ls_table`, which has the address of each."""
        table = [f"\t.quad Lls_{number}" for number in range(len(self.instructions))]
        return self._with(lambda number: [f"Lls_{number}:"], table)

    def counting(self) -> str:
        """Each block also adds 1 to its entry in `ls_table`. It changes no register and no flag."""
        count = _count_on_arm if self.architecture == "aarch64" else _count_on_x86
        is_mach_o = any("__TEXT," in line for line in self.lines)

        def added(number: int) -> list[str]:
            block = self.block_of[number]
            return count(f"Lls_{block}", is_mach_o) if self.blocks[block].start == number else []

        return self._with(added, [f"Lls_{block}: .quad 0" for block in (*range(len(self.blocks)), "spare")])

    def _with(self, before_each: Callable[[int], list[str]], table: list[str]) -> str:
        lines = list(self.lines)
        for number, place in enumerate(self._places):
            lines[place] = "\n".join([*before_each(number), lines[place]])
        # Under both names, since some systems put an underscore before each name of C's.
        head = ["\t.data", "\t.p2align 3", "\t.globl ls_table", "\t.globl _ls_table", "ls_table:", "_ls_table:"]
        return "\n".join([*lines, *head, *table, ""])


def _count_on_x86(counter: str, is_mach_o: bool) -> list[str]:
    add = [f"movq {counter}(%rip), %rax", "leaq 1(%rax), %rax", f"movq %rax, {counter}(%rip)"]
    return ["movq %rax, Lls_spare(%rip)", *add, "movq Lls_spare(%rip), %rax"]


def _count_on_arm(counter: str, is_mach_o: bool) -> list[str]:
    """It keeps clear of the 128 bytes below the stack pointer, which Apple's functions may use."""
    page, rest = (f"{counter}@PAGE", f"{counter}@PAGEOFF") if is_mach_o else (counter, f":lo12:{counter}")
    add = [f"adrp x16, {page}", f"ldr x17, [x16, {rest}]", "add x17, x17, #1", f"str x17, [x16, {rest}]"]
    return ["stp x16, x17, [sp, #-144]!", *add, "ldp x16, x17, [sp], #144"]


def _cycles(blocks: set[int], after: list[list[int]], before: list[list[int]]) -> list[set[int]]:
    """The strongly connected parts of the graph of these blocks, by Kosaraju's method, if a path goes round them."""
    finished, seen = [], set()
    stack = [(block, False) for block in blocks]
    while stack:
        block, leaving = stack.pop()
        if leaving:
            finished.append(block)
        elif block not in seen:
            seen.add(block)
            stack += [(block, True), *((each, False) for each in after[block] if each in blocks)]
    found = []
    for start in (block for block in reversed(finished) if block in seen):
        part, reached = set(), [start]
        while reached:
            if (block := reached.pop()) in seen:
                seen.remove(block)
                part.add(block)
                reached += before[block]
        found += [part] if len(part) > 1 or start in after[start] else []
    return found
