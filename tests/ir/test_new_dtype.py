"""One record is all that a new dtype takes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import loopscope
from loopscope.ir import dtypes

HERE = Path(__file__).parent
WANTED = ["uint16", "uint32", "uint64"]


def test_a_record_is_enough_for_kernels_to_equal_numpy(tmp_path):
    package = shutil.copytree(Path(loopscope.__file__).parent, tmp_path / "loopscope")
    file, last = package / "ir" / "dtypes.py", '    Bool("bool"),\n'
    records = "".join(f'    Integer("{name}"),\n' for name in WANTED if name not in dtypes.ALL)
    file.write_text(file.read_text(encoding="utf-8").replace(last, records + last), encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(HERE.parent)])}
    done = subprocess.run(
        [sys.executable, HERE / "dtype_checks.py", *WANTED], env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [f"{name} agrees" for name in WANTED], done.stderr
