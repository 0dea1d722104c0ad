"""A second opinion on a loop from `llvm-mca`, LLVM's simulator of a core, if it is installed."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .instructions import BRANCH, CALL, JUMP, RETURN, Instruction

_TURNS, _MOST_INSTRUCTIONS, _MOST_SECONDS = 100, 3000, 10


class Simulated(NamedTuple):
    """The cycles that a turn takes on LLVM's model of the processor `cpu`, or else a `failure` that says why not."""

    cpu: str
    cycles: float = 0.0
    failure: str = ""


@cache
def find_mca() -> str | None:
    """The newest. Debian and Ubuntu put the version in the name."""
    numbered = (path for folder in os.get_exec_path() for path in Path(folder).glob("llvm-mca-[0-9]*"))
    newest = max(numbered, key=lambda path: int(re.findall(r"\d+", path.name)[0]), default=None)
    return str(newest) if newest else shutil.which("llvm-mca")


def _run(*command: str, text: str = "") -> str:
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=_MOST_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout if done.returncode == 0 and "error:" not in done.stderr else ""


@cache
def _host(program: str) -> str:
    found = re.search(r"Host CPU: (?!generic)(\w\S*)", _run(program, "--version"))
    return found[1] if found else ""


def simulate_loop(body: Sequence[Instruction], cpu: str = "") -> Simulated | None:
    """On a model of `cpu`, by default the one that llvm-mca takes this machine for. None without llvm-mca."""
    if not (program := find_mca()) or not 0 < len(body) <= _MOST_INSTRUCTIONS:
        return None
    if not (cpu := cpu or _host(program)):
        return Simulated(cpu, failure="it does not know this processor")
    text = "\n".join(each.text for each in body if each.kind not in (BRANCH, JUMP, CALL, RETURN))
    report = _run(program, f"-mcpu={cpu}", f"-iterations={_TURNS}", "-all-views=0", "-summary-view", text=text + "\n")
    if found := re.search(r"Total Cycles:\s+(\d+)", report):
        return Simulated(cpu, int(found[1]) / _TURNS)
    return Simulated(cpu, failure=f"its model of this processor ({cpu}) lacks some of the loop's instructions")
