"""Measures where a kernel's time goes, instruction by instruction, without adding anything to its loops.

The compiler's assembly is built twice. One build has the usual instructions, and is interrupted a few thousand times a
second to see which one it has reached. The other counts how often each instruction runs, and is not timed.
"""

import threading
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from ... import pipeline
from ...errors import BuildError
from ...ir.nest import PARALLEL, For, statements
from ...lower.nest_text import Line
from ...lower.program import Program
from ...lower.share_repeated_nests import share_repeated_nests
from ...measure.measuring import Measurement, Problem, attempt
from ...measure.races import Prepared
from ...measure.sampling import Probed, Sampled
from ...measure.worker import Worker
from ...runtime import architectures, arguments, dlls, linking
from ...runtime.assembly import assembly_text
from ...runtime.compiler import toolchain
from ...runtime.deadline import Deadline
from ...runtime.kernel import Built
from ...runtime.native import KernelFiles
from ...targets import Target
from .assembly import Assembly, MachineLoop
from .origins import Origin, TracingWriter, blamed, line_of

_BESIDE_THE_ASSEMBLY = """\
#ifdef _WIN32
#define LS_EXPORT __declspec(dllexport)
#else
#define LS_EXPORT
#endif
extern long long ls_table[];
LS_EXPORT long long *ls_table_start = ls_table;
LS_EXPORT volatile int ls_region = -1;
"""


class Profile(NamedTuple):
    """A kernel's assembly, the statement that each instruction belongs to, and what was seen as it ran.

    `of_source` has the origin of each line of C. `regions` are the stages that accelerators compute, by their numbers.
    """

    assembly: Assembly
    origins: list[Origin | None]
    of_source: list[Origin | None]
    regions: list[str]
    sampled: Sampled

    @property
    def looks(self) -> int:
        return sum(self.sampled.looks.values()) + sum(self.sampled.outside.values())

    def of_statements(self) -> dict[Origin, float]:
        """Each statement's share of the time. A region counts as a store of its stage."""
        looks = Counter[Origin]()
        for number, count in self.sampled.looks.items():
            if origin := self.origins[number]:
                looks[origin] += count
        for number, stage in enumerate(self.regions):
            looks[Origin(stage, stage, "region", 1, 1)] += self.sampled.outside.get(number, 0)
        return {origin: count / self.looks for origin, count in looks.items() if count}

    def loop_name(self, loop: MachineLoop) -> str | None:
        """The nest's name for a machine loop, which is that of the line of C that its last jump comes from."""
        lines = (self.assembly.source_lines[self.assembly.blocks[block][-1]] for block in reversed(loop.own))
        origins = (self.of_source[line - 1] for line in lines if 0 < line <= len(self.of_source))
        return next((origin.loop[1] for origin in origins if origin and origin.loop), None)

    def of_lines(self, lines: Sequence[Line]) -> dict[int, float]:
        """Each line's own share of the time, by its place in the printed nest."""
        shares: dict[int, float] = {}
        for origin, share in self.of_statements().items():
            if (place := line_of(origin, lines)) is not None:
                shares[place] = shares.get(place, 0) + share
        return shares


def profile(
    problem: Problem, program: Program, target: Target, timeout: float, cancel: threading.Event | None = None
) -> Profile:
    """Runs the kernel in the measuring process, and checks its output. Raises `BuildError` if that fails."""
    target.require_here()
    if architectures.here() not in ("x86-64", "aarch64"):
        raise BuildError(f"Loopscope reads the instructions of x86-64 and aarch64, and this is {architectures.here()}")
    writer: TracingWriter = pipeline.writer(program, target, TracingWriter, without=[share_repeated_nests])
    (source, of_lines), deadline = writer.traced(), Deadline(timeout, cancel)
    assembly = Assembly(assembly_text(source, deadline), architectures.here())
    probed = _probed(problem, writer, assembly, target, deadline)

    def work(worker: Worker, deadline: Deadline) -> Sampled:
        sampled: Sampled = worker.call(deadline, "sample", problem.send_to(worker, deadline), probed)
        return sampled

    result: Sampled | Measurement = attempt(target, timeout, cancel, work)
    if isinstance(result, Measurement):
        raise BuildError(f"the kernel could not be watched: {result.message}")
    if result.verdict.correct is False:
        raise BuildError(f"the result is wrong: {result.verdict.message}")
    return Profile(assembly, blamed(assembly, of_lines), of_lines, writer.regions, result)


def _probed(problem: Problem, writer: TracingWriter, assembly: Assembly, target: Target, deadline: Deadline) -> Probed:
    tools, externals, constants = toolchain(), writer.externals, pipeline.constants(writer.program, deadline)
    digests = linking.check_libraries(externals, architectures.here())
    source = _BESIDE_THE_ASSEMBLY + dlls.folder_records(externals.library_files) + f"/* {' '.join(digests)} */\n"

    def built(text: str, threads: int) -> Prepared:
        files = {name: code for name, (code, _) in externals.files.items()} | {"ls_probed.s": text}
        library = tools.compiler.build(source, deadline, files, ["ls_probed.s", *externals.link_options])
        workspace = Built(library, tools.host_library, writer.memory.total).workspace_bytes(problem.sizes, threads)
        arguments.check_memory(writer.program.definition, (), problem.sizes, workspace)
        return Prepared.of(
            writer.program, KernelFiles(str(library), str(tools.host_library), threads, workspace), constants
        )

    nest = (each for root in writer.program.roots for each in statements(root.body))
    forks = target.threads > 1 and any(isinstance(each, For) and each.kind == PARALLEL for each in nest)
    labelled = assembly.labelled()
    sampler = resources.files("loopscope.measure").joinpath("sampler.c").read_text(encoding="utf-8")
    return Probed(
        built(labelled, 1),
        built(labelled, target.threads) if forks else None,
        built(assembly.counting(), 1),
        str(tools.compiler.build(sampler, deadline)),
        len(assembly.instructions),
        len(assembly.blocks),
    )
