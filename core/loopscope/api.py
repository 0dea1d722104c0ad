"""`Schedule`: the one object through which a computation is changed, shown, run and kept.

What lowers, runs or keeps a schedule is imported on first use, which keeps `import loopscope` quick.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from . import limits
from .errors import ScheduleError, brief, warn
from .language.definition import Definition
from .language.display import code_html
from .language.offloading import decode_regions
from .language.swapped_inputs import InputOrderWarning, OrderCheck
from .language.tensor import Tensor
from .other_names import OF_A_SCHEDULE, missing_attribute
from .plan.plan import Plan
from .rewrites import Rewrite
from .runtime.deadline import DEFAULT_TIMEOUT
from .steps.loop_steps import Bind, Fuse, Parallel, Reorder, Split, Tile, Unroll, Vectorize
from .steps.placement_steps import Absorb, ComputeAt, ComputeRoot, Inline, StoreAt
from .steps.replay import replayed
from .steps.stage_steps import CacheRead, CacheWrite, Pack, Prefetch, Rfactor
from .steps.step import Step, step_from_dict

if TYPE_CHECKING:
    import pandas

    from .formats.documents import Arrays
    from .formats.files import PathLike
    from .lower.nest_text import LoopNest
    from .lower.program import Program
    from .measure.measuring import Measurement
    from .runtime.kernel import Kernel
    from .steps.options import Option
    from .targets import Target

FORMAT_VERSION = 1
StageName = str | Tensor


def _target(given: str | Target) -> Target:
    from .targets import target

    return target(given)


class Schedule:
    """A computation, and the steps that have been applied to it. It never changes: each step returns a new one.

    Stages and loops are named by strings, as `lower()` prints them. A refused step raises `ScheduleError`.
    """

    def __init__(
        self, outputs: Tensor | Sequence[Tensor], inputs: Sequence[Tensor] | None = None, *, regions: Sequence[Any] = ()
    ) -> None:
        """`inputs` fixes the order in which a kernel takes them.

        `regions` is for the scripts that `to_python` writes; `ls.partition` is the way to make some.
        """
        definition = Definition(outputs, inputs)
        self.definition = decode_regions(definition, regions, {}) if regions else definition
        self.plan = Plan(self.definition)
        self._steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, definition: Definition, plan: Plan | None = None, steps: tuple[Step, ...] = ()) -> Schedule:
        """The `definition` is as the user wrote it. That of the `plan` differs once a step has rewritten it.

        :meta private:
        """
        schedule = cls.__new__(cls)
        schedule.definition, schedule.plan, schedule._steps = definition, plan or Plan(definition), steps
        return schedule

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The tensors that a kernel takes, in order."""
        return self.definition.inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The tensors that a kernel returns, in order."""
        return self.definition.outputs

    @property
    def stages(self) -> list[str]:
        """The names of the stages, producers first. Inlined ones are included."""
        stages = self.plan.stages
        return [name for name in self.plan.names if not (name in stages and stages[name].is_side_result)]

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps so far. Each has a `kind` and a `stage`, and prints as the call that makes it."""
        return self._steps

    def loops(self, stage: StageName) -> list[str]:
        """The stage's own loops, outermost first. An inlined stage and a `cache_write` tile have none."""
        name = self._name(stage)
        if self.plan.tile_owner(name) or self.plan.stage(name).inlined:
            return []
        return [loop.var.name for loop in self.plan.placed[name].loops]

    def _name(self, stage: StageName) -> str:
        if not isinstance(stage, Tensor):
            return stage
        if stage not in self.plan.definition.names:
            raise ScheduleError(f"{stage!r} is not part of this schedule; name a stage by a string from `stages`")
        return self.plan.definition.names[stage]

    def apply(self, step: Step) -> Schedule:
        """Applies a step from `options()` or from another schedule's `steps`."""
        return self.replay([step])

    def replay(self, steps: Iterable[Step]) -> Schedule:
        """:meta private:"""
        added = tuple(steps)
        for step in added:
            if not isinstance(step, Step):
                raise ScheduleError(
                    f"apply takes a step, such as option.step or one of schedule.steps, not {brief(repr(step))}"
                )
        if len(self._steps) + len(added) > limits.STEPS:
            raise ScheduleError(f"a schedule has at most {limits.STEPS:,} steps; start again from one with fewer")
        steps = self._steps + added
        if any(isinstance(step, Rewrite) for step in added):
            from . import pipeline

            return self.of(self.definition, pipeline.plan(self.definition, steps), steps)
        return self.of(self.definition, replayed(self.plan, added), steps) if added else self

    def options(
        self, target: str | Target = "cpu", stage: StageName | None = None, loop: str | None = None
    ) -> list[Option]:
        """Steps that could come next, each with the reason if it would be refused."""
        from .steps.options import Option, candidate_steps

        name = None if stage is None else self._name(stage)
        device = _target(target)
        steps = candidate_steps(self.plan, name, loop, device.lanes(), device.has_blocks)
        return [Option(self.plan, step) for step in steps]

    def split(
        self,
        stage: StageName,
        loop: str,
        factor: int | None = None,
        *,
        parts: int | None = None,
        into: tuple[str, str] | None = None,
    ) -> Schedule:
        """Cuts a loop in two. `factor` is the inner extent, or `parts` the outer. A guard covers any remainder.

        for i in range(64):      ->    for i_outer in range(4):
            B[i] = ...                     for i_inner in range(16):
                                               B[i_outer * 16 + i_inner] = ...
        """
        return self.apply(Split(self._name(stage), loop, factor, parts, into))

    def fuse(self, stage: StageName, *loops: str, into: str | None = None) -> Schedule:
        """Joins two or more adjacent loops.

        for i in range(4):       ->    for i_j in range(24):
            for j in range(6):             B.flat[i_j] = ...
                B[i, j] = ...
        """
        return self.apply(Fuse(self._name(stage), loops, into))

    def reorder(self, stage: StageName, *loops: str) -> Schedule:
        """The named loops take each other's places, in this order.

        for j in range(6):       ->    for k in range(8):
            for k in range(8):             for j in range(6):
        """
        return self.apply(Reorder(self._name(stage), loops))

    def tile(self, stage: StageName, /, **factors: int) -> Schedule:
        """Splits each named loop, and puts all the outer parts outside all the inner ones.

        for i in range(64):      ->    for i_outer in range(2):
            for j in range(64):            for j_outer in range(4):
                                               for i_inner in range(32):
                                                   for j_inner in range(16):
        """
        return self.apply(Tile(self._name(stage), tuple(factors.items())))

    def inline(self, stage: StageName) -> Schedule:
        """Writes a stage's formula into its readers.

        for i in range(8):       ->    for i in range(8):
            B[i] = A[i] + 1                C[i] = (A[i] + 1) * 2
        for i in range(8):
            C[i] = B[i] * 2
        """
        return self.apply(Inline(self._name(stage)))

    def compute_at(self, stage: StageName, consumer: StageName, loop: str) -> Schedule:
        """Computes, at the top of a consumer's loop, only the box of the stage that one iteration reads.

        If that loop is later split or fused, the stage moves to the innermost loop made from it.
        """
        return self.apply(ComputeAt(self._name(stage), self._name(consumer), loop))

    def store_at(self, stage: StageName, consumer: StageName, loop: str | None = None) -> Schedule:
        """Keeps an attached stage's buffer at a loop further out, or with no `loop`, outside all the consumer's.

        Where the boxes of successive iterations overlap, only the new part is computed, into a folded buffer.

        for y in range(8):              ->    P = empty((3,))
            P = empty((3,))                   for y in range(8):
            for i in range(3):                    for i in range(3):
                P[i] = ...                            if i >= min(y, 1) * 2:
                                                          P[(y + i) % 3] = ...
        """
        return self.apply(StoreAt(self._name(stage), self._name(consumer), loop))

    def absorb(self, stage: StageName, producer: StageName) -> Schedule:
        """An elementwise stage takes over its producer's loops, and finishes each result before it is stored.

        for i in range(8):              ->    for i in range(8):
            for k in range(4):                    for k in range(4):
                C[i] += A[i, k]                       Y[i] += A[i, k]
        for i in range(8):                        Y[i] = maximum(Y[i], 0)
            Y[i] = maximum(C[i], 0)
        """
        return self.apply(Absorb(self._name(stage), self._name(producer)))

    def compute_root(self, stage: StageName) -> Schedule:
        """Computes all of a stage before its readers. It undoes `compute_at` and `inline`."""
        return self.apply(ComputeRoot(self._name(stage)))

    def vectorize(self, stage: StageName, loop: str) -> Schedule:
        """Runs a loop's iterations in the lanes of vector instructions. A long loop becomes a loop over vectors."""
        return self.apply(Vectorize(self._name(stage), loop))

    def unroll(self, stage: StageName, loop: str) -> Schedule:
        """Writes a loop's body out once for each iteration."""
        return self.apply(Unroll(self._name(stage), loop))

    def parallel(self, stage: StageName, loop: str) -> Schedule:
        """Shares a loop's iterations among the target's threads."""
        return self.apply(Parallel(self._name(stage), loop))

    def bind(self, stage: StageName, loop: str, axis: str) -> Schedule:
        """Gives each iteration to a GPU's block ("blockIdx.x", y or z) or thread ("threadIdx.x", y or z).

        A reduce loop that is bound to threads reduces across them. On the CPU, a bound loop is an ordinary one.
        """
        return self.apply(Bind(self._name(stage), loop, axis))

    def map_to_gpu(self) -> Schedule:
        """Binds every stage that is not bound yet, by ordinary steps. It is a start, and no more than that."""
        from .steps.gpu_mapping import gpu_steps

        return self.replay(gpu_steps(self.plan))

    def cache_read(
        self,
        stage: StageName,
        source: StageName,
        at: str | None = None,
        *,
        scope: str = "local",
        order: tuple[int, ...] | None = None,
        pad: int = 0,
        into: str | None = None,
    ) -> Schedule:
        """Adds `<source>_local`, a copy of the box of `source` that one iteration of `at` reads.

        `order` permutes the copy's axes, and `pad` adds unused elements to its last one. With
        scope="shared" it is `<source>_shared`: what a GPU's whole block reads, copied by all its threads.
        """
        return self.apply(CacheRead(self._name(stage), self._name(source), at, scope, order, pad, into))

    def pack(
        self,
        stage: StageName,
        source: StageName,
        at: str | None = None,
        *,
        scope: str = "local",
        pad: int = 0,
        into: str | None = None,
    ) -> Schedule:
        """Adds `<source>_pack`, a copy with one axis for each loop inside `at` that indexes `source`, in loop order.

        ... B[k, jo * 16 + ji]   ->    ... B_pack[jo, k, ji]
        """
        return self.apply(Pack(self._name(stage), self._name(source), at, scope, pad, into))

    def prefetch(self, stage: StageName, source: StageName, ahead: int = 0) -> Schedule:
        """With each element, the stage asks memory for the one of `source` that lies `ahead` elements further on.

        `source` is a tensor that the stage reads, or one of its own shape, such as an output. A GPU ignores it.

        E[j] = exp(X[i, j])      ->    prefetch(X.flat[i * 64 + j + 64])
                                       E[j] = exp(X[i, j])
        """
        return self.apply(Prefetch(self._name(stage), self._name(source), ahead))

    def cache_write(self, stage: StageName, at: str | None = None, *, into: str | None = None) -> Schedule:
        """Adds `<stage>_local`, a tile that holds what one iteration of `at` computes, and is then written back."""
        return self.apply(CacheWrite(self._name(stage), at, into))

    def rfactor(self, stage: StageName, loop: str, *, into: str | None = None) -> Schedule:
        """Adds `<stage>_rf`, with one partial result for each iteration of a reduce loop, as its innermost axis.

        for ko in range(8):            ->    for ko in range(8):
            for ki in range(4):                  for ki in range(4):
                S[()] += A[ko * 4 + ki]              S_rf[ki] += A[ko * 4 + ki]
                                             for ki in range(4):
                                                 S[()] += S_rf[ki]
        """
        return self.apply(Rfactor(self._name(stage), loop, into))

    @cached_property
    def program(self) -> Program:
        """:meta private:"""
        from . import pipeline

        return pipeline.nest(self.plan)

    def lower(self) -> LoopNest:
        """The loop nest, to print."""
        from .lower.textbook import textbook_nest

        return textbook_nest(self.program)

    def passes(self, target: str | Target = "cpu") -> dict[str, str]:
        """The loop nest after each of the compiler's passes, by the pass's name, in the order in which they run.

        A pass is one automatic change on the way from the nest that `lower` prints to the code that `source` gives.
        The first entry, "build_nest", is the nest that the passes start from.
        """
        from . import pipeline

        return {name: str(nest) for name, nest in pipeline.after_each_pass(self.program, _target(target)).items()}

    def stats(self, sizes: Mapping[str, int] | None = None) -> pandas.DataFrame:
        """For each stage: where it is computed, how many points it computes, and the scratch memory it takes."""
        from .analysis.work import stage_table

        return stage_table(self.plan, self.program, self.definition.bind_sizes(sizes, {}))

    def source(self, target: str | Target = "cpu") -> str:
        """The code that `build` compiles."""
        from . import pipeline

        return pipeline.source(self.program, _target(target))

    def launches(self, target: str | Target = "cuda", sizes: Mapping[str, int] | None = None) -> pandas.DataFrame:
        """For each launch on a GPU: its grid, block and shared memory, and for CUDA its registers and spills.

        No GPU is needed.
        """
        from .analysis.launches import launch_table

        return launch_table(self.program, _target(target), self.definition.bind_sizes(sizes, {}))

    def build(self, target: str | Target = "cpu") -> Kernel:
        """A function of NumPy arrays."""
        from . import pipeline

        return pipeline.kernel(self.program, _target(target))

    def measure(
        self,
        target: str | Target = "cpu",
        *,
        sizes: Mapping[str, int] | None = None,
        data: Mapping[str, Any] | None = None,
        repeats: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        cancel: threading.Event | None = None,
    ) -> Measurement:
        """Times the kernel in another process, and checks its output against a reference.

        Inputs that `data` does not give are seeded. A crash, `timeout` seconds passing, or `cancel` being set
        is reported in the result's `status`.
        """
        from .measure import measuring

        problem = measuring.Problem.of(self.definition, sizes, data)
        return measuring.measure(problem, self.plan, self._steps, _target(target), repeats, timeout, cancel)

    def save(self, path: PathLike) -> None:
        """Writes the definition and the steps as JSON, for `ls.load`. Large constants go in a file beside it."""
        from .formats.documents import Arrays, write_document

        arrays = Arrays()
        write_document(path, "schedule", FORMAT_VERSION, self.encoded(arrays), arrays)

    def encoded(self, arrays: Arrays) -> dict[str, Any]:
        """:meta private:"""
        from .language.encoding import encode_definition

        steps = [step.to_dict() for step in self._steps]
        return {"steps": steps, "definition": encode_definition(self.definition, arrays)}

    @classmethod
    def decoded(cls, content: Mapping[str, Any], arrays: Arrays) -> Schedule:
        """:meta private:"""
        from .formats.documents import at_most
        from .language.encoding import decode_definition

        steps = at_most(content["steps"], limits.STEPS, "steps")
        return cls.of(decode_definition(content["definition"], arrays)).replay(map(step_from_dict, steps))

    def __reduce__(self) -> tuple[Any, ...]:
        from .formats.documents import Arrays

        return self.decoded, (self.encoded(Arrays(inline=True)), Arrays())

    def to_python(self) -> str:
        """A script that defines the computation, replays the steps and binds `schedule`."""
        from .export.script import python_script

        return python_script(self.definition, self._steps)

    def export(
        self,
        folder: PathLike,
        target: str | Target = "cpu",
        name: str = "kernel",
        *,
        sizes: Mapping[str, int] | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> Path:
        """Writes `<name>.c`, `<name>.h` and a Makefile, whose `make check` tests and times the kernel.

        The kernel takes any sizes; `sizes` and `data` are for that test.
        """
        from .export.project import write_project

        if doubt := OrderCheck(self.definition).of_export(name):
            warn(doubt, InputOrderWarning)
        return write_project(folder, name, self.definition, self.program, self._steps, _target(target), sizes, data)

    # The earlier names of these three.
    _plan = property(lambda self: self.plan)
    _program = property(lambda self: self.program)
    _replay = replay

    if not TYPE_CHECKING:  # so that a type checker still reports a name that does not exist

        def __getattr__(self, name: str) -> NoReturn:
            raise missing_attribute(self, "a schedule", name, OF_A_SCHEDULE)

    def _repr_html_(self) -> str:
        return code_html(repr(self)) + self.lower()._repr_html_()

    def __repr__(self) -> str:
        return "\n    .".join([f"Schedule({', '.join(self.plan.outputs)})", *map(str, self._steps)])


def load(path: PathLike) -> Schedule:
    """Reads a schedule that `Schedule.save` wrote. No code in the file is run."""
    from .formats.documents import blamed_on_file, read_document

    _, content, arrays = read_document(path, {"schedule": FORMAT_VERSION})
    with blamed_on_file(path):
        return Schedule.decoded(content, arrays)
