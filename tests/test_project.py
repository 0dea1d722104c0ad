"""The command, the wheel, the notebook and the manual's examples."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest

from loopscope_explorer import command, lab

ROOT = Path(__file__).parents[1]


def test_the_lab_never_overwrites_a_users_notebook(tmp_path):
    (first, *_) = lab.copy_notebooks(tmp_path / "new")
    assert nbformat.read(first, 4).cells
    first.write_text("my edits")
    assert lab.copy_notebooks(tmp_path / "new")[0].read_text() == "my edits"


def test_the_command_explains_its_failures(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").touch()
    assert command.main(["lab", "--folder", str(tmp_path / "file")]) == 1
    assert "cannot write" in capsys.readouterr().err
    monkeypatch.setenv("CC", "no-such-compiler")
    assert command.main(["doctor"]) == 1
    assert "no-such-compiler: DOES NOT WORK" in capsys.readouterr().out


def test_a_wheel_holds_everything(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert {path.name for path in (tmp_path / "site").iterdir() if "-" not in path.name} == {
        "loopscope",
        "loopscope_explorer",
    }
    code = """
import pathlib, loopscope_explorer as package
from loopscope_explorer import command, lab, resources, workloads
assert all("site" in resources.folder(name).parts[-3:] for name in ("assets", "notebooks"))
assert lab.copy_notebooks(pathlib.Path("mine")) and command.main(["doctor"]) == 0
ex = package.explore(workloads.matmul(4, 5, 6))
ex.save_report("report.html")
ex.schedule.export("out")
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/language.md",
        "docs/steps.md",
        "docs/running.md",
        "docs/gpu.md",
        "docs/operators.md",
        "docs/automatic.md",
        "docs/onnx.md",
        "docs/tuning.md",
        "docs/accelerators.md",
        "docs/export.md",
    ],
)
def test_the_manuals_examples_run_and_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```(python|text)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S), {}
    assert blocks
    for language, block in blocks:
        if language == "python":
            capsys.readouterr()
            exec(block, names)
        else:
            assert capsys.readouterr().out == block
