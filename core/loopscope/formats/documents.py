"""Versioned JSON files. Large arrays go in a binary file beside them, named for its content."""

import base64
import hashlib
import json
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import limits
from ..errors import FileError, LoopscopeError
from .files import PathLike, as_path, read_bytes, write_atomically

_LARGEST_INLINE_BYTES = 4096
_LINE = 110
_BOUNDED_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks the others with no limit


class Arrays:
    """Turns arrays into JSON entries and back. With `inline`, no binary part is used."""

    def __init__(self, binary: bytes = b"", inline: bool = False) -> None:
        self.binary, self.inline = bytearray(binary), inline

    def encode(self, array: np.ndarray) -> dict[str, Any]:
        content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        if self.inline or len(content) <= _LARGEST_INLINE_BYTES:
            return {"base64": base64.b64encode(content).decode()}
        self.binary += content
        return {"offset": len(self.binary) - len(content)}

    def decode(self, entry: Mapping[str, Any], shape: tuple[int, ...], dtype: str) -> np.ndarray:
        content = base64.b64decode(entry["base64"], validate=True) if "base64" in entry else self.binary
        stored = np.dtype("uint8" if dtype == "bool" else dtype).newbyteorder("<")
        return np.frombuffer(content, stored, math.prod(shape), entry.get("offset", 0)).reshape(shape).astype(dtype)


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
    """The kind, the content and the arrays. `newest` gives the latest version of each kind that is wanted."""
    text, beside = _opened(as_path(path))
    document = _parse(path, text)
    label = document.get("format") if isinstance(document, dict) else None
    if not isinstance(label, str) or not label.startswith("loopscope."):
        raise FileError(f'{path} was not saved by Loopscope: it has no "format" such as "loopscope.plan"')
    kind, version = label.removeprefix("loopscope."), document.get("version")
    if kind not in newest:
        advice = "; open it with loopscope_explorer.explore" * (kind in ("history", "exercise"))
        raise FileError(f"{path} is a saved {kind:.40}, and not a saved {' or '.join(newest)}{advice}")
    if type(version) is not int or version < 1:
        raise FileError(f'{path} is damaged: its "version" is {version!r:.40}; restore it from a copy')
    if version > newest[kind]:
        raise FileError(
            f"{path} has format version {version}, and this Loopscope reads up to {newest[kind]}; upgrade it"
        )
    with blamed_on_file(path):
        return kind, document, Arrays(_binary(path, document["binary"], beside) if "binary" in document else b"")


def _parse(path: PathLike, content: bytes) -> Any:
    try:
        try:
            return json.loads(content)  # detects UTF-8, UTF-16 and UTF-32, with or without a BOM
        except UnicodeDecodeError:
            return json.loads(content.decode("cp1252", "replace"))
    except (ValueError, RecursionError) as error:
        if content.startswith((b"\x1f\x8b", b"7z\xbc", b"Rar!")):
            raise FileError(f"{path} is an archive; unpack it") from None
        fault = f"is damaged or is not JSON ({error!s:.120})" if content.strip() else "is empty"
        raise FileError(f"{path} {fault}; restore it from a copy, or save it again") from None


def _opened(path: Path) -> tuple[bytes, Callable[[str, int], bytes | None]]:
    """The JSON, and a reader of a file of a known size beside it. The explorer downloads the two as one archive."""

    def on_disk(name: str, size: int) -> bytes | None:
        other = path.with_name(name)
        return None if not other.is_file() else read_bytes(other, size) if other.stat().st_size == size else b""

    if not (path.is_file() and _is_archive(path)):
        return read_bytes(path), on_disk
    if (text := _member(path, None, limits.FILE_BYTES)) is None:
        raise FileError(f"{path} is an archive, but not of one saved file that can be read in place; unpack it")
    return text, partial(_member, path)


def _is_archive(path: Path) -> bool:
    try:
        return zipfile.is_zipfile(path)
    except zipfile.BadZipFile:  # such as the last part of a split one
        return True


def _member(path: Path, name: str | None, most: int) -> bytes | None:
    """The file of this name, or else the only JSON file. No more is unpacked than its entry declares."""
    try:
        with zipfile.ZipFile(path) as archive:
            found = [e for e in archive.infolist() if (e.filename == name if name else e.filename.endswith(".json"))]
            if len(found) != 1 or found[0].file_size > most or found[0].compress_type not in _BOUNDED_COMPRESSIONS:
                return None
            with archive.open(found[0]) as member:
                return member.read(found[0].file_size)
    except Exception as error:  # zipfile lets those of zlib, struct and the codecs through
        raise FileError(f"{path} is a damaged archive ({error!s:.100}); download or pack it again") from None


def _binary(path: PathLike, entry: Mapping[str, Any], beside: Callable[[str, int], bytes | None]) -> bytes:
    name = as_path(entry["file"]).name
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
    """Whatever goes wrong in interpreting a file's content is a fault of the file."""
    try:
        yield
    except FileError:
        raise
    except KeyError as error:
        raise FileError(f"{path} is damaged: {error!s:.80} is missing or unknown; restore it from a copy") from None
    except (
        LoopscopeError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise FileError(f"{path} is damaged: {error!s:.600}\nCorrect that, or restore it from a copy.") from None


def at_most(entries: Any, most: int, what: str) -> Any:
    if len(entries) > most:
        raise ValueError(f"it has {len(entries):,} {what}; the limit is {most:,}")
    return entries
