"""Versioned JSON files. Large arrays go in a binary file beside them, named for its content."""

import base64
import hashlib
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import limits
from ..errors import FileError, LoopscopeError
from .contents import check_contents
from .files import PathLike, as_path, read_bytes, write_atomically
from .forms import ContentError
from .other_files import kind_of_archive, kind_of_file, wrong_kind

_LARGEST_INLINE_BYTES = 4096
_LINE = 110
_BOUNDED_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks the others with no limit


class Arrays:
    """Turns arrays into JSON entries and back. Large ones collect in `binary`, unless all are to be `inline`."""

    def __init__(self, binary: bytes = b"", inline: bool = False) -> None:
        self.binary, self.inline = bytearray(binary), inline

    def encode(self, array: np.ndarray) -> dict[str, Any]:
        content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        if self.inline or len(content) <= _LARGEST_INLINE_BYTES:
            return {"base64": base64.b64encode(content).decode()}
        self.binary += content
        return {"offset": len(self.binary) - len(content)}

    def decode(self, entry: Mapping[str, Any], shape: tuple[int, ...], dtype: str) -> np.ndarray:
        stored = np.dtype("uint8" if dtype == "bool" else dtype).newbyteorder("<")
        try:
            content = base64.b64decode(entry["base64"], validate=True) if "base64" in entry else self.binary
            return np.frombuffer(content, stored, math.prod(shape), entry.get("offset", 0)).reshape(shape).astype(dtype)
        except (ValueError, OverflowError) as error:
            raise ContentError(f"an array of shape {shape} cannot be read ({error})") from None


class HeldArrays(Arrays):
    """Keeps the arrays themselves, with no copy. It is for sending them to another process, and not for a file."""

    def __init__(self) -> None:
        super().__init__()
        self.held: list[np.ndarray] = []

    def encode(self, array: np.ndarray) -> dict[str, Any]:
        self.held.append(array)
        return {"offset": len(self.held) - 1}

    def decode(self, entry: Mapping[str, Any], shape: tuple[int, ...], dtype: str) -> np.ndarray:
        return self.held[int(entry["offset"])].reshape(shape)


def write_document(path: PathLike, kind: str, version: int, content: Mapping[str, Any], arrays: Arrays) -> None:
    target = as_path(path)
    document: dict[str, Any] = {"format": f"loopscope.{kind}", "version": version}
    if arrays.binary:
        digest = hashlib.sha256(arrays.binary).hexdigest()
        document["binary"] = {"file": f"{target.stem}.{digest[:12]}.bin", "bytes": len(arrays.binary), "sha256": digest}
    text = _layout({**document, **content}, 0) + "\n"
    if len(text) > limits.FILE_BYTES:
        raise FileError(f"{path} would be larger than the limit of {limits.FILE_BYTES:,} bytes; save less at a time")
    if arrays.binary:
        # Written first and never changed, so that an interrupted save leaves the old pair whole.
        write_atomically(target.parent / document["binary"]["file"], bytes(arrays.binary))
    write_atomically(target, text)


def _layout(value: Any, depth: int) -> str:
    """JSON with one step, tensor or value to a line, so that it can be read and diffed."""
    line = json.dumps(value, allow_nan=False)
    if len(line) + 2 * depth <= _LINE or depth > 4 or not isinstance(value, dict | list | tuple):
        return line
    if isinstance(value, dict):
        ends, items = "{}", [f"{json.dumps(key)}: {_layout(each, depth + 1)}" for key, each in value.items()]
    else:
        ends, items = "[]", [_layout(each, depth + 1) for each in value]
    return ends[0] + ",".join(f"\n{'  ' * (depth + 1)}{item}" for item in items) + f"\n{'  ' * depth}{ends[1]}"


def read_document(path: PathLike, newest: Mapping[str, int]) -> tuple[str, dict[str, Any], Arrays]:
    """Returns a file's kind, its checked content and its arrays.

    `newest` has the kinds that the caller can read, each with the latest version that it knows.
    """
    text, beside = _opened(as_path(path), newest)
    try:
        document = _labelled(path, _parse(path, text))
    except FileError:
        if what := kind_of_file(os.fspath(path), text):
            raise wrong_kind(path, what, newest) from None
        raise
    kind, version = document["format"].removeprefix("loopscope."), document.get("version")
    if kind not in newest:
        opens = kind in ("history", "exercise") and "history" not in newest
        advice = "open it with loopscope_explorer.explore" if opens else ""
        raise wrong_kind(path, f"a saved {kind:.40}", newest, advice)
    if type(version) is not int or version < 1:
        raise FileError(f'{path} is damaged: its "version" is {version!r:.40}; restore it from a copy')
    if version > newest[kind]:
        raise FileError(
            f"{path} has format version {version}, and this Loopscope reads up to {newest[kind]}; upgrade it"
        )
    with blamed_on_file(path):
        check_contents(kind, document)
        return kind, document, Arrays(_binary(path, document["binary"], beside) if "binary" in document else b"")


