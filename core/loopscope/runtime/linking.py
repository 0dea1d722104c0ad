"""Building the host's code together with that of accelerators, and finding whose fault a failure is."""

import hashlib
import os
import sys
import tempfile
from pathlib import Path

from ..codegen.external import Externals
from ..errors import BuildError
from ..formats.files import read_bytes
from . import architectures, dlls
from .compiler import Compiler, CompilerFailed
from .deadline import Deadline


def check_libraries(externals: Externals, architecture: str) -> list[str]:
    """Returns a digest of each library file."""
    digests = []
    for path in externals.library_files:
        content = read_bytes(path, os.path.getsize(path) if os.path.isfile(path) else 0)
        if (found := architectures.of_library(content)) not in (None, architecture):
            raise BuildError(
                f"the region {externals.libraries[path].name} links {path}, which is built for {found}, into code for "
                f"{architecture}; use a build of it for {architecture}, or the target's arch={found!r}"
            )
        digests.append(hashlib.sha256(content).hexdigest())
    return digests


def build(compiler: Compiler, source: str, externals: Externals, deadline: Deadline | None) -> Path:
    if not externals.files:
        return compiler.build(source, deadline)
    # A new build of a library must make a new kernel, so its digest goes into the text.
    source += "".join(f"/* {each} */\n" for each in check_libraries(externals, architectures.here()))
    source += dlls.folder_records(externals.library_files)
    files = {name: text for name, (text, _) in externals.files.items()}
    # Otherwise a missing function shows only when the kernel is loaded.
    options = [*externals.link_options, *["-Wl,-z,defs"] * (sys.platform == "linux")]
    try:
        return compiler.build(source, deadline, files, options)
    except CompilerFailed as failure:
        check_sources(compiler, externals, deadline)
        named = [region for region, symbol in externals.symbols.items() if symbol in failure.messages]
        region = next(iter([*named, *externals.libraries.values(), *externals.symbols]))
        raise BuildError(
            f"the code that {region.codegen} wrote does not link:\n{failure.messages}\nIt is for {region.described()}"
        ) from None


def check_sources(compiler: Compiler, externals: Externals, deadline: Deadline | None) -> None:
    """Raises for the first file that does not compile by itself."""
    with tempfile.TemporaryDirectory(prefix="loopscope-") as folder:
        for name, (text, _) in externals.files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        for name, (text, region) in externals.files.items():
            try:
                if name.endswith(".c"):
                    compiler.compile(text, Path(folder, name).with_suffix(".o"), ["-c"], deadline)
            except CompilerFailed as failure:
                raise BuildError(
                    f"{name}, which {region.codegen} wrote, does not compile:\n{failure.messages}\n"
                    f"It is for {region.described()}\nThe schedule's source() shows all of it."
                ) from None
