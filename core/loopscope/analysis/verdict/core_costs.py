"""What each kind of instruction costs on this machine's cores. It is measured, so no table of processors is needed."""

import math
import time
from importlib import resources
from typing import NamedTuple

import numpy as np

from ...runtime.compiler import Compiler, toolchain
from ...runtime.deadline import Deadline
from ...runtime.native import Library, aligned_empty

_ROUNDS, _IN_A_ROUND, _TRIES = 8_000, 24, 8
_CHAINS = ("cycle", "add_chain", "multiply_chain", "memory_chain")
_PER_STEP = {"integer": 3, "any": 5}  # instructions
_fastest: dict[Compiler, dict[str, float]] = {}  # each loop's seconds


class Costs(NamedTuple):
    """Cycles for each instruction, when none waits for another. `mixed` is for adding and multiplying in turn."""

    add: float
    multiply: float
    mixed: float
    divide: float
    load: float
    store: float


class Core(NamedTuple):
    """A core's clock, and cycles for each instruction.

    A latency is the wait for one instruction's result; `forwarding` is that of a value which is stored and loaded
    again. `integer` and `any` are costs as in `Costs`, the second for a mix of all kinds.
    """

    hertz: float
    vector_bytes: int
    add_latency: float
    multiply_latency: float
    forwarding: float
    integer: float
    any: float
    scalar: Costs
    vector: Costs

    def cost(self, kind: str, width: int) -> float:
        """Of an instruction that works on `width` bytes."""
        scalar, vector = getattr(self.scalar, kind), getattr(self.vector, kind)
        return float(scalar if width <= 8 else max(min(scalar, vector), vector * width / self.vector_bytes))


def measure_core(deadline: Deadline) -> Core:
    """Each loop's fastest try counts. A try is so short that some fall between the turns of any other program.

    Another program on the same physical core can slow them all, so the tries of earlier calls count too.
    """
    tools = toolchain()
    loops = [*_CHAINS, *_PER_STEP, *(f"{width}_{kind}" for width in ("scalar", "vector") for kind in Costs._fields)]
    source = f"#define LS_VECTOR_BYTES {tools.vector_bytes}\n#define LS_LOOPS {', '.join(loops)}\n"
    source += resources.files(__package__).joinpath("core_costs.c").read_text(encoding="utf-8")
    library = Library(tools.compiler.build(source, deadline, options=["-ffp-contract=fast"]), tools.host_library)
    cells = aligned_empty([16 * tools.vector_bytes], np.float32)
    cells.fill(1)

    def seconds(loop: int, rounds: int) -> float:
        start = time.perf_counter()
        library.run([cells], [loop, rounds], 1, cells)
        return time.perf_counter() - start

    best, call = _fastest.setdefault(tools.compiler, dict.fromkeys(loops, math.inf)), math.inf
    for _ in range(_TRIES):
        deadline.check()
        call = min(call, seconds(0, 0), seconds(0, 0))
        best |= {name: min(best[name], seconds(number, _ROUNDS)) for number, name in enumerate(loops)}
    each = {name: (best[name] - call) / (best["cycle"] - call) / _PER_STEP.get(name, 1) for name in loops}
    return Core(
        _ROUNDS * _IN_A_ROUND / (best["cycle"] - call),
        tools.vector_bytes,
        each["add_chain"],
        each["multiply_chain"],
        max(each["memory_chain"] - each["add_chain"], 1),
        each["integer"],
        each["any"],
        Costs(*(each[f"scalar_{kind}"] for kind in Costs._fields)),
        Costs(*(each[f"vector_{kind}"] for kind in Costs._fields)),
    )
