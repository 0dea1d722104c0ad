"""All tests and benchmarks that need an NVIDIA GPU: `python tests/on_gpu.py`. Other arguments go to pytest.

It runs from a bare checkout, with no network. It needs only the packages below, and gcc or clang.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {name: name for name in ("numpy", "psutil", "threadpoolctl", "pytest")}
PACKAGES["cuda"] = "cuda-bindings nvidia-cuda-nvrtc"


def main(cache):
    if missing := [package for module, package in PACKAGES.items() if not importlib.util.find_spec(module)]:
        return f"First run: pip install {' '.join(missing)}  (and cupy-cuda13x or torch, for cuBLAS)"
    paths = [ROOT / "core", ROOT / "explorer", *filter(None, [os.environ.get("PYTHONPATH")])]
    # With a cache folder of its own, Loopscope does not need platformdirs to find the user's.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "LOOPSCOPE_CACHE": cache}

    def python(*arguments):
        return subprocess.call([sys.executable, *arguments], cwd=ROOT, env=environment)

    if python("-c", "import sys; from loopscope.runtime.gpu.devices import find; sys.exit(find('cuda')[1] or 0)"):
        return 1
    files = [
        "tests/targets/test_gpu_devices.py",
        "tests/targets/test_gpu_compiler.py::test_a_cuda_export_checks_itself",
    ]
    failed = python("-m", "pytest", "-q", "-k", "cuda", *files, *sys.argv[1:])
    return python("-m", "loopscope_explorer", "bench", "gpu") or failed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="loopscope-") as folder:
        sys.exit(main(folder))
