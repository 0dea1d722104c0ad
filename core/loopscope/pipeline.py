"""The whole way from a definition to a kernel. Building, measuring, exporting and the analyses all take it.

    definition --rewrites--> definition --steps--> plan --> nest --passes--> nest --> source --> kernel

`docs/tour.md` follows one small kernel through every phase.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from .garbage import collected_rarely
from .language.definition import Definition, concrete
from .lower.build import build_nest
from .lower.lowering_pass import Pass, run_passes
from .lower.nest_text import LoopNest, print_program
from .lower.program import Program
from .plan.plan import Plan
from .rewrites import rewritten
from .runtime.deadline import Deadline
from .runtime.kernel import Constants, Kernel
from .steps.replay import replayed
from .steps.step import Step
from .targets import Hardware, Target
from .targets.cpu import CpuTarget


@collected_rarely()
def plan(definition: Definition, steps: Sequence[Step] = ()) -> Plan:
    """The steps that rewrite the definition come first. Its stages are then planned, and the other steps applied."""
    changed, loop_steps = rewritten(definition, steps)
    return replayed(Plan(changed), loop_steps)


@collected_rarely()
def nest(planned: Plan, with_points: bool = False) -> Program:
    """The loop nest as a textbook has it. `with_points` notes at each store which element it computes."""
    return build_nest(planned, with_points)


@collected_rarely()
def lowered(program: Program, target: Target, without: Collection[Pass] = ()) -> Program:
    """The nest after the target's passes. An analysis that tells every stage apart may do `without` some."""
    return run_passes(program, [each for each in target.passes if each not in without], target.vector_bytes)


def after_each_pass(program: Program, target: Target) -> dict[str, LoopNest]:
    nests = {"build_nest": print_program(program)}
    for each in target.passes:
        program = run_passes(program, [each], target.vector_bytes)
        nests[each.name] = print_program(program)
    return nests


@collected_rarely()
def writer(
    program: Program,
    target: Target,
    writer_class: Callable[..., Any] | None = None,
    *,
    without: Collection[Pass] = (),
    export_name: str | None = None,
) -> Any:
    """The source code, as the object that wrote it. An analysis may bring a `writer_class` that adds to the code."""
    return target.writer(lowered(program, target, without), writer_class, export_name)


def source(program: Program, target: Target) -> str:
    written = writer(program, target)
    return "".join([written.text(), *(text for text, _ in written.external_text())])


def constants(program: Program, deadline: Deadline | None = None) -> Constants:
    """The constants of a lowered program. Its setup makes some of them, on this CPU, whatever the target is."""
    setup = program.setup
    given = tuple(each.name for each in program.constants if not setup or each not in setup.outputs)
    if setup is None:
        return Constants(given)
    here = CpuTarget("cpu", 1)
    files = here.runnable(writer(setup, here), {}, deadline)
    return Constants(given, tuple((concrete(each.shape, {}), each.dtype) for each in setup.outputs), files)


def kernel(program: Program, target: Target) -> Kernel:
    target.require_here()
    written = writer(program, target)
    return target.kernel(written, constants(written.program))


def lower_for_cpu(program: Program, vector_bytes: int, without: Collection[Pass] = ()) -> Program:
    """As `lowered`, for any CPU whose vectors have this width."""
    return lowered(program, CpuTarget("cpu", 1, _remote=Hardware("any", "any", vector_bytes, 0, 0)), without)
