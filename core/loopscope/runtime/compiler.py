"""Finding a C compiler that works, and building with it."""

import ctypes
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from types import MappingProxyType

from ..errors import BuildError, brief
from ..invocation import loopscope_command
from ..progress import progress
from . import architectures, machine
from . import cache as disk_cache
from .deadline import POLL_SECONDS, Deadline

# The compiler must not reschedule, and must not change a value: what is timed is the user's schedule.
COMMON_FLAGS = ("-O2", "-fwrapv", "-fno-math-errno", "-ffp-contract=off", "-Wno-psabi")
FAMILY_FLAGS = {
    "gcc": ("-fno-tree-vectorize", "-fno-loop-interchange", "-fno-tree-loop-distribute-patterns"),
    "clang": (
        "-fno-vectorize",
        "-fno-slp-vectorize",
        "-fno-unroll-loops",
        "-fno-builtin-memcpy",
        "-fno-builtin-memset",
    ),
}


# gcc 12's tuning for Zen makes attention's register tiles a quarter slower than its generic tuning does.
GCC_X86_TUNING = ("-mtune=generic", "-mno-avx256-split-unaligned-load", "-mno-avx256-split-unaligned-store")
# On Windows, gcc may spill a wide vector by an aligned move to a stack that is not aligned for it (its bug 54412).
GCC_WINDOWS_SPILLS = ("-Wa,-muse-unaligned-vector-move",)


def family(version: str) -> str:
    return "clang" if "clang" in version else "gcc"


def native_flags(family: str) -> tuple[str, ...]:
    if architectures.here() not in ("x86-64", "i686"):
        return ("-mcpu=native",)
    for_gcc = (*GCC_X86_TUNING, *GCC_WINDOWS_SPILLS * (sys.platform == "win32"))
    return ("-march=native", *for_gcc * (family == "gcc"))


def position_flags() -> tuple[str, ...]:
    """For code in a shared library. Windows needs none, and clang refuses -fPIC there."""
    return () if sys.platform == "win32" else ("-fPIC",)


def _linking_flags() -> tuple[str, ...]:
    return ("-shared", *position_flags(), *("-pthread", "-lm") * (sys.platform != "win32"))


def bundled_source(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


class CompilerFailed(BuildError):
    """The C compiler refused some source code."""

    messages = ""


@dataclass(frozen=True)
class Compiler:
    """The command that runs a C compiler, and the flags that it is given."""

    command: tuple[str, ...]
    version: str
    machine_flags: tuple[str, ...]

    @property
    def flags(self) -> tuple[str, ...]:
        return (*COMMON_FLAGS, *FAMILY_FLAGS[family(self.version)], *self.machine_flags)

    def build(
        self,
        source: str,
        deadline: Deadline | None = None,
        files: Mapping[str, str] = MappingProxyType({}),
        options: Sequence[str] = (),
    ) -> Path:
        """A shared library, from the cache if it is there. `files` are more sources and headers, by name."""
        linking = _linking_flags()
        texts = [source, *options, *(text for each in files.items() for text in each)]

        def make(path: Path) -> None:
            for name, text in files.items():
                path.with_name(name).write_text(text, encoding="utf-8")
            self.compile(source, path, [*(name for name in files if name.endswith(".c")), *options, *linking], deadline)

        return disk_cache.cached(self._key(texts), make)

    def build_in_pieces(self, sources: Sequence[str], deadline: Deadline | None = None) -> Path:
        """A shared library from several files, each of which has a compiler of its own."""

        def make(path: Path) -> None:
            objects = [path.with_name(f"piece_{number}.o") for number in range(len(sources))]
            failures: list[BaseException] = []

            def compile_piece(number: int) -> None:
                try:
                    self.compile(sources[number], objects[number], ["-c", *position_flags()], deadline)
                except BaseException as error:
                    failures.append(error)

            # A pool of threads would refuse work once the program's main thread has ended.
            others = [threading.Thread(target=compile_piece, args=[number]) for number in range(1, len(sources))]
            for each in others:
                each.start()
            compile_piece(0)  # in this thread, which shows the progress
            for each in others:
                each.join()
            if failures:
                raise failures[0]
            self.compile("", path, [*(each.name for each in objects), *_linking_flags()], deadline)

        return disk_cache.cached(self._key(sources), make)

    def _key(self, texts: Sequence[str]) -> str:
        return "\n".join([*self.command, self.version, *self.flags, machine.fingerprint(), *texts])

    def compile(self, source: str, output: Path, options: Sequence[str], deadline: Deadline | None = None) -> None:
        output.with_suffix(".c").write_text(source, encoding="utf-8")
        command = [
            *self.command,
            *self.flags,
            "-g0",
            "-pipe",
            output.with_suffix(".c").name,
            "-o",
            output.name,
            *options,
        ]
        status, messages = _run(command, output.parent, deadline or Deadline())
        if status != 0:
            if "No space left" in messages:
                raise OSError(messages)
            first_lines = "\n".join(messages.splitlines()[:12])
            doctor = loopscope_command("doctor")
            failure = CompilerFailed(f"{shlex.join(self.command)} failed; `{doctor}` checks it.\n{first_lines}")
            failure.messages = first_lines
            raise failure


def _run(command: Sequence[str], folder: Path | None, deadline: Deadline) -> tuple[int, str]:
    try:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        return 127, f"cannot run {command[0]}: {error.strerror}"
    with process, progress("Compiling") as report:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=POLL_SECONDS)[0]
                    return process.returncode, output.decode(errors="replace")
                deadline.check()
                report(0)
        finally:
            if process.poll() is None:
                _kill_tree(process.pid)


