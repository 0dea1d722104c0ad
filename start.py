"""Sets Loopscope up in `.venv`, the first time, and then runs a command there. It needs only Python.

python3 start.py lab             open JupyterLab on the course
python3 start.py test --quick    run the quick tests of every package, in under three minutes
python3 start.py test            run all the tests
python3 start.py manual          build the manual, into docs/_build

The other commands are doctor, tune, export, grade and bench. Add --help to one for its options.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PACKAGES = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"
OPTIONAL = (
    "cuda",
    "cuda12",
    "onnx",
    "onnxruntime",
    "opencl",
    "pretrained",
    "webgpu",
)  # extras wanted only where they come ready-built
OTHER_TOOLS = {
    "test": ["pytest", "-n", "2", "--dist", "loadgroup"],
    "manual": ["sphinx", "--fail-on-warning", "--fresh-env", "docs", "docs/_build"],
}


def set_up(*extras: str) -> None:
    """The stamp is written last, so a set-up that was interrupted is simply run again."""
    stamp = ENVIRONMENT / f"loopscope-{'-'.join(extras) or 'base'}.stamp"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing Loopscope into {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not (PYTHON.exists() and PYTHON.with_name("pip.exe" if os.name == "nt" else "pip").exists()):
        run_or_exit(["-m", "venv", "--clear", str(ENVIRONMENT)], sys.executable, "On Debian, install python3-venv.")
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # A recent pip takes half as long as the one in Python 3.11. Where there is none to be had, the old one will do.
    subprocess.call([str(PYTHON), *install, "--retries=0", "pip>=26"], stderr=subprocess.DEVNULL)

    def project(names: "list[str]") -> "list[str]":
        return ["-e", f".[{','.join(names)}]" if names else "."]

    def installs_ready_built(names: "list[str]") -> bool:
        command = [str(PYTHON), *install, "--only-binary=:all:", *project(names)]
        return subprocess.call(command, cwd=ROOT, stderr=subprocess.DEVNULL) == 0

    if not installs_ready_built(list(extras)):
        required = project([each for each in extras if each not in OPTIONAL])
        run_or_exit([*install, *required], str(PYTHON), "Check the network connection, and run this again.")
        if left_out := [each for each in extras if each in OPTIONAL and not installs_ready_built([each])]:
            print(f"Left out, since there is no build for this Python or this machine: {', '.join(left_out)}.")
    stamp.write_text(wanted)


def run_or_exit(arguments: "list[str]", python: str, advice: str) -> None:
    if subprocess.call([python, *arguments], cwd=ROOT) != 0:
        sys.exit(f"`python {' '.join(arguments[:3])}` failed; its messages are above. {advice}")


def extras_for(command: str, options: "list[str]") -> "list[str]":
    """The optional packages that a command needs. Someone who has chosen CUDA 12 keeps it."""
    cuda = "cuda12" if any(ENVIRONMENT.glob(f"{PACKAGES}/cuda_bindings-12.*")) else "cuda"
    words = {word for option in options for word in option.split("=")}
    if command in ("test", "bench"):
        return ["test", "cluster", cuda, "docs", "onnxruntime", "onnx", "opencl", "pretrained", "webgpu"]
    wanted = {"cluster": "--scheduler" in words, cuda: "cuda" in words, "docs": command == "manual"}
    wanted["webgpu"] = "webgpu" in words
    return [*(extra for extra, is_wanted in wanted.items() if is_wanted), "onnx", "opencl", "pretrained"]


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Loopscope needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        print(__doc__)
        return 0
    command, *options = sys.argv[1:]
    set_up(*extras_for(command, options))
    module = OTHER_TOOLS.get(command, ["loopscope_explorer", command])
    arguments = [str(PYTHON), "-m", *module, *options]
    if command in OTHER_TOOLS:
        os.chdir(ROOT)
    if os.name != "nt":
        os.execv(PYTHON, arguments)  # so that Ctrl+C and signals reach the command itself
    return subprocess.call(arguments)


if __name__ == "__main__":
    sys.exit(main())
