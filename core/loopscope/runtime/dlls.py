"""Loading a kernel together with the shared libraries that its regions link.

On Linux and macOS the linker writes their folders into the kernel, and the system looks there. Windows has nothing of
the kind, and Python does not search the PATH for a DLL. So there we write the folders into the kernel as a string, and
read them back from its file before loading it, in whichever process that is.
"""

import ctypes
import os
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ..errors import BuildError

_MARK = "ls_dll_folder="


def folder_records(library_files: Iterable[str]) -> str:
    """C to add to a kernel. The paths are in hexadecimal, so that any character survives the compiler."""
    if sys.platform != "win32":
        return ""
    folders = dict.fromkeys(os.path.dirname(each) for each in library_files)
    records = "".join(f"{_MARK}{os.fsencode(folder).hex()};" for folder in folders)
    return f'__declspec(dllexport) const char ls_dll_folders[] = "{records}";\n'


def load(path: Path | str) -> ctypes.CDLL:
    try:
        with ExitStack() as searched:
            if sys.platform == "win32":
                for folder in re.findall(f"{_MARK}([0-9a-f]+);".encode(), Path(path).read_bytes()):
                    searched.enter_context(os.add_dll_directory(os.fsdecode(bytes.fromhex(folder.decode()))))
            return ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildError(
            f"the kernel was built, but cannot be loaded: {error}\nIf a region links a shared library, give "
            "add_library the path of its file, and keep the libraries that it needs in the same folder."
        ) from None
