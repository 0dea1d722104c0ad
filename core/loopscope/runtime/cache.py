"""Built libraries on disk. A file appears by one rename and is named for its content, so there are no locks."""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..errors import BuildError

MOST_BYTES = 512 * 2**20
_SUFFIX = ".dll" if sys.platform == "win32" else ".so"
_IN_USE_SECONDS = 600  # another process may be about to load a file that is this fresh


def directory() -> Path:
    if chosen := os.environ.get("LOOPSCOPE_CACHE"):
        return Path(chosen).absolute()
    import platformdirs  # only here, so that a bare checkout runs without it

    return Path(platformdirs.user_cache_dir("loopscope")).absolute()


@cache
def _fallback() -> Path:
    """For a cache that is read-only or full."""
    path, owner = Path(tempfile.mkdtemp(prefix="loopscope-")), os.getpid()
    atexit.register(lambda: shutil.rmtree(path, ignore_errors=True) if os.getpid() == owner else None)
    return path


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def cached(recipe: str, build: Callable[[Path], None]) -> Path:
    """The library that `recipe` describes in full. If there is none, `build` writes it to the path it is given."""
    key = _digest(recipe.encode())
    try:
        return _find_or_build(directory(), key, build)
    except OSError:
        try:
            return _find_or_build(_fallback(), key, build)
        except OSError as error:
            raise BuildError(f"cannot write a kernel: {error}; set LOOPSCOPE_CACHE to a folder with room") from None


def _find_or_build(root: Path, key: str, build: Callable[[Path], None]) -> Path:
    shelf = root / "kernels" / key[:2]
    for path in shelf.glob(f"{key}-*{_SUFFIX}"):
        with suppress(OSError):
            # Loading a truncated library would kill the process.
            if path.stem == f"{key}-{_digest(path.read_bytes())}":
                os.utime(path)
                return path
    shelf.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=shelf, prefix="building-", ignore_cleanup_errors=True) as workshop:
        draft = Path(workshop) / f"kernel{_SUFFIX}"
        build(draft)
        path = shelf / f"{key}-{_digest(draft.read_bytes())}{_SUFFIX}"
        try:
            os.replace(draft, path)
        except PermissionError:  # on Windows, another process has just built and loaded the same file
            if not path.exists():
                raise
    _evict(shelf)
    return path


def _evict(shelf: Path) -> None:
    """Drops the least recently used builds.

    Keys are spread evenly over 256 folders, so each folder keeps to its share of the limit.
    """
    with suppress(OSError):
        entries = sorted(((path.stat(), path) for path in shelf.iterdir()), key=lambda entry: -entry[0].st_mtime)
        kept = 0
        for status, path in entries:
            kept += status.st_size
            age = time.time() - status.st_mtime
            if path.is_dir() and age > 24 * 3600:
                shutil.rmtree(path)  # left by a process that was killed
            elif path.is_file() and kept > MOST_BYTES // 256 and age > _IN_USE_SECONDS:
                path.unlink()
