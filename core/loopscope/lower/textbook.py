"""The nest that `Schedule.lower` prints."""

from dataclasses import replace

from .gpu.guard_threads import guard_threads
from .gpu.place_barriers import place_barriers
from .launch_shape import NO_LAUNCH, shape_of
from .lowering_pass import run_passes
from .nest_text import LoopNest, print_program
from .program import Program, is_bound


def textbook_nest(program: Program) -> LoopNest:
    """Before any pass, except that a nest that is bound to a GPU shows the guards and barriers that threads need."""
    if not is_bound(program):
        return print_program(program)
    sized = replace(program, roots=tuple(replace(root, launch=shape_of(root.body)) for root in program.roots))
    guarded = run_passes(sized, [guard_threads, place_barriers], vector_bytes=0)
    return print_program(replace(guarded, roots=tuple(replace(root, launch=NO_LAUNCH) for root in guarded.roots)))
