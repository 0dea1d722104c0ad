"""`Schedule`: the one object through which a computation is changed, shown, run and kept.

What lowers, runs or keeps a schedule is imported on first use, which keeps `import loopscope` quick.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from . import limits, rewrites
from . import steps as step_files
from .errors import ScheduleError, brief, warn
from .language.definition import Definition
from .language.display import code_html
from .language.offloading import decode_regions
from .language.swapped_inputs import InputOrderWarning, OrderCheck
from .language.tensor import Tensor
from .other_names import OF_A_SCHEDULE, missing_attribute
from .plan.plan import Plan
from .runtime.deadline import DEFAULT_TIMEOUT
from .steps.replay import replayed
from .steps.step import STEP_TYPES, Step, refused, step_from_dict
from .steps.support.discovery import import_files_of
from .steps.support.method_types import StepMethods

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

FORMAT_VERSION = 2
StageName = str | Tensor


def _target(given: str | Target) -> Target:
    from .targets import target

    return target(given)


class Schedule(StepMethods):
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
        vars(schedule).update(definition=definition, plan=plan or Plan(definition), _steps=steps)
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
        # A rewrite makes new tensors, but the user still holds those of the definition as it was written.
        if name := self.definition.names.get(stage) or self.plan.definition.names.get(stage):
            return name
        raise ScheduleError(f"{stage!r} is not part of this schedule; name a stage by a string from `stages`")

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
        plan, steps = self.plan, self._steps
        for are_rewrites, group in groupby(added, key=lambda step: isinstance(step, rewrites.Rewrite)):
            run = tuple(group)
            plan = _replanned(plan, steps, run) if are_rewrites else replayed(plan, run)
            steps += run
        return self.of(self.definition, plan, steps) if added else self

    def options(
        self, target: str | Target = "cpu", stage: StageName | None = None, loop: str | None = None
    ) -> list[Option]:
        """Steps that could come next, each with the reason if it would be refused."""
        from .steps.options import Option, candidate_steps

        name = None if stage is None else self._name(stage)
        device = _target(target)
        steps = candidate_steps(self.plan, name, loop, device.lanes(), device.has_blocks)
        return [Option(self.replay, step) for step in steps]

    def map_to_gpu(self) -> Schedule:
        """Binds every stage that is not bound yet, by ordinary steps. It is a start, and no more than that."""
        from .steps.gpu_mapping import gpu_steps

        return self.replay(gpu_steps(self.plan))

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

    def stats(self, sizes: Mapping[str, int] | None = None, data: Mapping[str, Any] | None = None) -> pandas.DataFrame:
        """For each stage: where it is computed, how many points and terms it computes, and its scratch memory.

        Where a reduce axis has its bounds from an input, `data` gives that array, as in `measure`. Without it, the
        terms are an upper bound, and the column `at_most` says so.
        """
        from .analysis.known_data import KnownData
        from .analysis.work import stage_table
        from .measure.measuring import Problem

        problem = Problem.of(self.definition, sizes, data)
        return stage_table(self.plan, self.program, problem.sizes, KnownData(self.plan.definition, problem.given))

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
        from .formats.forms import at_most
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

        The kernel takes any sizes; `sizes` and `data` are for that test. For "webgpu", it writes only `<name>.html`, a
        page that runs, checks and times the kernel at those sizes.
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


def _replanned(plan: Plan, earlier: Sequence[Step], added: Sequence[Step]) -> Plan:
    """The plan after further rewrites. They change the definition, so the earlier loop steps are applied again."""
    from . import pipeline

    fresh = pipeline.plan(plan.definition, added)
    try:
        return replayed(fresh, (step for step in earlier if not isinstance(step, rewrites.Rewrite)))
    except ScheduleError as error:
        raise refused(added[-1], f"an earlier step would no longer apply, so undo that one first:\n{error}") from None


def _method_for(step_class: type[Step]) -> Callable[..., Schedule]:
    """The method that applies a step. Its name, parameters and docstring come from the step's class."""
    signature = step_class.signature()

    def method(self: Schedule, /, *arguments: Any, **keywords: Any) -> Schedule:
        try:
            call = signature.bind(self, *arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"Schedule.{step_class.kind}(): {error}") from None
        call.apply_defaults()
        return self.apply(step_class.from_call(call.arguments, self._name))

    method.__name__, method.__qualname__ = step_class.kind, f"Schedule.{step_class.kind}"
    method.__doc__ = step_class.__doc__
    method.__annotations__ = {field.name: field.parameter.annotation for field in step_class.fields}
    method.__annotations__["return"] = signature.return_annotation
    vars(method)["__signature__"] = signature
    return method


def _add_step_methods() -> None:
    import_files_of(step_files)
    import_files_of(rewrites)
    for kind, step_class in STEP_TYPES.items():
        if hasattr(Schedule, kind) or kind in ("plan", "definition"):
            raise TypeError(f"{step_class.__module__} calls its step {kind}, but Schedule has that name already")
        setattr(Schedule, kind, _method_for(step_class))


_add_step_methods()


def load(path: PathLike) -> Schedule:
    """Reads a schedule that `Schedule.save` wrote. No code in the file is run."""
    from .formats.documents import blamed_on_file, read_document

    _, content, arrays = read_document(path, {"schedule": FORMAT_VERSION})
    with blamed_on_file(path):
        return Schedule.decoded(content, arrays)
