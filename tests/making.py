"""Running `make` in an export. It is apart from the exports' tests, so that `on_gpu.py` does not need their onnx."""

import shutil
import subprocess

from helpers import require


def make(folder, *arguments):
    require(shutil.which("cc"), "a system C compiler")
    command = [require(shutil.which("make"), "make"), "-s", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
