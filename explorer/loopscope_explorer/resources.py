"""The files that ship with the explorer."""

import json
from functools import cache
from pathlib import Path

from loopscope.inspection.devices import host_script


def folder(name: str) -> Path:
    """The folder is inside the package when that is installed from a wheel, and otherwise in the checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def page_file(name: str) -> str:
    return (folder("assets") / "widget" / name).read_text(encoding="utf-8")


@cache
def script() -> str:
    """The one text that anywidget takes. It is the loader, called with the text of each other module by its path."""
    root = folder("assets") / "widget"
    paths = sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.suffix in (".js", ".mjs"))
    # Editors leave hidden copies, such as those in `.ipynb_checkpoints`.
    sources = {path: page_file(path) for path in paths if path != "load.js" and "/." not in f"/{path}"}
    sources["webgpu_host.js"] = host_script()  # the compiler has it, since an exported page needs it too
    return f"{page_file('load.js')}\nexport default start({json.dumps(sources)});\n"


def stylesheet() -> str:
    """The files in `styles`, joined in the order of their names. Those that others build on start with a digit."""
    paths = sorted((folder("assets") / "widget" / "styles").glob("[!.]*.css"))
    return "\n".join(page_file(f"styles/{path.name}") for path in paths)


def plotly_script() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())