def _kill_tree(pid: int) -> None:
    """A compiler's driver does its work in child processes."""
    import psutil

    with suppress(psutil.Error):
        for process in [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]:
            with suppress(psutil.Error):
                process.kill()


@dataclass(frozen=True)
class Toolchain:
    """A compiler that has passed a test build, and what that build found out about the processor."""

    compiler: Compiler
    host_library: Path
    vector_bytes: int
    has_fma: bool
    handicap: str = ""  # why it cannot use all of this processor's instructions, if it cannot
    features: tuple[str, ...] = ()  # the macros that it defines for dot products


def candidate_commands() -> Iterator[tuple[str, ...]]:
    """$CC alone if it is set; else the system's compilers, then the bundled one."""
    if chosen := os.environ.get("CC", "").strip():
        found = shutil.which(chosen)
        words = [chosen] if found else shlex.split(chosen, posix=sys.platform != "win32")
        yield (os.path.abspath(path) if (path := shutil.which(words[0])) else words[0], *words[1:])
        return
    yield from ((path,) for name in ("gcc", "clang", "cc") if (path := shutil.which(name)))
    if zig := bundled_zig():
        yield (zig, "cc")


def bundled_zig() -> str | None:
    package = importlib.util.find_spec("ziglang")
    name = "zig.exe" if sys.platform == "win32" else "zig"
    return str(Path(package.origin).with_name(name)) if package and package.origin else None


@cache
def try_toolchain(command: tuple[str, ...]) -> Toolchain:
    status, banner = _run([*command, "--version"], None, Deadline())
    if status != 0 or not banner.strip():
        raise BuildError(banner.strip() or f"{shlex.join(command)} --version failed")
    source = "".join(map(bundled_source, ("loopscope_pool.h", "host.c", "repeat.c")))
    failure: Exception | None = None
    for machine_flags in (native_flags(family(banner.splitlines()[0])), ()):
        compiler = Compiler(command, banner.splitlines()[0], machine_flags)
        try:
            path = compiler.build(source)
            library = ctypes.CDLL(str(path))
            library.ls_features.restype = ctypes.c_char_p
            found = library.ls_vector_bytes(), bool(library.ls_has_fma())
            return Toolchain(compiler, path, *found, _handicap(failure), tuple(library.ls_features().decode().split()))
        except (BuildError, OSError) as error:
            failure = error
    raise BuildError(str(failure))


def _handicap(native_failure: Exception | None) -> str:
    """What to say of a compiler that works only without `native_flags`. On aarch64, those add nothing that we use."""
    if native_failure is None or architectures.here() == "aarch64":
        return ""
    messages = getattr(native_failure, "messages", "") or str(native_failure)
    if "unaligned-vector-move" in messages:
        return "its assembler is older than binutils 2.38, and gcc's AVX code may crash on Windows without that"
    return f"it refuses the flags for this processor ({brief(messages, 160)})"


def toolchain() -> Toolchain:
    return _first_working(os.environ.get("CC", ""), disk_cache.directory())


def warm_up() -> None:
    """The bundled compiler's first build can take minutes, which belong to no time limit. A build reports a failure."""
    with suppress(BuildError):
        toolchain()


@cache
def _first_working(chosen: str, _cache_folder: Path) -> Toolchain:
    """A compiler that cannot use all of the processor is the last resort."""
    failures, handicapped = [], []
    for command in candidate_commands():
        try:
            tools = try_toolchain(command)
        except BuildError as error:
            failures.append(str(error))
            continue
        if not tools.handicap:
            return tools
        handicapped.append(tools)
    if handicapped:
        tools, advice = handicapped[0], "unset CC" if chosen else "`pip install ziglang`"
        warnings.warn(
            f"kernels get only {tools.vector_bytes}-byte vectors from {shlex.join(tools.compiler.command)}, and may be "
            f"several times slower: {tools.handicap}. Update that compiler, or {advice}.",
            stacklevel=2,
        )
        return tools
    advice = "unset CC, or point it at gcc or clang" if chosen else "install gcc or clang, or `pip install ziglang`"
    raise BuildError("\n".join([f"no C compiler works; {advice}.", *failures]))
