"""The one family of exceptions that a user's input can cause."""

import inspect
import warnings
from collections.abc import Iterable


class LoopscopeError(Exception):
    """Something that was asked of Loopscope cannot be done; the message says why."""


class DefinitionError(LoopscopeError):
    """A computation is not well formed."""

    def within(self, place: str) -> "DefinitionError":
        """The same error, whose message now starts by saying where it arose.

        :meta private:
        """
        self.args = (f"{place}: {self}",)
        return self


class ScheduleError(LoopscopeError):
    """A step was refused. The schedule it was tried on is unchanged."""


class ArgumentError(LoopscopeError):
    """The arrays or sizes given to a kernel do not fit it."""


class BuildError(LoopscopeError):
    """A kernel cannot be built for the target."""


class RegionFailed(LoopscopeError):
    """An accelerator's code reported a failure."""


class FileError(LoopscopeError):
    """A file cannot be read or written."""


class NotInstalled(LoopscopeError, ImportError):
    """An optional package is missing."""


def warn(message: str, category: type[Warning]) -> None:
    """Warns, and points at the line of the user's own code that led here."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("loopscope", "loopscope_explorer"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short so that the message stays readable."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest if texts else "none"


def brief(value: object, most: int = 60) -> str:
    """Whatever a user gave, on one short line."""
    text = " ".join(str(value).split())
    return text if len(text) <= most else text[: most - 3] + "..."
