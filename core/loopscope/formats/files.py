"""Reading and writing users' files."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from .. import limits
from ..errors import FileError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise FileError(f"expected a file's path, not {path!r:.60}")
    return Path(path).expanduser()


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Whatever goes wrong, the file is either as it was or complete."""
    target = Path(os.path.realpath(as_path(path)))
    draft = target.parent / f".{secrets.token_hex(6)}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}; choose another place") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def read_bytes(path: PathLike, most: int = limits.FILE_BYTES) -> bytes:
    try:
        with open(as_path(path), "rb") as stream:
            size = os.fstat(stream.fileno()).st_size  # which is 0 for a pipe
            content = stream.read((size or most) + 1) if size <= most else b""
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from None
    if max(size, len(content)) > most:
        raise FileError(f"{path} is larger than the limit of {most:,} bytes")
    return content
