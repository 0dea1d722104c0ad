"""The stated limits. Each is far above ordinary use, and keeps a refusal quick."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

RANK = 32
NAME_LENGTH = 200
ELEMENTS = 2**56  # of one tensor or loop, so that byte offsets fit 64 bits
EXPRESSION_DEPTH = 1000
FORMULA_SIZE = 100_000  # distinct values in one
STAGES = 10_000
STEPS = 50_000
INDEX_SIZE = 4000  # terms in one index, written out
INLINED_EVALUATIONS = 4096  # for one element of a stage
UNROLLED_COPIES = 1024
NEST_DEPTH = 100
FILE_BYTES = 64 * 2**20
THREADS = 256
_ALWAYS_FITS = 2**28  # bytes; below this, memory is not looked at
_CONTAINER_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


@cache
def memory_bytes() -> int:
    """The machine's, or the share of it that a hosted notebook's container has."""
    import psutil

    sizes = [int(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(path.read_text()))
    return min(sizes)


def fits_memory(size: int) -> bool:
    return size <= _ALWAYS_FITS or size <= memory_bytes()


def make_stack_room(levels: int) -> None:
    """Let the recursive passes go `levels` deep. Python's default stops them near 150."""
    needed = 1000 + 10 * levels
    if levels > 50 and sys.getrecursionlimit() < needed:
        sys.setrecursionlimit(needed)
