"""Finds the line of the user's function that is running, to label stages and errors with it."""

import inspect
import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from .. import limits
from ..errors import DefinitionError, brief
from ..language.tensor import Tensor


class _Recording:
    """What one call of `ls.trace` has seen so far."""

    def __init__(self) -> None:
        self.frames: dict[FrameType, None] = {}
        self.stages = 0


_current: ContextVar[_Recording] = ContextVar("recording")


@contextmanager
def recording() -> Iterator[None]:
    token = _current.set(seen := _Recording())
    try:
        yield
    except Exception as error:
        # NumPy wraps some errors in its own, such as "setting an array element with a sequence".
        cause = error if isinstance(error, DefinitionError) else error.__cause__
        lines = [each for each in traceback.walk_tb(error.__traceback__) if _is_users(each[0])]
        if not (isinstance(cause, DefinitionError) and lines):
            raise
        lines = [each for each in lines if "site-packages" not in each[0].f_code.co_filename] or lines
        raise DefinitionError(f"{_described(*lines[-1])}\n{cause}") from None
    finally:
        _current.reset(token)
        for frame in seen.frames:
            _name_after_variables(frame)


def record(tensor: Tensor, call: str) -> Tensor:
    """Labels a new stage with the NumPy call and the line that made it."""
    if (seen := _current.get(None)) is None:
        raise DefinitionError("this array was kept from inside ls.trace, and has no values; use what ls.trace returns")
    seen.stages += 1
    if seen.stages > limits.STAGES:
        raise DefinitionError(
            f"the function makes over {limits.STAGES:,} arrays, and each would be a stage. "
            "Work on whole arrays in place of a Python loop, or write the loop with ls.scan."
        )
    tensor.unnamed_as = call
    frame = inspect.currentframe()
    while frame and not _is_users(frame) and frame.f_globals.get("__name__") != __package__:
        frame = frame.f_back
    if frame and _is_users(frame):
        tensor.origin = _described(frame, frame.f_lineno)
        seen.frames[frame] = None
        _name_after_variables(frame)
    return tensor


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in ("loopscope", "numpy", "contextlib")


def _described(frame: FrameType, number: int) -> str:
    text = " ".join(linecache.getline(frame.f_code.co_filename, number, frame.f_globals).split())
    text = "".join(filter(str.isprintable, text))
    return brief(f"line {number}: {text}" if text else f"line {number} of {frame.f_code.co_name}", 160)


def _name_after_variables(frame: FrameType) -> None:
    """A stage takes the name of the first variable that is seen to hold it."""
    for name, value in list(frame.f_locals.items()):
        if type(value).__module__.startswith(__package__) and name.isidentifier() and (tensor := value.own_tensor):
            tensor.name = tensor.name or name[: limits.NAME_LENGTH]