def _labelled(path: PathLike, document: Any) -> dict[str, Any]:
    if isinstance(document, dict) and str(document.get("format")).startswith("loopscope."):
        return document
    raise FileError(f'{path} was not saved by Loopscope: it has no "format" such as "loopscope.schedule"')


def _parse(path: PathLike, content: bytes) -> Any:
    try:
        try:
            return json.loads(content)  # detects UTF-8, UTF-16 and UTF-32, with or without a BOM
        except UnicodeDecodeError:  # the manual promises that a file may be saved again as Windows-1252
            return json.loads(content.decode("cp1252", "replace"))
    except (ValueError, RecursionError) as error:
        if not content.strip():
            raise FileError(f"{path} is empty; restore it from a copy, or save it again") from None
        raise FileError(
            f"{path} is damaged or is not JSON ({error!s:.120}). "
            "If it is an archive, unpack it. Otherwise restore it from a copy, or save it again."
        ) from None


def _opened(path: Path, wanted: Iterable[str]) -> tuple[bytes, Callable[[str, int], bytes | None]]:
    """Returns the JSON text, and a function that reads the binary file beside it, given its name and size.

    The two may also be in one .zip, which is how the explorer downloads them.
    """

    def on_disk(name: str, size: int) -> bytes | None:
        other = path.parent / name
        if not os.path.isfile(other):
            return None
        return read_bytes(other, size) if other.stat().st_size == size else b""  # which fails the checksum

    if not (path.is_file() and _is_archive(path)):
        return read_bytes(path), on_disk
    if (text := _member(path, None, limits.FILE_BYTES)) is None:
        with zipfile.ZipFile(path) as archive:
            if what := kind_of_archive(archive.namelist()):
                raise wrong_kind(path, what, wanted)
        raise FileError(f"{path} is an archive, but not of one saved file that can be read in place; unpack it")
    return text, partial(_member, path)


def _is_archive(path: Path) -> bool:
    try:
        return zipfile.is_zipfile(path)
    except zipfile.BadZipFile:  # such as the last part of a split one
        return True


def _member(path: Path, name: str | None, most: int) -> bytes | None:
    """Reads the archive's file of this name, or with no name its only JSON file. At most `most` bytes are unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            found = [e for e in archive.infolist() if (e.filename == name if name else e.filename.endswith(".json"))]
            if len(found) != 1 or found[0].file_size > most or found[0].compress_type not in _BOUNDED_COMPRESSIONS:
                return None
            with archive.open(found[0]) as member:
                return member.read(found[0].file_size)
    except Exception as error:  # zipfile also raises the exceptions of zlib, struct and the codecs
        raise FileError(f"{path} is a damaged archive ({error!s:.100}); download or pack it again") from None


def _binary(path: PathLike, entry: Mapping[str, Any], beside: Callable[[str, int], bytes | None]) -> bytes:
    name = Path(entry["file"]).name
    if type(entry["bytes"]) is not int or entry["bytes"] < 0:
        raise FileError(f"{path} is damaged: the size of its constants is not a count; restore it from a copy")
    if not limits.fits_memory(3 * entry["bytes"]):  # the file, its buffer and its arrays
        raise FileError(
            f"{path} has {entry['bytes']:,} bytes of constants, which is too much for this machine's memory"
        )
    if (content := beside(name, entry["bytes"])) is None:
        raise FileError(f"{path} keeps its constants in {name}, which is missing; put it in the same folder")
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise FileError(f"{name} is damaged: its checksum is not the one in {path}; restore it from a copy")
    return content


@contextmanager
def blamed_on_file(path: PathLike) -> Iterator[None]:
    """Turns a refusal of something that was read from a file into a FileError which says that the file is damaged.

    Only deliberate refusals count, and those are all LoopscopeErrors. `read_document` has checked every key and type,
    so an exception such as a TypeError points to Loopscope, and the user must not be told to give up the file.
    """
    try:
        yield
    except FileError:
        raise
    except LoopscopeError as error:
        raise FileError(f"{path} is damaged: {error!s:.600}\nCorrect that, or restore it from a copy.") from None
    except RecursionError as error:
        raise FileError(f"{path} cannot be opened, because something in it is nested too deeply") from error
    except (LookupError, TypeError, ValueError) as error:
        raise FileError(
            f"{path} cannot be opened, because of an unexpected {type(error).__name__}: {error!s:.200}\n"
            "That may be a bug in Loopscope, so keep the file."
        ) from error
