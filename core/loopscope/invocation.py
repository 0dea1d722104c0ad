"""Shell commands for messages to suggest, spelled so that they reach the environment that is running.

`start.py` installs Loopscope into a `.venv` that it does not activate, so neither `loopscope` nor the right `pip` need
be on the PATH.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig


def _joined(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _program(name: str, module: str) -> list[str]:
    """The bare name if the PATH leads to this environment's program, and else a longer way to it."""
    installed = shutil.which(name, path=sysconfig.get_path("scripts"))
    if installed is None:
        return [sys.executable, "-m", module]
    return [name if shutil.which(name) == installed else installed]


def loopscope_command(*arguments: str) -> str:
    return _joined([*_program("loopscope", "loopscope_explorer"), *arguments])


def how_to_install(extra: str) -> str:
    """Advice for adding one of the optional sets of packages that `pyproject.toml` lists."""
    return f'run `{_joined(_program("pip", "pip"))} install ".[{extra}]"` in a clone of Loopscope'
