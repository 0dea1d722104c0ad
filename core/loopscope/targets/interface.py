"""Everything that the rest of Loopscope may ask of a target. A new kind of target answers all of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ..codegen.listing import SourceLine
from ..language.definition import Definition, Sizes
from ..lower.lowering_pass import Pass
from ..lower.program import Program
from ..runtime import arguments
from ..runtime.deadline import Deadline
from ..runtime.gpu.running import RunPlan
from ..runtime.kernel import Constants, Kernel
from ..runtime.native import KernelFiles

if TYPE_CHECKING:
    from .base import Target
    from .launcher import Launcher


@dataclass(frozen=True)
class Hardware:
    """What the rules and the records need to know of a device. `cache_bytes` is that of a core's second level."""

    name: str
    identity: str
    vector_bytes: int
    registers: int
    cache_bytes: int
    features: str = field(default="", compare=False)  # the C compiler's macros for dot products, between spaces


class Offers(NamedTuple):
    """The targets of one kind that a user can choose from, each with its label. `advice` says how to get a device."""

    labels: dict[Target, str]
    advice: str = ""


class TargetInterface:
    """A `writer` is the object that holds a kernel's source code. Its class belongs to the target."""

    own_kind: ClassVar[str]  # as in `class CpuTarget(Target, kind="cpu")`
    runs_on_host: ClassVar[bool]  # whether kernels run in the CPU's threads, and not on a numbered device
    has_blocks: ClassVar[bool]  # whether loops are bound to blocks and threads, as on a GPU
    families: ClassVar[tuple[str, ...]]  # an operator's implementation for one of these suits it
    passes: ClassVar[Sequence[Pass]]
    annotating_writer: ClassVar[Callable[..., Any]]  # a writer that marks each line with its stage and loop
    language: ClassVar[str]  # what its source is written in
    instruction_set: ClassVar[str | None] = None  # what `instructions` shows, if it can show anything
    math_ulps: ClassVar[int] = 0  # how far its math functions may be off, if they are not our own
    start_seconds: ClassVar[float] = 0  # what its driver may take before a new kernel first runs
    needs_a_page: ClassVar[bool] = (
        False  # whether its device is lent by an explorer's page, and so is not this machine's
    )
    exports_a_page: ClassVar[bool] = False  # whether its export is one page of HTML, and not C with a `launcher`

    # Choosing one

    @classmethod
    def chosen(cls, threads: int | None, device: int | str | None, arch: str | None) -> Target:
        """The target that these arguments of `ls.target` ask for."""
        raise NotImplementedError

    @classmethod
    def device_count(cls) -> int:
        """How many such devices this machine has."""
        raise NotImplementedError

    @classmethod
    def offers(cls) -> Offers:
        """Unless the target runs on the host, this loads a driver, which takes a while."""
        raise NotImplementedError

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `ls.target` that give this target again."""
        raise NotImplementedError

    # What it is

    def own_hardware(self) -> Hardware:
        """The device on this machine, or a typical one if there is none."""
        raise NotImplementedError

    def own_vector_bytes(self) -> int:
        raise NotImplementedError

    def own_name(self) -> str:
        raise NotImplementedError

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that one block may have."""
        return 0

    @property
    def is_foreign(self) -> bool:
        """Whether its code is for another architecture, so that it can be read and exported here, but not run."""
        return False

    def require_here(self) -> None:
        """Raises a BuildError if its code is foreign."""

    def require_device(self) -> None:
        """Raises a BuildError, which says how to get one, if this machine has no such device."""

    # From a lowered program to source code

    def writer(self, lowered: Program, writer_class: Callable[..., Any] | None, export_name: str | None) -> Any:
        """Writes the source, and refuses a program that passes the device's limits. It needs no device."""
        raise NotImplementedError

    def instructions(self, source: list[SourceLine], deadline: Deadline | None) -> list[SourceLine]:
        """What the compiler makes of the source."""
        raise NotImplementedError

    def launch_resources(self, writer: Any) -> dict[str, dict[str, int]]:
        """For each function on a GPU, what its compiler reports about registers and spills."""
        return {}

    # From source code to something that runs

    def kernel(self, writer: Any, constants: Constants) -> Kernel:
        """Compiles it, and loads it into this process."""
        raise NotImplementedError

    def runnable(self, writer: Any, sizes: Sizes, deadline: Deadline | None) -> KernelFiles | RunPlan:
        """Compiles it, for the measuring process to load and run at these sizes."""
        raise NotImplementedError

    def placed(self, array: Any) -> Any:
        """The array where this target's kernels read it with no copy."""
        return arguments.plain_array(array)

    def baseline_job(self, definition: Definition) -> tuple[str, int] | None:
        """The job of the measuring process that times a library on the same work, and that job's argument."""
        return None

    def page_plan(self, writer: Any, sizes: Sizes) -> RunPlan:
        """What an exported page runs, if the target `exports_a_page`."""
        raise NotImplementedError

    def launcher(self, name: str, writer: Any, constants: Constants) -> Launcher:
        """What writes the function that users of an export call."""
        raise NotImplementedError
