"""Puts an export into a folder that may hold others, and the user's own files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import FileError
from ..formats.files import write_atomically
from ..runtime import architectures
from ..targets.launcher import MARK

_OWN_ENDINGS = (".c", ".cu", ".cl", "_weights.bin")  # of the files that only some exports have


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(1000)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}; move it, or export to another folder") from None


def _is_ours(path: Path) -> bool:
    return path.is_file() and MARK.encode() in _head(path)[:64]


def _machine(makefile: bytes) -> str:
    found = re.search(rb"^MACHINE = *([\w-]+)", makefile, re.M)
    return found[1].decode() if found else architectures.here()


def _left_over(directory: Path, name: str, files: Mapping[str, bytes]) -> Iterator[Path]:
    """What an earlier export of this name wrote, and this one does not."""
    for path in (*(directory / f"{name}{ending}" for ending in _OWN_ENDINGS), *directory.glob(f"{name}_regions/*")):
        if path.relative_to(directory).as_posix() in files or not path.exists():
            continue
        if _is_ours(path):
            yield path
        elif path.parent == directory and path.suffix != ".bin":
            raise FileError(f"{path} exists, and make would confuse the two; choose another name or folder")


def write_into(directory: Path, name: str, files: Mapping[str, bytes]) -> None:
    """Every refusal comes before the first write."""
    if (own := directory / "CMakeLists.txt").exists() and not _is_ours(own):  # the user's own project can include it
        files = {"loopscope.cmake" if file == own.name else file: content for file, content in files.items()}
    for path in (directory / file for file in files):
        if path.exists() and not _is_ours(path):
            raise FileError(f"{path} exists and was not written by Loopscope; move it, or export to another folder")
    stale = []
    if "Makefile" in files:  # a page for WebGPU stands by itself
        _check_beside_others(directory, name, files)
        stale = list(_left_over(directory, name, files))
    for file, content in files.items():
        write_atomically(directory / file, content)
    for path in stale:
        with suppress(OSError):
            path.unlink()
            if path.parent != directory:
                path.with_suffix(".o").unlink(missing_ok=True)
                path.parent.rmdir()


def _check_beside_others(directory: Path, name: str, files: Mapping[str, bytes]) -> None:
    built = (directory / each for each in (f"lib{name}.a", f"{name}.o", f"{name}.inc", f"{name}_check"))
    if not (directory / f"{name}_check.c").exists() and (theirs_now := [path for path in built if path.exists()]):
        raise FileError(f"{theirs_now[0]} exists, and make would replace it; choose another name or folder")
    others = [
        p.name.removesuffix("_check.c") for p in directory.glob("*_check.c") if p.name not in files and _is_ours(p)
    ]
    if twin := next((each for each in others if each.lower() == name.lower()), None):
        raise FileError(f"{directory} holds the export {twin}, whose names differ from {name}'s only in case")
    if others and (directory / "Makefile").exists():
        theirs, ours = _machine(_head(directory / "Makefile")), _machine(files["Makefile"])
        if theirs != ours:
            raise FileError(
                f"{directory} holds {others[0]}, which is for {theirs}, and cannot be linked with {name}, which is for "
                f"{ours}; export to another folder"
            )
