"""The nest that `Schedule.lower` prints."""

from contextlib import suppress
from dataclasses import replace

from ..errors import BuildError
from .gpu.guard_threads import guard_threads
from .gpu.order_threads import order_threads
from .gpu.pipeline_copies import pipeline_copies
from .gpu.place_barriers import place_barriers
from .gpu.repeat_launches import repeat_launches
from .gpu.use_atomics import use_atomics
from .launch_shape import NO_LAUNCH, shape_of
from .lowering_pass import run_passes
from .nest_text import LoopNest, print_program
from .program import Program, is_bound


def textbook_nest(program: Program) -> LoopNest:
    """Before any pass, except that a nest that is bound to a GPU shows all that keeps its threads from racing."""
    if not is_bound(program):
        return print_program(program)
    with suppress(BuildError):  # what no GPU can launch is still shown
        program = run_passes(program, [repeat_launches, use_atomics], vector_bytes=0)
    sized = replace(program, roots=tuple(replace(root, launch=shape_of(root.body)) for root in program.roots))
    guarded = run_passes(sized, [order_threads, guard_threads, pipeline_copies, place_barriers], vector_bytes=0)
    return print_program(replace(guarded, roots=tuple(replace(root, launch=NO_LAUNCH) for root in guarded.roots)))
