"""The files that ship with the explorer."""

from functools import cache
from pathlib import Path

# The page is one module made of these, so that it needs no build step and no server for its parts.
_SCRIPTS = (
    "dom", "plot", "gallery", "toolbar", "dag", "code", "notices", "steps", "timings", "history", "sweep", "groups",
    "tuning", "exercise", "partition", "breakdown", "traversal", "cache", "roofline", "launch", "explorer",
)  # fmt: skip


def folder(name: str) -> Path:
    """Inside the package when it is installed from a wheel, else in the checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


@cache
def script() -> str:
    return "\n".join((folder("assets") / "widget" / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)


@cache
def stylesheet() -> str:
    return (folder("assets") / "widget" / "explorer.css").read_text(encoding="utf-8")


def plotly_script() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())
